package frame_test

import (
	"bytes"
	"errors"
	"io"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/iotest"

	"pgregory.net/rapid"

	"github.com/sluicemq/sluice/gateway/stomp/frame"
)

// parse feeds wire to a parser in pieces of the given size, moving the unconsumed input each time as a
// socket's buffer would. Streamed bodies are put together again.
func parse(v frame.Version, inline int, wire []byte, size int) (frames []*frame.Frame, err error) {
	p := frame.Parser{Version: v, Inline: inline}
	var input []byte
	var streamed *frame.Frame
	for piece := range slices.Chunk(wire, size) {
		moved := slices.Concat(input, piece)
		clear(input)
		input = moved
		for n := 1; n > 0; input = input[n:] {
			var found bool
			if p.Streaming() {
				piece, n, err = p.Piece(input)
				streamed.Body = append(streamed.Body, piece...)
				found = !p.Streaming()
			} else {
				n, found, err = p.Next(input)
				if found {
					streamed = p.Frame.Clone()
					streamed.Body = append([]byte{}, streamed.Body...)
				}
			}
			if err != nil {
				return frames, err
			}
			if found && !p.Streaming() {
				frames = append(frames, streamed)
			}
		}
	}
	return frames, nil
}

func TestEachVersionReadsItsOwnEscaping(t *testing.T) {
	for _, c := range []struct {
		version frame.Version
		wire    string
		want    frame.Header
	}{
		{frame.V10, "SEND\n k : D:\\new \n\n\x00", frame.Header{Name: "k", Value: `D:\new`}},
		{frame.V10, "SEND\r\nk:v\r\n\r\n\x00", frame.Header{Name: "k", Value: "v"}},
		{frame.V11, "SEND\na\\cb: \\n\\\\r\r\n\n\x00", frame.Header{Name: "a:b", Value: " \n\\r\r"}},
		{frame.V11, "SEND\r\nk:v\r\n\r\n\x00", frame.Header{Name: "k", Value: "v"}},
		{frame.V12, "\n\r\nSEND\nk:\\r\\c: \r\n\n\x00", frame.Header{Name: "k", Value: "\r:: "}},
		{frame.V12, "CONNECT\npasscode: a\\tb:\n\n\x00", frame.Header{Name: "passcode", Value: ` a\tb:`}},
	} {
		frames, err := parse(c.version, 10, []byte(c.wire), 1000)
		if err != nil || len(frames) != 1 || frames[0].Headers[0] != c.want {
			t.Errorf("%s %q: got %q (%v), want %q", c.version, c.wire, frames, err, c.want)
		}
	}
}

func TestEachVersionWritesItsOwnEscaping(t *testing.T) {
	for version, want := range map[frame.Version]string{
		frame.V10: `a\cb:c:d\ne\r\f` + "\uFFFD",
		frame.V11: `a\cb:c\cd\ne` + "\r" + `\\f` + "\uFFFD",
		frame.V12: `a\cb:c\cd\ne\r\\f` + "\uFFFD",
	} {
		got := frame.New(frame.Message, "a:b", "c:d\ne\r\\f\x00").Append(nil, version)
		want = "MESSAGE\n" + want + "\n\n\x00\n"
		if string(got) != want {
			t.Errorf("%s: got %q, want %q", version, got, want)
		}
	}
}

func TestBadFramesAreRefusedHoweverTheyAreCut(t *testing.T) {
	line := "k:" + strings.Repeat("v", frame.MaxLineLen-2) + "\n"
	for wire, want := range map[string]string{
		"SENDER\n\n\x00":                                      "not a STOMP command",
		"GET / HTTP/1.1\r\nHost: x\r\n\r\n":                   "not a STOMP command",
		"AMQP\x00\x01\x00\x00":                                "NUL came before",
		"SEND\nk:v\n\x00":                                     "NUL came before",
		"SEND\nk:\\t\n\n\x00":                                 "does not define",
		"SEND\nk:\\r\n\n\x00":                                 "does not define",
		"SEND\nk:v\\\n\n\x00":                                 "does not define",
		"SEND\ncontent-length:-1\n\n\x00":                     "not a number",
		"SEND\ncontent-length:99999999999999999999\n\n\x00":   "not a number",
		"SEND\ncontent-length:1\n\nab\x00":                    "does not end where",
		"SEND\ncontent-length:11\n\n0123456789ab\x00":         "does not end where",
		"SEND\nk" + line:                                      "limit of 10240",
		strings.Repeat("x", frame.MaxLineLen+2):               "limit of 10240",
		"SEND\n" + strings.Repeat("k:\n", frame.MaxHeaders+1): "limit of 1000",
		"SEND\n" + strings.Repeat(line, 103):                  "in all",
	} {
		for _, size := range []int{len(wire)/50 + 1, len(wire)} {
			if _, err := parse(frame.V11, 10, []byte(wire), size); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%.40q in pieces of %d: got %v, want %q", wire, size, err, want)
			}
		}
	}
	atTheLimits := "SEND\n" + line + strings.Repeat("k:\n", frame.MaxHeaders-1) + "\n\x00"
	if frames, err := parse(frame.V12, 10, []byte(atTheLimits), 100); len(frames) != 1 {
		t.Errorf("a frame at the limits was refused: %v", err)
	}
}

func TestBrokenFrameKeepsItsReceipt(t *testing.T) {
	for _, wire := range []string{"SEND\nk:\\t\nreceipt:a\\cb\n\n\x00", "SENDER\nreceipt:a:b\n\n\x00", "SEND\nreceipt:a\\cb\n\x00"} {
		p := frame.Parser{Version: frame.V12}
		if _, _, err := p.Next([]byte(wire)); err == nil || p.Frame.Get("receipt") != "a:b" {
			t.Errorf("%q: got receipt %q with error %v", wire, p.Frame.Get("receipt"), err)
		}
	}
}

// A parser that started over with each byte would need hours for this.
func TestTrickledFrameIsNotScannedAgain(t *testing.T) {
	wire := []byte("SEND\n" + strings.Repeat("k:"+strings.Repeat("v", 998)+"\n", 1000) + "\n" + strings.Repeat("b", 1<<20) + "\x00")
	p := frame.Parser{Version: frame.V12, Inline: 1 << 20}
	for i := 1; i <= len(wire); i++ {
		if _, found, err := p.Next(wire[:i]); err != nil || found != (i == len(wire)) {
			t.Fatalf("after %d bytes: found %v, error %v", i, found, err)
		}
	}
}

func TestParsingAllocatesNothing(t *testing.T) {
	wire := []byte("SEND\ndestination:/queue/a\nwhen:12\\c30\ncontent-length:2\n\nhi\x00")
	p := frame.Parser{Version: frame.V12, Inline: 10}
	if n := testing.AllocsPerRun(10, func() { _, _, _ = p.Next(wire) }); n > 0 || string(p.Frame.Body) != "hi" {
		t.Errorf("%v allocations for %q", n, &p.Frame)
	}
}

func TestReaderFollowsTheAgreedVersion(t *testing.T) {
	wire := "CONNECTED\nversion:1.2\n\n\x00\n\nMESSAGE\nk:a\\cb\n\nhi\x00MESSAGE\n\ncut"
	r := frame.NewReader(iotest.OneByteReader(strings.NewReader(wire)), 10)
	connected, _ := r.Read()
	message, _ := r.Read()
	if _, err := r.Read(); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("a cut frame gave %v", err)
	}
	if connected.Command != frame.Connected || r.Version() != frame.V12 || message.Get("k") != "a:b" || string(message.Body) != "hi" {
		t.Errorf("got %q and %q", connected, message)
	}
	if _, err := frame.NewReader(strings.NewReader("MESSAGE\ncontent-length:11\n\n"), 10).Read(); err == nil || !strings.Contains(err.Error(), "limit of 10") {
		t.Errorf("a long body gave %v", err)
	}
}

func drawFrame(t *rapid.T) *frame.Frame {
	text := func(least int) string {
		return rapid.StringOfN(rapid.RuneFrom([]rune("acnr é:\\\n\r")), least, 6, -1).Draw(t, "text")
	}
	f := &frame.Frame{Command: frame.Send, Headers: []frame.Header{}}
	f.Body = append([]byte{}, rapid.SliceOfN(rapid.SampledFrom([]byte("\x00\nab\xff")), 0, 30).Draw(t, "body")...)
	for range rapid.IntRange(0, 4).Draw(t, "headers") {
		f.Headers = append(f.Headers, frame.Header{Name: text(1), Value: text(0)})
	}
	if bytes.IndexByte(f.Body, 0) >= 0 || rapid.Bool().Draw(t, "sized") {
		f.Headers = append(f.Headers, frame.Header{Name: "content-length", Value: strconv.Itoa(len(f.Body))})
	}
	return f
}

func TestFramesSurviveAnyCutting(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		version := rapid.SampledFrom([]frame.Version{frame.V11, frame.V12}).Draw(t, "version")
		want := rapid.SliceOfN(rapid.Custom(drawFrame), 1, 5).Draw(t, "frames")
		var wire []byte
		for _, f := range want {
			wire = append(f.Append(wire, version), rapid.SampledFrom([]string{"", "\n", "\r\n\n"}).Draw(t, "beats")...)
		}
		got, err := parse(version, rapid.IntRange(0, 40).Draw(t, "inline"), wire, rapid.IntRange(1, len(wire)).Draw(t, "size"))
		if err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("%q was read as %q (%v)", wire, got, err)
		}
	})
}

func TestNoHeaderCanAddAnotherInAnyVersion(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		f := frame.New(frame.Message, "k"+rapid.String().Draw(t, "name"), rapid.String().Draw(t, "value"))
		for version := frame.V10; version <= frame.V12; version++ {
			got, err := parse(version, 0, f.Append(nil, version), 1000)
			if err != nil || len(got) != 1 || len(got[0].Headers) != 1 || len(got[0].Body) != 0 {
				t.Fatalf("%s: read %q (%v)", version, got, err)
			}
		}
	})
}

func FuzzParser(f *testing.F) {
	f.Add([]byte("SEND\r\nk:a\\cb\r\ncontent-length:3\r\n\r\na\x00b\x00\nACK\nid:1\n\nlong enough to stream\x00"), uint8(2), uint8(3))
	f.Fuzz(func(t *testing.T, wire []byte, version, size uint8) {
		v := frame.Version(version % 4)
		whole, wholeErr := parse(v, len(wire), wire, len(wire)+1)
		cut, cutErr := parse(v, 4, wire, int(size)+1)
		if (wholeErr == nil) != (cutErr == nil) || !reflect.DeepEqual(whole, cut) {
			t.Fatalf("whole: %q (%v), in pieces: %q (%v)", whole, wholeErr, cut, cutErr)
		}
	})
}
