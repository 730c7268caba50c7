package openwire_test

import (
	"bytes"
	"encoding/binary"
	"net"
	"testing"
	"time"

	"github.com/sluicemq/sluice/engine"
	"github.com/sluicemq/sluice/gateway"
	"github.com/sluicemq/sluice/gateway/openwire/frame"
	"github.com/sluicemq/sluice/integration/stomptest"
)

func littleMemory(_ *engine.Config, config *gateway.Config) { config.Limits.MaxMemory = 64 << 20 }

// Java's client fills its cache in time if it opens a producer for each send, as JmsTemplate does.
func TestClientsWithFullCachesAreNotTakenForStuckSenders(t *testing.T) {
	t.Parallel()
	b := start(t, littleMemory)
	loose := frame.Format{Version: frame.MaxVersion, CacheSize: javaFormat.CacheSize}
	var pool []*client
	for range 60 {
		c := b.open(frame.WireFormatInfo{Format: loose})
		c.request(&c.info)
		// The last slot makes the whole table. Its number follows the size, the type, the id and two flags.
		wire := (&frame.Encoder{Format: loose}).Append(nil, &frame.SessionInfo{ID: c.newID()})
		binary.BigEndian.PutUint16(wire[11:], uint16(loose.CacheSize-1))
		c.write(wire)
		c.send(orders, "first")
		pool = append(pool, c)
	}
	for _, c := range pool {
		c.send(orders, "second")
	}
}

func TestCompressedBodiesWaitForMemoryBeforeTheyAreInflated(t *testing.T) {
	t.Parallel()
	const readers, size = 24, maxMessageSize
	b := start(t, littleMemory)
	var stuck []*stomptest.Client
	for range readers {
		s := stomptest.Dial(t, b.stomp)
		must(t, s.Conn.(*net.TCPConn).SetReadBuffer(64<<10))
		s.Subscribe("/topic/news")
		stuck = append(stuck, s)
	}
	c := b.dial()
	m := c.text(news, "")
	m.Type, m.Compressed, m.Content = frame.ObjectMessage, true, deflate(t, bytes.Repeat([]byte("x"), size))
	c.request(m)

	// Each subscriber takes the first byte of its frame, and no more.
	begun := make(chan struct{}, readers)
	for _, s := range stuck {
		go func() {
			if n, _ := s.Conn.Read(make([]byte, 1)); n == 1 {
				begun <- struct{}{}
			}
		}()
	}
	<-begun
	time.Sleep(1500 * time.Millisecond) // After two seconds, the broker closes those that hold the memory.
	if n := 1 + len(begun); n > readers/2 {
		t.Errorf("%d bodies of %d bytes were in memory at once", n, size)
	}
}
