package stomp_test

import (
	"bytes"
	"net"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/gateway/stomp/frame"
	"github.com/sluicemq/sluice/integration/stomptest"
)

// pipeline is a client that sends to itself and acknowledges, and allocates nothing for each message.
type pipeline struct {
	t             testing.TB
	conn          net.Conn
	parser        frame.Parser
	sends, in, to []byte
}

const window = 500

func newPipeline(t testing.TB, version frame.Version) *pipeline {
	c := start(t).dial("accept-version", version.String())
	c.Subscribe(queue, "id", "1", "ack", "client-individual")
	send := stomptest.Message(queue, strings.Repeat("x", 100), "content-length", "100", "receipt", "r", "reply-to", topic, "when", "12:30")
	return &pipeline{
		t: t, conn: c.Conn, parser: frame.Parser{Version: version, Inline: 100},
		sends: bytes.Repeat(send.Append(nil, version), window), in: make([]byte, 0, 1<<20),
	}
}

// round sends a window of messages, and reads them and their receipts.
func (p *pipeline) round() {
	must(p.t, p.conn.SetDeadline(time.Now().Add(stomptest.Patience)))
	_, err := p.conn.Write(append(p.to, p.sends...))
	must(p.t, err)
	p.in, p.to = p.in[:0], make([]byte, 0, 2*len(p.sends))
	for at, due := 0, 2*window; due > 0; {
		n, found, err := p.parser.Next(p.in[at:])
		at += n
		if found {
			due--
			p.acknowledge(&p.parser.Frame)
		} else if err == nil {
			n, err = p.conn.Read(p.in[len(p.in):cap(p.in)])
			p.in = p.in[:len(p.in)+n]
		}
		if err != nil {
			p.t.Fatal(err)
		}
	}
}

func (p *pipeline) acknowledge(f *frame.Frame) {
	switch v := p.parser.Version; {
	case f.Command != frame.Message:
	case v == frame.V12:
		p.to = append(v.AppendHeader(append(p.to, "ACK\n"...), "id", f.Get("ack")), "\n\x00"...)
	default:
		p.to = append(v.AppendHeader(append(p.to, "ACK\nsubscription:1\n"...), "message-id", f.Get("message-id")), "\n\x00"...)
	}
}

// allocations is how many objects have been allocated during calls of the protocol, by it or by the session.
func allocations() (total int64) {
	runtime.GC() // publishes the profile
	n, _ := runtime.MemProfile(nil, true)
	records := make([]runtime.MemProfileRecord, 2*n+100)
	n, _ = runtime.MemProfile(records, true)
	inProtocol := func(pc uintptr) bool { return strings.Contains(runtime.FuncForPC(pc).Name(), "gateway/stomp.") }
	for _, record := range records[:n] {
		if slices.ContainsFunc(record.Stack(), inProtocol) {
			total += record.AllocObjects
		}
	}
	return total
}

func TestSendMessageAckAndReceiptAllocateNothingEach(t *testing.T) {
	defer func(rate int) { runtime.MemProfileRate = rate }(runtime.MemProfileRate)
	runtime.MemProfileRate = 1
	for version := frame.V10; version <= frame.V12; version++ {
		const rounds = 10
		p := newPipeline(t, version)
		p.round()
		before := allocations()
		for range rounds {
			p.round()
		}
		// Buffers are allocated for each batch.
		if each := float64(allocations()-before) / (rounds * window); each > 0.5 {
			t.Errorf("STOMP %s makes %.3f allocations for each message", version, each)
		}
	}
}

func BenchmarkSendMessageAckAndReceipt(b *testing.B) {
	p := newPipeline(b, frame.V12)
	b.ReportAllocs()
	b.ResetTimer()
	for range b.N/window + 1 {
		p.round()
	}
}
