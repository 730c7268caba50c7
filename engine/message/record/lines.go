package record

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"reflect"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

var (
	writing = json.JoinOptions(json.Deterministic(true), jsontext.AllowInvalidUTF8(true))
	// A misspelt field would otherwise be lost without a word.
	reading = json.RejectUnknownMembers(true)
)

// Write writes the record as one line.
func (r *Record) Write(w io.Writer) error {
	if err := json.MarshalWrite(w, r, writing); err != nil {
		return err
	}
	_, err := io.WriteString(w, "\n")
	return err
}

// Reader reads records that follow each other, on a line each or spread over several as jq writes them.
type Reader struct {
	decoder    *jsontext.Decoder
	line, next int // They are the lines on which the last record began and ended.
}

// NewReader reads UTF-8, or UTF-16 that begins with a byte order mark.
func NewReader(r io.Reader) *Reader {
	return &Reader{decoder: jsontext.NewDecoder(transform.NewReader(r, unicode.BOMOverride(transform.Nop))), next: 1}
}

// Line is the number of the line on which the last record begins, be it good or bad.
func (r *Reader) Line() int { return r.line }

// Read returns io.EOF after the last record.
func (r *Reader) Read() (Browsed, error) {
	b, kind := Blank(), r.decoder.PeekKind()
	ahead := r.decoder.UnreadBuffer()
	r.line = r.next + countLines(ahead[:len(ahead)-len(bytes.TrimLeft(ahead, " \t\r\n"))])
	if kind != '{' && kind != 0 {
		return b, errors.New("a message is a JSON object: to take them out of an array, use jq '.[]'")
	}
	text, err := r.decoder.ReadValue()
	if err == nil {
		r.next = r.line + countLines(text)
		err = json.Unmarshal(text, &b, reading)
	}
	return b, explain(err)
}

func countLines(text []byte) int { return bytes.Count(text, []byte{'\n'}) }

// explain speaks of the JSON, and not of Go's types.
func explain(err error) error {
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		if errors.Is(err, io.ErrUnexpectedEOF) {
			return errors.New("the input ends in the middle of this message")
		} else if strings.Contains(syntax.Err.Error(), "UTF-8") {
			return fmt.Errorf("%s is not UTF-8: save the file in that encoding", place(syntax.JSONPointer))
		}
		return fmt.Errorf("%s is not JSON: %w", place(syntax.JSONPointer), syntax.Err)
	}
	meaning, ok := errors.AsType[*json.SemanticError](err)
	switch {
	case !ok:
		return err
	case errors.Is(err, json.ErrUnknownName):
		return fmt.Errorf("a message has no field %s", place(meaning.JSONPointer))
	case meaning.GoType == nil:
		return err
	}
	wanted, known := map[reflect.Kind]string{
		reflect.String: "a string", reflect.Bool: "true or false", reflect.Map: "an object", reflect.Struct: "an object", reflect.Slice: "as export wrote it",
	}[meaning.GoType.Kind()]
	if !known {
		wanted = "a whole number within its range"
	}
	return fmt.Errorf("%s must be %s", place(meaning.JSONPointer), wanted)
}

func place(pointer jsontext.Pointer) string {
	if pointer == "" {
		return "it"
	}
	return fmt.Sprintf("%.100q", strings.TrimPrefix(string(pointer), "/"))
}
