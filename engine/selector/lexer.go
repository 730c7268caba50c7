package selector

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

type tokenKind uint8

const (
	endToken    tokenKind = iota
	symbolToken           // an operator, or a keyword in upper case
	nameToken
	stringToken
	numberToken
)

type token struct {
	kind tokenKind
	text string
	at   int
}

func (t token) String() string {
	switch t.kind {
	case endToken:
		return "the end"
	case stringToken:
		return fmt.Sprintf("the string %.40q", t.text)
	}
	return fmt.Sprintf("%.40q", t.text)
}

var (
	keywords = []string{"NULL", "TRUE", "FALSE", "NOT", "AND", "OR", "BETWEEN", "LIKE", "IN", "IS", "ESCAPE"}
	symbols  = []string{"<>", "<=", ">=", "<", ">", "=", "+", "-", "*", "/", "%", "(", ")", ","}
)

// lexer keeps the first failure, and after it yields only the end, so that the parser unwinds by itself.
type lexer struct {
	text     string
	at       int
	token    token
	failure  string
	failedAt int
}

func (l *lexer) fail(at int, format string, args ...any) {
	if l.failure == "" {
		l.failure, l.failedAt = fmt.Sprintf(format, args...), at
	}
	l.at = len(l.text)
	l.token = token{at: l.at}
}

// advance returns the present token and reads the next.
func (l *lexer) advance() token {
	present := l.token
	rest := skipBlank(l.text[l.at:])
	l.at = len(l.text) - len(rest)
	l.token = token{at: l.at}
	switch first, _ := utf8.DecodeRuneInString(rest); {
	case rest == "":
	case first == '\'':
		l.quoted(stringToken, rest)
	case first == '"':
		l.quoted(nameToken, rest)
	case isDigit(rest[0]) || first == '.' && len(rest) > 1 && isDigit(rest[1]):
		l.take(numberToken, rest[:numberLen(rest)])
	case startsName(first):
		l.word(rest)
	default:
		l.symbol(rest, first)
	}
	return present
}

// skipBlank passes over spaces and over comments, which ActiveMQ allows. Two minus signs begin one only if a line's end follows.
func skipBlank(text string) string {
	for {
		text = strings.TrimLeftFunc(text, unicode.IsSpace)
		end := "\n"
		if strings.HasPrefix(text, "/*") {
			end = "*/"
		} else if !strings.HasPrefix(text, "--") {
			return text
		}
		_, rest, closed := strings.Cut(text[2:], end)
		if !closed {
			return text
		}
		text = rest
	}
}

func (l *lexer) take(kind tokenKind, text string) {
	l.token.kind, l.token.text = kind, text
	l.at += len(text)
}

// quoted reads up to the closing quote. A doubled quote stands for one.
func (l *lexer) quoted(kind tokenKind, rest string) {
	quote := rest[:1]
	for i := 1; i < len(rest); i++ {
		if rest[i] != quote[0] {
			continue
		}
		i++
		if !strings.HasPrefix(rest[i:], quote) {
			l.take(kind, rest[:i])
			l.token.text = strings.ReplaceAll(rest[1:i-1], quote+quote, quote)
			return
		}
	}
	l.fail(l.at, "this %s is never closed", quote)
}

func (l *lexer) word(rest string) {
	if end := strings.IndexFunc(rest, func(r rune) bool { return !continuesName(r) }); end >= 0 {
		rest = rest[:end]
	}
	l.take(nameToken, rest)
	for _, keyword := range keywords {
		if len(rest) == len(keyword) && strings.EqualFold(rest, keyword) {
			l.token.kind, l.token.text = symbolToken, keyword
		}
	}
}

func (l *lexer) symbol(rest string, first rune) {
	for _, symbol := range symbols {
		if strings.HasPrefix(rest, symbol) {
			l.take(symbolToken, symbol)
			return
		}
	}
	switch first {
	case '!':
		l.fail(l.at, "%q is not an operator: write <> or NOT", first)
	case '&', '|':
		l.fail(l.at, "%q is not an operator: write AND or OR", first)
	default:
		l.fail(l.at, "%q cannot stand here: put a name that holds it in double quotes", first)
	}
}

// numberLen takes in any letters that follow, so that 12ab is one bad number rather than two tokens.
func numberLen(text string) int {
	for i := 1; i < len(text); i++ {
		c := text[i]
		isExponentSign := (c == '+' || c == '-') && unicode.ToLower(rune(text[i-1])) == 'e' && !isHex(text)
		if !isExponentSign && c != '.' && (c >= utf8.RuneSelf || !continuesName(rune(c))) {
			return i
		}
	}
	return len(text)
}

func isHex(text string) bool { return len(text) > 1 && strings.EqualFold(text[:2], "0x") }

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

// Names are Java's identifiers.
func startsName(r rune) bool { return unicode.In(r, unicode.L, unicode.Nl, unicode.Sc, unicode.Pc) }

func continuesName(r rune) bool {
	return startsName(r) || unicode.In(r, unicode.Nd, unicode.Mn, unicode.Mc)
}
