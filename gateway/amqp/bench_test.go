package amqp

import (
	"encoding/binary"
	"math"
	"testing"

	"github.com/sluicemq/sluice/engine/message/amqptype"
	"github.com/sluicemq/sluice/gateway/amqp/frame"
)

// BenchmarkRoundTrip sends small messages through a queue and accepts them, in batches. The client only
// patches and skims bytes, so the time and the allocations are nearly all the broker's.
func BenchmarkRoundTrip(b *testing.B) {
	const batch = 400
	r := openRaw(b, startBroker(b).amqp)
	r.attachSender(0, target("q"))
	r.attachReceiver(1, "in", source("q"))
	r.flow(1, 0, math.MaxInt32)
	one := frameOf(frame.AMQP, 0, encoded(transferTemplate), composite(amqptype.Header, true), described(amqptype.Data, make([]byte, 128)))
	binary.BigEndian.PutUint32(one[frame.HeaderLen+handleAt:], 0)
	var out []byte
	b.ReportAllocs()
	b.ResetTimer()
	for sent := 0; sent < b.N; sent += batch {
		for i := range batch {
			binary.BigEndian.PutUint32(one[frame.HeaderLen+idAt:], uint32(sent+i))
			out = append(out, one...)
		}
		_, err := r.socket.Write(out)
		must(b, err)
		for transfers := 0; transfers < batch; {
			start, err := r.input.Peek(frame.HeaderLen + 3)
			if err == nil {
				if amqptype.Descriptor(start[frame.HeaderLen+2]) == amqptype.Transfer {
					transfers++
				}
				_, err = r.input.Discard(int(binary.BigEndian.Uint32(start)))
			}
			if err != nil {
				b.Fatal(err)
			}
		}
		out = append(out[:0], r.frame(amqptype.Disposition, roleReceiver, sent, sent+batch-1, true, composite(amqptype.Accepted))...)
	}
}
