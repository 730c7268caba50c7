package history

import (
	"fmt"
	"testing"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"

	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/message/trace"
)

// sends is a batch in which each of 300 clients has sent some messages, with a header in clear.
func sends(first, count int) Steps {
	var w trace.Writer
	place := w.Place(trace.Place{Destination: "queue://q"})
	for n := range 300 {
		w.Actor(trace.Actor{ClientID: fmt.Sprint("client", n)})
	}
	for n := first; n < first+count; n++ {
		w.Step(&trace.Step{Time: time.Now().UnixMilli(), Message: trace.Number(n), Event: trace.Sent, Place: place, Actor: 1 + n%300})
		w.Describe(&message.Message{Format: message.Lines, Head: message.AppendHeader(nil, "n", fmt.Sprint(n))}, []string{"n"})
	}
	return Steps{"a", w.Bytes()}
}

func TestStepsAreStoredOnceOverEitherProtocol(t *testing.T) {
	t.Parallel()
	for _, protocol := range []clickhouse.Protocol{clickhouse.HTTP, clickhouse.Native} {
		r := newRig(t, protocol)
		if err := migrate(t.Context(), r.conn, usualRetention); err != nil {
			t.Fatal(err)
		}
		batch := Batch{Steps: []Steps{sends(0, stepsAtOnce), sends(stepsAtOnce, 5), sends(stepsAtOnce+5, 5)}}
		for range 2 {
			if err := batch.insert(t.Context(), r.conn, "token"); err != nil {
				t.Fatal(err)
			}
		}
		r.expect(`SELECT count(), (SELECT count() FROM sluice.trace_digests), countIf(client_id = concat('client', message % 300) AND headers['n'] = toString(message)
			AND destination = 'queue://q' AND user = '' AND time > now64() - INTERVAL 1 HOUR) FROM sluice.trace`, fmt.Sprintf("(%d,%[1]d,%[1]d)", stepsAtOnce+10))
		r.Stop()
	}
}
