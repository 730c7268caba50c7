package session_test

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/gateway/session"
	"github.com/sluicemq/sluice/gateway/stomp"
)

func TestAClientOfAnotherProtocolIsTurnedAwayAndLoggedOnceByName(t *testing.T) {
	var log strings.Builder
	edge := session.Start(session.Config{Leader: absentLeader{}, Log: slog.New(slog.NewTextHandler(&log, nil))})
	openings := map[string]string{
		"AMQP 0-9-1": "AMQP\x00\x00\x09\x01", "AMQP 1.0": "AMQP\x03\x01\x00\x00", "MQTT": "\x10\x90\x01\x00\x04MQTT\x04\x02",
		"TLS": "\x16\x03\x01\x02\x00\x01", "HTTP": "GET / HTTP/1.1\r\n", "OpenWire": "\x00\x00\x01\xf0\x01ActiveMQ\x00",
	}
	for name, opening := range openings {
		for range 3 {
			client, server := net.Pipe()
			go edge.Serve(server, session.Transport{Scheme: "stomp"}, stomp.Options{}.New)
			must(io.WriteString(client, opening))
			if answer, _ := io.ReadAll(client); !strings.Contains(string(answer), "speaks "+name) {
				t.Errorf("%s is answered with %q", name, answer)
			}
			client.Close()
		}
	}
	_ = edge.Stop(t.Context()) // it has no leader to tell
	for name := range openings {
		if n := strings.Count(log.String(), "speaks "+name+": "); n != 1 {
			t.Errorf("%s is logged %d times in %s", name, n, log.String())
		}
	}
}

type absentLeader struct{}

func (absentLeader) Attach(context.Context, link.Hello, link.Sink) (link.Attachment, error) {
	return nil, errors.New("there is none")
}
