package message_test

import (
	"maps"
	"testing"

	"github.com/sluicemq/sluice/engine/message"
)

func asText(properties func(func(string, message.Scalar) bool)) map[string]string {
	all := map[string]string{}
	for name, value := range properties {
		all[name] = value.String()
	}
	return all
}

func TestLinesKeepFieldsApartFromProperties(t *testing.T) {
	m := message.Message{Format: message.Lines}
	m.Head = message.AppendHeader(message.AppendHeader(nil, "a:b", "c\\d\ne:\r"), "correlation-id", "7:1")
	if got, want := asText(m.Properties), map[string]string{"a:b": "c\\d\ne:\r"}; !maps.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if got := m.Field(message.CorrelationIDField).String(); got != "7:1" || !m.Field(message.TypeField).IsNull() {
		t.Errorf("got correlation id %q and type %q", got, m.Field(message.TypeField))
	}
}

func TestOnlyTheBrokerImpliesProperties(t *testing.T) {
	m := message.Message{Format: message.Lines, Head: message.AppendHeader(nil, message.DeathCause, "own"), Schedule: &message.Schedule{Delay: 1}}
	if got := asText(m.Implied); len(got) > 0 || m.Property(message.DeathCause).String() != "own" {
		t.Errorf("a live message implies %q and has the cause %q", got, m.Property(message.DeathCause))
	}
	m.Death = &message.Death{Origin: "queue://a", Reason: "expired", Time: 2, Expires: 1}
	m.Schedule.Job = message.ID{Origin: 15, Number: 3}
	if got := m.Property(message.DeathCause).String(); got != "expired" {
		t.Errorf("a dead letter has the cause %q", got)
	}
	want := map[string]string{
		"original-destination": "queue://a", "originalExpiration": "1", "dlqDeliveryFailureCause": "expired", "dlqTime": "2",
		"scheduledJobId": "ID:000000000000000f:3",
	}
	if got := asText(m.Implied); !maps.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
