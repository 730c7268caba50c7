package stats

import (
	"strconv"
	"strings"

	"github.com/sluicemq/sluice/advisory"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
)

// Subject is what a request is about.
type Subject uint8

// The subjects. An Alert is not a request, but a collector's way to have an alert published.
const (
	Broker Subject = iota + 1
	Nodes
	Subscriptions
	Destinations
	Alert
	Audit
)

// SubjectOf reads the address that a request was sent to, and returns zero if that names no subject. For
// Destinations it also returns their name or pattern. Like ActiveMQ, it ignores whatever follows the name of a request
// for the broker or its subscriptions.
func SubjectOf(asked message.Address) (Subject, message.Address) {
	name := asked.Name()
	switch pattern, ofDestinations := advisory.StatisticsSubject(name); {
	case strings.HasPrefix(name, advisory.StatisticsBroker):
		return Broker, ""
	case strings.HasPrefix(name, advisory.StatisticsSubscription):
		return Subscriptions, ""
	case name == advisory.StatisticsNode:
		return Nodes, ""
	case name == advisory.StatisticsAlert:
		return Alert, ""
	case name == advisory.StatisticsAudit:
		return Audit, ""
	case ofDestinations:
		return Destinations, asked.Scheme().Address(pattern)
	}
	return 0, ""
}

// CheckTargets refuses a producer of requests unless it has one target, and that names a subject.
func CheckTargets(targets []message.Address) *link.Error {
	if subject, _ := SubjectOf(targets[0]); len(targets) == 1 && subject != 0 {
		return nil
	}
	return link.Errorf(link.Invalid, "statistics are asked of one of %s, %s, %s and %s<name>",
		advisory.StatisticsBroker, advisory.StatisticsNode, advisory.StatisticsSubscription, advisory.StatisticsDestination)
}

// Request is what a client asks, and where the replies go.
type Request struct {
	Subject Subject
	Pattern message.Address
	ReplyTo message.Address
	Head    []byte // the headers of each reply
	// EndMark asks for an empty reply after the others.
	EndMark bool
	// Reset asks that the broker's totals start again from zero.
	Reset bool
	// ChangesOnly asks for just the destinations that have changed since the request whose id is ChangedSince.
	ChangesOnly  bool
	ChangedSince uint64

	firstTimestamp bool
}

// ReadRequest reads a message that was sent to an address for statistics. The result does not refer to the message.
func ReadRequest(asked message.Address, m *message.Message) (Request, *link.Error) {
	has := func(name string) bool { return !m.Property(name).IsNull() }
	r := Request{ReplyTo: m.ReplyTo.Clone(), EndMark: has(advisory.RequestEndWithNull), ChangesOnly: has(advisory.RequestChangedSince),
		Reset: m.Property(advisory.RequestReset).String() == "true", firstTimestamp: has(advisory.RequestFirstTimestamp)}
	r.Subject, r.Pattern = SubjectOf(asked)
	if r.ReplyTo == "" || r.ReplyTo.IsStatistics() {
		return r, link.Errorf(link.Invalid, "a request to %s needs a reply-to", asked.Name())
	}
	if id := m.Field(message.CorrelationIDField); !id.IsNull() {
		r.Head = message.AppendHeader(nil, message.CorrelationIDField.Header(), id.String())
	}
	if !r.ChangesOnly {
		return r, nil
	}
	text := m.Property(advisory.RequestChangedSince).String()
	since, err := strconv.ParseUint(text, 10, 64)
	if err != nil || r.Subject != Destinations && r.Subject != Audit {
		return r, link.Errorf(link.Invalid, "%s %.40q must be 0 or the %s of an earlier reply, in a request to %s<name>",
			advisory.RequestChangedSince, text, advisory.KeyRevision, advisory.StatisticsDestination)
	}
	r.ChangedSince = since
	return r, nil
}
