package selector

import (
	"errors"
	"unicode/utf8"
)

// pattern is the right side of LIKE: bytes that stand for themselves, and wildcards.
type pattern []int16

const (
	anyOne  = -1 // _
	anyMany = -2 // %
)

// compilePattern takes the escape character, or "". It makes whatever follows it literal.
func compilePattern(text, escape string) (pattern, error) {
	var p pattern
	for escaped := false; text != "" || escaped; {
		_, size := utf8.DecodeRuneInString(text)
		char := text[:size]
		text = text[size:]
		switch {
		case char == "":
			return nil, errors.New("the pattern ends with its escape character")
		case !escaped && char == escape:
			escaped = true
		case !escaped && char == "_":
			p = append(p, anyOne)
		case !escaped && char == "%":
			p = append(p, anyMany)
		default:
			for i := range size {
				p = append(p, int16(char[i]))
			}
			escaped = false
		}
	}
	return p, nil
}

// matches backtracks only to the latest %, since going back to an earlier one could match nothing more. That bounds
// the work by the product of the two lengths.
func (p pattern) matches(text string) bool {
	var resume pattern // what follows the latest %
	var resumeText string
	for {
		switch {
		case len(p) > 0 && p[0] == anyMany:
			p = p[1:]
			if len(p) == 0 {
				return true
			}
			resume, resumeText = p, text
		case text == "":
			return len(p) == 0
		case len(p) > 0 && p[0] == anyOne:
			p, text = p[1:], skipCharacter(text)
		case len(p) > 0 && p[0] == int16(text[0]):
			p, text = p[1:], text[1:]
		case resume == nil:
			return false
		default:
			resumeText = skipCharacter(resumeText)
			p, text = resume, resumeText
		}
	}
}

func skipCharacter(text string) string {
	_, size := utf8.DecodeRuneInString(text)
	return text[size:]
}

// maxPiece is the longest piece of a pattern that an Index files it under, in bytes.
const maxPiece = 6

// pieces lists texts that every match contains. They are the runs of literal bytes, with a long run cut into pieces of
// maxPiece.
func (p pattern) pieces() (pieces []string) {
	var run []byte
	for i, char := range p {
		if char < 0 {
			run = run[:0]
			continue
		}
		run = append(run, byte(char))
		if len(run) >= maxPiece || i+1 == len(p) || p[i+1] < 0 {
			pieces = append(pieces, string(run[max(len(run)-maxPiece, 0):]))
		}
	}
	return pieces
}
