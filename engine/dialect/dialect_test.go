package dialect_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/engine/dialect"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/selector"
)

func names(d dialect.Dialect) dialect.Names {
	return dialect.Names{Dialect: d, Temporary: func(scheme message.Scheme, name string) message.Address { return scheme.Address("ID:" + name) }}
}

func TestTargets(t *testing.T) {
	for d, cases := range map[dialect.Dialect]map[string]string{
		dialect.ActiveMQ: {
			"a": "[queue://a]", " /queue/ a ": "[queue://a]", "/queue/a?x=1": "[queue://a]", "/queue/a,": "[queue://a]",
			"/topic/a, b,queue://c,topic://a": "[topic://a topic://b queue://c]", "/temp-queue/r": "[temp-queue://ID:r]",
			"queue://temp-queue://ID:r": "[temp-queue://ID:r]", "queue:///queue/a": "[queue:///queue/a]", "My::Job": "[queue://My::Job]",
			"/queue/a%2Fb": "[queue://a%2Fb]", "/queues/a%2Fb": "[queue://a/b]", "/amq/queue/a": "[queue://a]", "/exchange//a": "[queue://a]",
			"/exchange/amq.topic/k": "[topic://k]", "/exchanges/amq.topic/k": "[topic://k]",
			"/exchanges/amq.direct/k": "[topic:///exchange/amq.direct/k]", "/exchange/amq.fanout/k": "[topic:///exchange/amq.fanout.k]",
			"queue:///queues/a": "[queue://a]", "queue:///exchanges/amq.topic/k": "[topic://k]",
			"/exchange/orders/k": `no exchange "orders"`, ",": "no name",
		},
		dialect.RabbitMQ: {"/queue/a%2Fb?c": "[queue://a/b?c]", "/queue/a,b": "comma", "/queue/a.*": "wildcards", "/topic/a.>": "wildcards"},
		dialect.Artemis:  {"a::a": "[queue://a]", "news::mine": "send to the topic", "VirtualTopic.T::Consumer.A.VirtualTopic.T": "[queue://Consumer.A."},
	} {
		for text, want := range cases {
			if got := fmt.Sprint(names(d).Targets(text, message.Queue)); !strings.Contains(got, want) {
				t.Errorf("%q in dialect %d is %s, want %s", text, d, got, want)
			}
		}
	}
}

func TestOptionsAndQualifiedNamesReachTheSubscription(t *testing.T) {
	for text, want := range map[string]string{
		"q?consumer.exclusive=true&consumer.priority=5&jms.own=1&consumer.selector=a%3D1": `"selector":"a=1","exclusive":true,"priority":5`,
		"news::mine": `["topic://news"],"name":"mine","durable":true,"shared":true,"global":true,"fixed":true`,
		"jobs.#":     `["queue://jobs.\u003e"]`,
	} {
		var s link.Subscription
		err := names(dialect.Artemis).Sources(text, message.Queue, &s)
		if got := string(link.Encode(s)); err != nil || !strings.Contains(got, want) {
			t.Errorf("%s gives %s (%v), want %s", text, got, err, want)
		}
	}
}

func TestAHashMatchesAnyNumberOfSegments(t *testing.T) {
	topics := strings.Fields("a a.z a.b.z a.b.c.z a.b az z a.bz ActiveMQ.Advisory.z /exchange/amq.direct/a.z")
	for pattern, want := range map[string]string{
		"a.#": "a a.z a.b.z a.b.c.z a.b a.bz", "a.#.z": "a.z a.b.z a.b.c.z", "#.z": "a.z a.b.z a.b.c.z z",
		"a.#.*.z": "a.b.z a.b.c.z", "#": "a a.z a.b.z a.b.c.z a.b az z a.bz",
	} {
		var s link.Subscription
		if err := names(dialect.ActiveMQ).Sources("/topic/"+pattern, message.Queue, &s); err != nil {
			t.Fatal(err)
		}
		compiled, err := selector.Compile(s.Selector)
		var got []string
		for _, topic := range topics {
			if m := (message.Message{To: message.Topic.Address(topic)}); s.Sources[0].Matches(m.To) && compiled.Matches(&m) {
				got = append(got, topic)
			}
		}
		if err != nil || strings.Join(got, " ") != want {
			t.Errorf("%s matches %q (%v), want %q", pattern, got, err, want)
		}
	}
}

func TestADestinationIsShownAsItsSenderWroteIt(t *testing.T) {
	for _, text := range []string{"/queue/a%2Fb", "/topic/a.b", "/exchange/amq.direct/k", "/exchange/amq.fanout", "/exchange/amq.fanout/k.l"} {
		kind, name, err := dialect.RabbitMQ.Split(text, dialect.Kind{})
		if prefix, rest := dialect.RabbitMQ.Spell(kind, name); err != nil || prefix+rest != text {
			t.Errorf("%s is shown as %s%s (%v)", text, prefix, rest, err)
		}
	}
}
