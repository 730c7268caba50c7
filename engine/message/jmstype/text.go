package jmstype

import (
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/sluicemq/sluice/engine/packed"
)

// Java's modified UTF-8 differs from UTF-8 in two ways: NUL takes two bytes, and a character outside the BMP is
// written as two surrogates of three bytes each.
const (
	modifiedNUL   = "\xc0\x80"
	surrogateLead = 0xed
	surrogateLen  = 3
	fourByteLead  = 0xf0
)

// Decode turns modified UTF-8, or UTF-8, into UTF-8. What is neither becomes U+FFFD. The result points into data
// unless it had to change.
func Decode(data []byte) string {
	text := packed.Text(data)
	if utf8.Valid(data) {
		return text
	}
	plain := make([]byte, 0, len(text))
	for text != "" {
		r, size := decodeRune(text)
		plain = utf8.AppendRune(plain, r)
		text = text[size:]
	}
	return packed.Text(plain)
}

func decodeRune(text string) (r rune, size int) {
	if strings.HasPrefix(text, modifiedNUL) {
		return 0, len(modifiedNUL)
	}
	high := surrogate(text)
	if high == 0 {
		return utf8.DecodeRuneInString(text)
	}
	r = utf16.DecodeRune(high, surrogate(text[surrogateLen:]))
	if r == utf8.RuneError {
		return r, surrogateLen
	}
	return r, 2 * surrogateLen
}

// surrogate is the surrogate at the start of text, or 0.
func surrogate(text string) rune {
	if len(text) < surrogateLen || text[0] != surrogateLead || text[1]&0xe0 != 0xa0 || text[2]&0xc0 != 0x80 {
		return 0
	}
	return 0xd000 | rune(text[1]&0x3f)<<6 | rune(text[2]&0x3f)
}

// Encode turns UTF-8 into modified UTF-8. What is not UTF-8 becomes U+FFFD. The result is text itself unless it had
// to change.
func Encode(text string) string {
	if needsNoChange(text) {
		return text
	}
	modified := make([]byte, 0, len(text)+len(text)/8)
	for _, r := range text {
		switch high, low := utf16.EncodeRune(r); {
		case r == 0:
			modified = append(modified, modifiedNUL...)
		case high != utf8.RuneError:
			modified = appendSurrogate(appendSurrogate(modified, high), low)
		default:
			modified = utf8.AppendRune(modified, r)
		}
	}
	return packed.Text(modified)
}

func needsNoChange(text string) bool {
	ascii := true
	for i := range len(text) {
		if b := text[i]; b-1 >= utf8.RuneSelf-1 { // NUL wraps round, and so is found by the same test
			if b == 0 || b >= fourByteLead {
				return false
			}
			ascii = false
		}
	}
	return ascii || utf8.ValidString(text)
}

func appendSurrogate(dst []byte, r rune) []byte {
	return append(dst, surrogateLead, 0x80|byte(r>>6)&0x3f, 0x80|byte(r)&0x3f)
}
