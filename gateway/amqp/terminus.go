package amqp

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/message/amqptype"
)

// The capabilities of a terminus.
const (
	queueCapability     = "queue"
	topicCapability     = "topic"
	tempQueueCapability = "temporary-queue"
	tempTopicCapability = "temporary-topic"
	sharedCapability    = "shared"
	globalCapability    = "global"
)

var knownCapabilities = []string{
	queueCapability, topicCapability, tempQueueCapability, tempTopicCapability, sharedCapability, globalCapability,
}

// terminus is a source, a target or a coordinator.
type terminus struct {
	kind         amqptype.Descriptor // None if there is no terminus
	encoded      []byte              // as the client wrote it
	address      string
	durable      uint32
	expiry       string
	dynamic      bool
	capabilities []string

	// Only a source has the rest.
	copies         bool // distribution-mode is copy
	filters        []filter
	defaultOutcome link.Outcome
	outcomes       []string
}

// filter is one entry of a source's filter set.
type filter struct {
	kind       amqptype.Descriptor
	key, value []byte // encoded
	content    amqptype.Value
}

func newFilter(key, value []byte) filter {
	r := amqptype.NewReader(value)
	kind, content := r.Described()
	return filter{kind, key, value, content}
}

func (t *terminus) read(encoded []byte) error {
	outer := amqptype.NewReader(encoded)
	kind, r := outer.Composite()
	t.kind, t.encoded = kind, encoded
	if kind != amqptype.Source && kind != amqptype.Target {
		return outer.Err()
	}
	t.address, t.durable, t.expiry = r.Text(), r.UintOr(0), r.Text()
	skip(&r, 1) // timeout
	t.dynamic = r.Bool()
	skip(&r, 1) // the dynamic node's properties
	if kind == amqptype.Source {
		t.copies = r.Text() == "copy"
		for entries := r.Map().Items(); entries.More(); {
			t.filters = append(t.filters, newFilter(entries.Raw(), entries.Raw()))
		}
		var fallback state
		fallback.read(&r)
		t.defaultOutcome, t.outcomes = fallback.outcome, r.Symbols()
	}
	t.capabilities = r.Symbols()
	if r.Err() != nil {
		return fmt.Errorf("in %v: %w", kind, r.Err())
	}
	return nil
}

// append describes a terminus of ours. It claims no capability that we do not know.
func (t *terminus) append(w amqptype.Writer) amqptype.Writer {
	start := len(w)
	w = w.StringOrNull(t.address).Uint(t.durable).Symbol(cmp.Or(t.expiry, "session-end")).Null().Bool(t.dynamic)
	if properties := len(w); t.dynamic {
		w = w.Symbol("lifetime-policy")
		w = w.Composite(len(w), amqptype.DeleteOnClose).Map(properties)
	} else {
		w = w.Null()
	}
	if t.kind == amqptype.Source {
		w = appendOutcome(t.appendFilters(w.Symbol(t.distributionMode())), t.defaultOutcome).Symbols(outcomeNames...)
	}
	return w.Symbols(among(t.capabilities, knownCapabilities)...).Composite(start, t.kind)
}

func (t *terminus) distributionMode() string {
	if t.copies {
		return "copy"
	}
	return "move"
}

func (t *terminus) appendFilters(w amqptype.Writer) amqptype.Writer {
	if len(t.filters) == 0 {
		return w.Null()
	}
	start := len(w)
	for _, f := range t.filters {
		w = w.Raw(f.key).Raw(f.value)
	}
	return w.Map(start)
}

func (t *terminus) has(capability string) bool { return slices.Contains(t.capabilities, capability) }

// scheme is the kind of destination that an address without a prefix names.
func (t *terminus) scheme() message.Scheme {
	switch {
	case t.has(tempTopicCapability), t.dynamic && t.has(topicCapability):
		return message.TempTopic
	case t.has(tempQueueCapability), t.dynamic:
		return message.TempQueue
	case t.has(topicCapability):
		return message.Topic
	}
	return message.Queue
}

// among returns those of known that are wanted.
func among(wanted, known []string) []string {
	return slices.DeleteFunc(slices.Clone(known), func(name string) bool { return !slices.Contains(wanted, name) })
}
