package frame

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"reflect"
	"runtime"
	"strings"
	"testing"
	"testing/iotest"
	"time"
)

const connection = "ID:host-4711-1798916400000-1:1"

var (
	producer = ID{connection, 1, 70_000}
	consumer = ID{connection, 2, 3}
	orders   = Destination{Queue, "orders"}
	local    = TransactionID{Type: LocalTransaction, Connection: connection, Value: 9}
	branch   = TransactionID{Type: XATransaction, Format: -7, Global: "\x00\xffglobal", Branch: "branch"}
)

func text(content string) *Message {
	return &Message{Type: TextMessage, Producer: producer, Destination: orders, ID: MessageID{Producer: producer, Sequence: 1 << 40},
		Persistent: true, Priority: 4, Timestamp: 1798916400000, Content: []byte(content)}
}

// everyCommand has a value in each field that the newest version carries.
func everyCommand() []Command {
	full := text("content")
	full.Header, full.Transaction, full.OriginalDestination = Header{7, true}, local, Destination{Topic, "a.b"}
	full.ID.Text, full.ID.BrokerSequence, full.GroupID, full.GroupSequence = "ID:other", -1, "gr\x00up 😀", -1
	full.CorrelationID, full.Expiration, full.ReplyTo, full.JMSType = "é", 65_535, Destination{TempQueue, connection + ":1"}, "type"
	full.Properties, full.Compressed, full.RedeliveryCounter, full.UserID = []byte{0, 0, 0, 0}, true, 3, "user"
	full.BrokerInTime, full.BrokerOutTime, full.FirstOfGroup = 65_536, 1<<32, true
	full.Data = &Message{Type: BlobMessage, BlobURL: "file:x", BlobMIMEType: "a/b", Data: &DestinationInfo{Destination: orders}}
	failure := &Exception{"javax.jms.JMSException", "no", nil}
	return []Command{
		full, text(""), &Message{Type: PlainMessage},
		&MessageDispatch{Consumer: consumer, Destination: orders, Message: full, RedeliveryCounter: 2},
		&MessageDispatch{Consumer: consumer},
		&MessageAck{Header{1, true}, orders, branch, consumer, AckPoison, full.ID, full.ID, 1, failure},
		&MessagePull{Consumer: consumer, Destination: orders, Timeout: -1},
		&ProducerAck{Producer: producer, Size: 1024},
		&Response{Type: PlainResponse, Correlation: 5},
		&Response{Type: ExceptionResponse, Err: failure},
		&Response{Type: IntegerResponse, Result: 3},
		&Response{Type: DataArrayResponse, Transactions: []TransactionID{branch, local}},
		&ConnectionError{Err: failure, Connection: connection},
		&BrokerInfo{Header{}, "id", "tcp://host:61616", "name", true, true, "a=b"},
		&ConnectionInfo{Header{}, connection, "client", "secret", "user", true, true, true, "tcp://127.0.0.1:1"},
		&SessionInfo{ID: ID{Connection: connection, Session: -1}},
		&ConsumerInfo{Header{}, consumer, true, orders, 1000, 5, true, "a = 1", "client", "name", true, true, true, 0xff, true, true},
		&ProducerInfo{Header{}, producer, orders, true, 1 << 20},
		&TransactionInfo{Connection: connection, ID: local, Step: Rollback},
		&DestinationInfo{Header{}, connection, orders, RemoveDestination, 5},
		&RemoveSubscriptionInfo{Header{}, connection, "name", "client"},
		&RemoveInfo{Kind: ConsumerID, Object: consumer, LastDelivered: UnknownDelivered},
		&RemoveInfo{Kind: ConnectionID, Object: ID{Connection: connection}},
		&ConsumerControl{Header{}, orders, true, consumer, 10},
		&ConnectionControl{Header{}, true, "tcp://a:1,tcp://b:1", "tcp://b:1", true},
		&KeepAliveInfo{Header{0, true}}, &ShutdownInfo{}, &FlushCommand{}, &ControlCommand{Command: "shutdown"},
	}
}

// formatOf makes a format of the five lowest bits of a number.
func formatOf(version int32, options uint8) Format {
	return Format{Version: version, Tight: options&1 != 0, NoSize: options&2 != 0, StackTraces: options&4 != 0,
		CacheSize: 1024 * int(options>>3&1), MaxFrameSize: 1 << 20 * int64(options>>4&1)}
}

func inEachFormat(t *testing.T, test func(t *testing.T, format Format)) {
	for options := range uint8(16) {
		format := formatOf(MaxVersion, options)
		t.Run(fmt.Sprintf("%+v", format), func(t *testing.T) { test(t, format) })
	}
}

func TestCommandsComeBackAsWrittenEvenByteByByte(t *testing.T) {
	inEachFormat(t, func(t *testing.T, format Format) {
		commands := append(everyCommand(), everyCommand()...)
		for i := range int64(200) { // these overwrite each other in the cache, also within one frame
			m := text("x")
			m.Producer.Value, m.ID.Producer.Session, m.Destination.Name = i%50, i%7, fmt.Sprint("queue", i%40)
			m.Transaction = TransactionID{Type: LocalTransaction, Connection: fmt.Sprint("connection", i%30), Value: i / 2}
			commands = append(commands, m)
		}
		encoder := Encoder{Format: format}
		var wire []byte
		for _, command := range commands {
			wire = encoder.Append(wire, command)
		}
		for _, source := range []io.Reader{bytes.NewReader(wire), iotest.OneByteReader(bytes.NewReader(wire))} {
			reader := NewReader(source, 1<<20)
			reader.Format = format
			for _, want := range commands {
				if got, err := reader.Read(); err != nil || !reflect.DeepEqual(got, want) {
					t.Fatalf("read %+v, %v\nwant %+v", got, err, want)
				}
			}
			if _, err := reader.Read(); !errors.Is(err, io.EOF) {
				t.Fatalf("after the last frame: %v", err)
			}
		}
	})
}

func TestLongContentTravelsInPieces(t *testing.T) {
	inEachFormat(t, func(t *testing.T, format Format) {
		content := bytes.Repeat([]byte("0123456789"), 1000)
		want := everyCommand()[0].(*Message)
		want.Content, want.Omitted = nil, len(content)
		for _, step := range []int{1, 700} {
			encoder, decoder := Encoder{Format: format}, Decoder{Format: format, Inline: 1000, Limit: 2000}
			around, at := encoder.AppendAround(nil, want)
			wire := encoder.Append(bytes.Join([][]byte{around[:at], content, around[at:]}, nil), &ShutdownInfo{})
			var got []byte
			var seen []string
			for from, to := 0, 0; from < len(wire); to = min(to+step, len(wire)) {
				if decoder.Streaming() {
					piece := decoder.Piece(wire[from:to])
					got, from = append(got, piece...), from+len(piece)
					continue
				}
				command, used, err := decoder.Next(wire[from:to])
				if err != nil {
					t.Fatal(err)
				}
				from += used
				if m, ok := command.(*Message); ok && (m.Destination != orders || !decoder.Streaming() && !reflect.DeepEqual(m, want)) {
					t.Fatalf("read %+v\nwant %+v", m, want)
				}
				if command != nil {
					seen = append(seen, Name(command))
				}
			}
			if !bytes.Equal(got, content) || fmt.Sprint(seen) != "[Message Message ShutdownInfo]" {
				t.Fatalf("read %v with %d bytes of content", seen, len(got))
			}
		}
	})
}

func TestManyBitsGetALongerLength(t *testing.T) {
	for _, n := range []int{30, 1000} {
		want := &Response{Type: DataArrayResponse}
		for range n {
			want.Transactions = append(want.Transactions, branch)
		}
		format := Format{Version: MaxVersion, Tight: true}
		got, _, err := (&Decoder{Format: format}).Next((&Encoder{Format: format}).Append(nil, want))
		if err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("%d transactions came back as %.200v, %v", n, got, err)
		}
	}
}

func TestEachSideGetsWhatBothOffered(t *testing.T) {
	ours := &WireFormatInfo{Format: Format{12, true, true, true, 1024, 5000}, MaxInactivity: time.Minute, InitialDelay: time.Second,
		ProviderName: "Sluice", ProviderVersion: "1"}
	got, _, err := new(Decoder).Next(new(Encoder).Append(nil, ours))
	if err != nil || !reflect.DeepEqual(got, ours) {
		t.Fatalf("read %+v, %v", got, err)
	}
	format, inactivity := Negotiate(ours, &WireFormatInfo{Format: Format{Version: 10, Tight: true}, MaxInactivity: time.Second})
	if format != (Format{Version: 10, Tight: true, MaxFrameSize: 5000}) || inactivity != time.Second {
		t.Fatalf("agreed on %+v and %v", format, inactivity)
	}
}

func TestBadFramesAreRefusedByName(t *testing.T) {
	loose := Format{Version: MaxVersion, StackTraces: true, CacheSize: 200, MaxFrameSize: 1 << 20}
	sized := func(frame string) []byte {
		return append(binary.BigEndian.AppendUint32(nil, uint32(len(frame))), frame...)
	}
	const header = "\x00\x00\x00\x01\x00"
	deep := text("")
	for range maxDepth + 1 {
		deep = &Message{Data: deep}
	}
	overrun := (&Encoder{Format: loose}).Append(nil, text(strings.Repeat("x", 3000)))[:1500]
	binary.BigEndian.PutUint32(overrun, 2000)
	for want, wire := range map[string][]byte{
		"gives its size as -1":          []byte("\xff\xff\xff\xff\x01"),
		"over the limit of 1048576":     []byte("\x7f\xff\xff\xff\x1c"),
		"longer than 10000 bytes":       []byte("\x00\x01\x00\x00\x03"),
		"its type is 82":                sized("R"),
		"ends in the middle":            sized("\x0a\x00"),
		`not begin with "ActiveMQ"`:     sized("\x01RabbitMQ\x00\x00\x00\x0c\x00"),
		"asks for version 0":            sized("\x01ActiveMQ\x00\x00\x00\x00\x00"),
		"the length -5":                 sized("\x01ActiveMQ\x00\x00\x00\x01\x01\xff\xff\xff\xfb"),
		"slot 9 of the cache":           sized("\x04" + header + "\x00\x00\x09"),
		"slot 200 of a cache":           sized("\x04" + header + "\x01\x00\xc8\x00"),
		"type 100 where another":        sized("\x04" + header + "\x01\x00\x00\x01\x64\x00"),
		"more than 32768 elements":      sized("\x10" + header + "\x01\x00\x00\xff\xff"),
		"nested more than 16 deep":      (&Encoder{Format: loose}).Append(nil, deep),
		"does not fit into its frame o": overrun,
	} {
		decoder := Decoder{Format: loose, Inline: 1000, Limit: 10_000}
		if _, _, err := decoder.Next(wire); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestPeerCannotFillTheCacheWithoutBound(t *testing.T) {
	decoder := Decoder{Format: Format{Version: MaxVersion, NoSize: true, CacheSize: 1024}}
	for slot := range uint16(1024) {
		wire := binary.BigEndian.AppendUint16([]byte("\x04\x00\x00\x00\x01\x00\x01"), slot)
		wire = append(append(wire, "\x01\x79\x01\xff\xff"...), bytes.Repeat([]byte("x"), MaxString+8)...)
		if _, _, err := decoder.Next(wire); err != nil {
			if !strings.Contains(err.Error(), "cacheEnabled=false") || decoder.Held() > 2*maxCachedText {
				t.Fatalf("holding %d bytes: %v", decoder.Held(), err)
			}
			return
		}
	}
	t.Fatalf("the decoder holds %d bytes", decoder.Held())
}

func hotPath() (roundTrip func()) {
	format := Format{Version: MaxVersion, Tight: true, StackTraces: true, CacheSize: 1024}
	encoder, decoder := Encoder{Format: format}, Decoder{Format: format}
	m := text(strings.Repeat("x", 100))
	commands := []Command{m, &MessageDispatch{Consumer: consumer, Destination: orders, Message: m},
		&MessageAck{Consumer: consumer, Destination: orders, First: m.ID, Last: m.ID}, &Response{}}
	var wire []byte
	return func() {
		for _, command := range commands {
			wire = encoder.Append(wire[:0], command)
			if _, used, err := decoder.Next(wire); used != len(wire) {
				panic(err)
			}
		}
	}
}

func TestHotPathAllocatesNothing(t *testing.T) {
	if n := testing.AllocsPerRun(100, hotPath()); n > 0 {
		t.Fatalf("%v allocations", n)
	}
}

func BenchmarkHotPath(b *testing.B) {
	for roundTrip := hotPath(); b.Loop(); {
		roundTrip()
	}
}

// FuzzDecoder checks that any input costs memory in proportion to its length, and that whatever is read can be written and read again.
func FuzzDecoder(f *testing.F) {
	for i, command := range append(everyCommand(), &WireFormatInfo{Format: Format{Version: 1}}) {
		for _, options := range []uint8{0, 13, 31, uint8(i)} {
			f.Add((&Encoder{Format: formatOf(MaxVersion, options)}).Append(nil, command), uint8(MaxVersion-1), options)
		}
	}
	f.Fuzz(func(t *testing.T, wire []byte, version, options uint8) {
		format := formatOf(int32(version%MaxVersion+1), options)
		decoder := Decoder{Format: format, Inline: 4, Limit: 1 << 20}
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		for rest := wire; len(rest) > 0; {
			if decoder.Streaming() {
				rest = rest[len(decoder.Piece(rest)):]
				continue
			}
			command, used, _ := decoder.Next(rest)
			if command == nil {
				break
			}
			rest = rest[used:]
			if m, ok := command.(*Message); ok && m.Omitted > 0 {
				continue
			}
			again := (&Encoder{Format: format}).Append(nil, command)
			if _, used, err := (&Decoder{Format: format}).Next(again); used != len(again) {
				t.Fatalf("%+v cannot be read again: %v", command, err)
			}
		}
		runtime.ReadMemStats(&after)
		if spent := after.TotalAlloc - before.TotalAlloc; spent > 1<<20+2000*uint64(len(wire)) {
			t.Fatalf("%d bytes of input cost %d", len(wire), spent)
		}
	})
}

func BenchmarkReadDispatch(b *testing.B) {
	format := Format{Version: MaxVersion, Tight: true, CacheSize: 1024}
	encoder, decoder := Encoder{Format: format}, Decoder{Format: format}
	dispatch := &MessageDispatch{Consumer: consumer, Destination: orders, Message: &Message{Producer: consumer, Destination: orders,
		ID: MessageID{Producer: consumer, Sequence: 1 << 20, BrokerSequence: 1 << 60}, Timestamp: 1 << 40, Content: make([]byte, 256)}}
	wire, again := encoder.Append(nil, dispatch), encoder.Append(nil, dispatch)
	for b.Loop() {
		if _, used, err := decoder.Next(wire); used != len(wire) {
			b.Fatal(err)
		}
		wire = again
	}
}
