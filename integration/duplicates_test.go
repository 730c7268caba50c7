package integration_test

import (
	"errors"
	"fmt"
	"net/url"
	"path/filepath"

	"testing"

	"github.com/Azure/go-amqp"

	"github.com/sluicemq/sluice/engine/admin"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/message/jmstype"
	"github.com/sluicemq/sluice/integration/amqptest"
	"github.com/sluicemq/sluice/integration/harness"
	"github.com/sluicemq/sluice/integration/stomptest"
)

// keyedSenders has a way to send a message with some properties to the queue "keyed" in each protocol.
func keyedSenders(t *testing.T, server *harness.Server) map[string]func(properties map[string]string) {
	stomp, sender := stomptest.Dial(t, server.STOMP), amqptest.Dial(t, server.AMQP).Sender("keyed")
	return map[string]func(map[string]string){
		"STOMP": func(properties map[string]string) {
			var headers []string
			for name, value := range properties {
				headers = append(headers, name, value)
			}
			stomp.Send("/queue/keyed", "", headers...)
		},
		"AMQP": func(properties map[string]string) {
			m := &amqp.Message{Value: "", ApplicationProperties: map[string]any{}}
			for name, value := range properties {
				m.ApplicationProperties[name] = value
			}
			sender.Send(m)
		},
		"OpenWire": func(properties map[string]string) {
			c, encoded := mustLoginOpenWire(t, dialSocket(t, server.OpenWire), ""), jmstype.Writer(nil).Count(len(properties))
			for name, value := range properties {
				encoded = encoded.Key(name).String(value)
			}
			m, err := c.Producer("keyed")
			m.Properties = encoded
			if err := errors.Join(err, c.Ask(m)); err != nil {
				t.Fatal(err)
			}
		},
		"HTTP": func(properties map[string]string) {
			if _, err := admin.Ask[admin.Sent](t.Context(), apiOf(t, server), "POST", "/queues/keyed/messages", map[string]any{"headers": properties}); err != nil {
				t.Fatal(err)
			}
		},
	}
}

func apiOf(t *testing.T, server *harness.Server) admin.Client {
	base, err := url.Parse(server.URL(""))
	if err != nil {
		t.Fatal(err)
	}
	return admin.Client{URLs: []*url.URL{base}}
}

func TestAKeyHoldsInEveryProtocolAndAcrossACrashAMoveAndARestore(t *testing.T) {
	t.Parallel()
	_, node := shardedOperator(t)
	o, repeats := operator{t, node}, int64(0)
	for protocol, send := range keyedSenders(t, node) {
		send(map[string]string{message.DuplicateKey: protocol})
		send(map[string]string{message.DuplicateKey: protocol, message.HiddenKey: "hidden " + protocol})
		send(map[string]string{"plain": protocol})
	}
	for _, m := range pageOf[admin.Message](o, "browse", "keyed") {
		if len(m.Headers) != 1 || m.Headers[message.DuplicateKey]+m.Headers["plain"] == "" {
			t.Errorf("a message has the headers %v, want only its producer's own", m.Headers)
		}
	}
	expectRepeats := func() {
		t.Helper()
		senders := keyedSenders(t, o.server)
		for _, send := range senders {
			for protocol := range senders {
				send(map[string]string{message.DuplicateKey: protocol})
				send(map[string]string{message.HiddenKey: "hidden " + protocol})
				repeats += 2
			}
		}
		if q := o.queue("keyed"); q.Messages != 12 || q.Duplicates != repeats {
			t.Fatalf("the queue has %d messages and %d repeats, want 12 and %d", q.Messages, q.Duplicates, repeats)
		}
	}
	expectRepeats()

	node.Kill()
	node.Restart()
	expectRepeats()

	to := 3 - o.queue("keyed").Shard
	administer(t, node, "move", "keyed", fmt.Sprint(to))
	harness.Eventually(t, func() error {
		if q := o.queue("keyed"); q.Shard != to || q.Moving {
			return fmt.Errorf("the queue is still moving: %+v", q)
		}
		return nil
	})
	expectRepeats()

	backup, data := filepath.Join(t.TempDir(), "backup"), filepath.Join(t.TempDir(), "data")
	o.feed("", "backup", backup)
	o.feed("", "restore", backup, "--data", data)
	o.server = harness.Node(t, "--data", data)
	expectRepeats()
	awaitOutput(t, []string{fmt.Sprintf(`sluice_queue_duplicates_total{queue="keyed"} %d`, repeats)}, func() string { return callAs(t, o.server, "", "GET /metrics") })
}
