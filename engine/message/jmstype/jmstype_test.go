package jmstype

import (
	"bytes"
	"errors"
	"strings"
	"testing"
)

func TestTextIsConvertedToAndFromModifiedUTF8(t *testing.T) {
	for plain, modified := range map[string]string{"": "", "café €": "café €", "a\x00b": "a\xc0\x80b", "😀!": "\xed\xa0\xbd\xed\xb8\x80!"} {
		if got := Encode(plain); got != modified {
			t.Errorf("Encode(%q) is %q, want %q", plain, got, modified)
		}
		if got := Decode([]byte(modified)); got != plain {
			t.Errorf("Decode(%q) is %q, want %q", modified, got, plain)
		}
	}
	if got := Decode([]byte("\xed\xa0\xbd-\xff😀")); got != "\uFFFD-\uFFFD😀" {
		t.Errorf("a lone surrogate, a stray byte and plain UTF-8 give %q", got)
	}
}

func TestAMapReadsAsItWasWritten(t *testing.T) {
	long := strings.Repeat("x", MaxShortString+1)
	w := Writer(nil).Count(4).Key("short").Int(Short, -2).Key("list").Code(List).Count(1).Float(0.5).Key("long").String(long).Key("😀").Bool(true)
	got := map[string]Value{}
	r := ReadMap(w)
	for r.More() {
		key := r.Key()
		got[key] = r.Next()
	}
	list := ReadItems(got["list"].Data)
	if r.Err() != nil || got["short"].Int() != -2 || list.Next().Float() != 0.5 || string(got["long"].Data) != long || got["😀"].Int() != 1 {
		t.Errorf("got %.20v, %v", got, r.Err())
	}
	for cut := 1; cut < 40; cut++ {
		if r := ReadMap(w[:cut]); !errors.Is(r.Err(), errTruncated) || r.More() {
			t.Errorf("cut at %d, it gives %v", cut, r.Err())
		}
	}
}

func TestDeepNestingIsRefused(t *testing.T) {
	r := ReadItems(bytes.Repeat(Writer(nil).Code(List).Count(1), 10_000))
	r.Next()
	if !errors.Is(r.Err(), errTooDeep) {
		t.Errorf("got %v", r.Err())
	}
}
