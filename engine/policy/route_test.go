package policy_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/policy"
)

func only(targets string) map[string]string {
	return map[string]string{"forward": targets, "forward-only": "true"}
}

// reached lists the destinations that keep a message with the header n:1.
func reached(t *testing.T, written policy.Written, from message.Address) (names []string) {
	t.Helper()
	set, err := written.Parse()
	if err == nil {
		set, err = policy.Decode(set.Encode())
	}
	if err != nil {
		t.Fatal(err)
	}
	route := set.Route(from)
	for _, i := range route.Select(&message.Message{Format: message.Lines, Head: message.AppendHeader(nil, "n", "1")}) {
		names = append(names, route.Stops[i].Address.Name())
	}
	return slices.Sorted(slices.Values(names))
}

func TestARouteReachesEachDestinationOnceAndLosesNothingInACircle(t *testing.T) {
	for name, c := range map[string]struct {
		policies policy.Written
		want     string
	}{
		"a chain":               {policy.Written{"queue://a": only("b"), "queue://b": only("c; /topic/d")}, "c d"},
		"two ways":              {policy.Written{"queue://a": only("b; c; d"), "queue://b": only("d"), "queue://c": only("d")}, "d"},
		"only the second way":   {policy.Written{"queue://a": only("b where n = 2; c"), "queue://c": only("b"), "queue://b": only("d")}, "d"},
		"to itself":             {policy.Written{"queue://a": only("a; b")}, "a b"},
		"a circle":              {policy.Written{"queue://a": only("b"), "queue://b": only("a")}, "a"},
		"a circle on the way":   {policy.Written{"queue://a": only("b where n = 2; c"), "queue://b": only("c"), "queue://c": only("b")}, "b"},
		"its own pattern":       {policy.Written{"queue://>": only("copy.{name}")}, "copy.a"},
		"an exception":          {policy.Written{"queue://>": only("b"), "queue://a": {"forward": "none"}}, "a"},
		"a mirror of a copy":    {policy.Written{"queue://a": only("b"), "queue://b": {"mirror": "true"}}, "VirtualTopic.Mirror.b b"},
		"as people write lists": {policy.Written{"queue://a": only(" b\n  WHERE(n = 1) ;\r\n c where \"x;\" = 'it''s;' ; d;")}, "b d"},
	} {
		if got := strings.Join(reached(t, c.policies, "queue://a"), " "); got != c.want {
			t.Errorf("%s: the message reaches %.80s, want %.80s", name, got, c.want)
		}
	}
}

func TestASenderCannotReachTheBrokersOwnTopicsByItsName(t *testing.T) {
	const name = "ActiveMQ.Advisory.Connection"
	set, _ := policy.Written{"queue://>": only("topic://{name}")}.Parse()
	route := set.Route(message.Queue.Address(name))
	if kept := route.Select(&message.Message{}); len(route.Stops) != 1 || len(kept) != 1 {
		t.Errorf("the route is %v, and the message stays at %v", route.Stops, kept)
	}
}

func TestARouteIsBoundedHoweverPoliciesFeedEachOther(t *testing.T) {
	written := policy.Written{}
	for i := range 12 {
		var targets []string
		for j := range 12 {
			targets = append(targets, fmt.Sprintf("q%d.{name}", j))
		}
		written[message.Address(fmt.Sprintf("queue://q%d.>", i))] = only(strings.Join(targets, ";"))
	}
	if n := len(reached(t, written, "queue://q0")); n == 0 || n > 2000 {
		t.Errorf("the message reaches %d destinations", n)
	}
}

func TestBadForwardingAndDeclaringAreRefused(t *testing.T) {
	for _, c := range [][4]string{
		{"queue://a", "forward", " ; ", "names no destination"},
		{"queue://a", "forward", "b, c", "a semicolon separates"},
		{"queue://a", "forward", "queue://b queue://c", "not one destination"},
		{"queue://a", "forward", "b if n = 1", "not one destination"},
		{"queue://a", "forward", "b.*", "one ordinary queue or topic"},
		{"queue://a", "forward", "temp-queue://b", "one ordinary queue or topic"},
		{"queue://a", "forward", "topic://ActiveMQ.Advisory.Queue", "one ordinary queue or topic"},
		{"queue://a", "forward", "b.{queue}", "unknown placeholder"},
		{"queue://a", "forward", "b where", "lacks a selector"},
		{"queue://a", "forward", "b where n = 'open; c", "for queue://b"},
		{"topic://ActiveMQ.Advisory.>", "forward", "b", "cannot be forwarded"},
		{"queue://a.>", "declare", "true", "one ordinary queue or topic"},
	} {
		_, err := policy.Written{message.Address(c[0]): {c[1]: c[2]}}.Parse()
		if err == nil || !strings.Contains(err.Error(), c[3]) {
			t.Errorf("%s: %s gives %v, want %q", c[1], c[2], err, c[3])
		}
	}
}
