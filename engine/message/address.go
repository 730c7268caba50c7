package message

import (
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Address names a destination, or several by wildcards, as a scheme followed by a name: "queue://orders".
type Address string

// Scheme is the kind of a destination.
type Scheme string

// The kinds of destination.
const (
	Queue     Scheme = "queue://"
	Topic     Scheme = "topic://"
	TempQueue Scheme = "temp-queue://"
	TempTopic Scheme = "temp-topic://"
)

// Names that mean something to the broker.
const (
	AdvisoryPrefix     = "ActiveMQ.Advisory."
	StatisticsPrefix   = "ActiveMQ.Statistics."
	VirtualTopicPrefix = "VirtualTopic."
	// SchedulerTopic takes requests to list and cancel scheduled messages.
	SchedulerTopic Address = "topic://ActiveMQ.Scheduler.Management"
)

// MaxNameLen is the longest destination name, in bytes.
const MaxNameLen = 2048

// Address joins the scheme and a name.
func (s Scheme) Address(name string) Address { return Address(string(s) + name) }

// Scheme is the address's kind, or "" if it has none.
func (a Address) Scheme() Scheme {
	for _, s := range [...]Scheme{Queue, Topic, TempQueue, TempTopic} {
		if strings.HasPrefix(string(a), string(s)) {
			return s
		}
	}
	return ""
}

// Name is the address without its scheme.
func (a Address) Name() string { return string(a[len(a.Scheme()):]) }

// IsTopic reports whether every subscriber gets its own copy.
func (a Address) IsTopic() bool { s := a.Scheme(); return s == Topic || s == TempTopic }

// IsTemporary reports whether the destination ends with the connection that made it.
func (a Address) IsTemporary() bool { s := a.Scheme(); return s == TempQueue || s == TempTopic }

// IsAdvisory reports whether the address lies within the advisory topics.
func (a Address) IsAdvisory() bool { return strings.HasPrefix(string(a), string(Topic)+AdvisoryPrefix) }

// IsStatistics reports whether a message sent here asks for statistics.
func (a Address) IsStatistics() bool { return strings.HasPrefix(a.Name(), StatisticsPrefix) }

// VirtualSource finds the topic that feeds a queue named Consumer.<group>.VirtualTopic.<name>.
func (a Address) VirtualSource() (topic Address, ok bool) {
	rest, isConsumer := strings.CutPrefix(string(a), string(Queue)+"Consumer.")
	_, name, _ := strings.Cut(rest, ".")
	return Topic.Address(name), isConsumer && strings.HasPrefix(name, VirtualTopicPrefix)
}

// IsPattern reports whether the address holds a wildcard.
func (a Address) IsPattern() bool {
	if a.IsTemporary() {
		return false
	}
	for segment := range strings.SplitSeq(a.Name(), ".") {
		if segment == anyOne || segment == anyRest {
			return true
		}
	}
	return false
}

// IsWildcard reports whether a source stands for many destinations. Consumer.A.VirtualTopic.> does not: as in
// ActiveMQ, it is one queue that many topics feed.
func (a Address) IsWildcard() bool {
	if topic, ok := a.VirtualSource(); ok {
		a = a[:len(a)-len(topic.Name())]
	}
	return a.IsPattern()
}

// CanBeDeclared reports whether the address names one lasting destination, and none of the broker's own.
func (a Address) CanBeDeclared() bool {
	return !a.IsWildcard() && !a.IsTemporary() && !a.IsAdvisory() && !a.IsStatistics() && a != SchedulerTopic
}

// Clone returns a copy that does not keep the message it was decoded from alive.
func (a Address) Clone() Address { return Address(strings.Clone(string(a))) }

// Check reports why a is not one destination or pattern.
func (a Address) Check() error {
	name := a.Name()
	switch {
	case a.Scheme() == "":
		return fmt.Errorf("%.100q is neither a queue nor a topic", string(a))
	case name == "":
		return errors.New("the destination has no name")
	case len(name) > MaxNameLen:
		return fmt.Errorf("destination name %.40q... is %d bytes long: the limit is %d", name, len(name), MaxNameLen)
	case !utf8.ValidString(name):
		return fmt.Errorf("destination name %q is not UTF-8", name)
	case strings.ContainsFunc(name, unicode.IsControl):
		return fmt.Errorf("destination name %q holds a control character", name)
	case strings.Contains(name, ","):
		return fmt.Errorf("destination name %q holds a comma, which separates the members of a composite", name)
	case strings.Contains("."+name, "."+anyRest+"."):
		return fmt.Errorf("destination name %q goes on after the wildcard >, which must come last", name)
	}
	return nil
}

// Composite writes several addresses as one text, for showing to consumers. It is empty for a single address, and for
// a list that is too long to store with each copy of a message.
func Composite(members []Address) Address {
	if len(members) < 2 {
		return ""
	}
	joined := members[0]
	for _, member := range members[1:] {
		joined += "," + member
		if len(joined) > MaxNameLen {
			return ""
		}
	}
	return joined
}
