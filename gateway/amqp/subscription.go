package amqp

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sluicemq/sluice/engine/dialect"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/message/amqptype"
)

// unsettledState is the strongest durability of a terminus.
const unsettledState = 2

// readSource reads the subscription that a source asks for. It removes from the source whatever is not put into force,
// since our attach repeats it.
func (c *connection) readSource(linkName string, source *terminus, s *link.Subscription) error {
	if err := c.names().Sources(source.address, source.scheme(), s); err != nil {
		return err
	}
	topic := slices.ContainsFunc(s.Sources, message.Address.IsTopic)
	s.Browser = s.Browser || source.copies && !topic
	source.copies = topic || s.Browser
	if topic && s.Name == "" {
		nameSubscription(linkName, source, s)
	}
	return readFilters(source, s)
}

func nameSubscription(linkName string, source *terminus, s *link.Subscription) {
	s.Durable, s.Shared = source.durable > 0 && !source.dynamic, source.has(sharedCapability)
	if s.Shared {
		s.Name, _, _ = strings.Cut(linkName, "|")
		s.Global = source.has(globalCapability)
	} else if s.Durable {
		s.Name = linkName
	}
}

// readFilters drops the filters that it does not know, which is how the specification has a broker say so.
func readFilters(source *terminus, s *link.Subscription) error {
	source.filters = slices.DeleteFunc(source.filters, func(f filter) bool {
		return f.kind != amqptype.SelectorFilter && f.kind != amqptype.NoLocalFilter
	})
	for _, f := range source.filters {
		switch text, isText := f.content.Text(); {
		case f.kind == amqptype.NoLocalFilter:
			s.NoLocal = true
		case !isText:
			return fmt.Errorf("a selector filter holds a %v, not a string", f.content.Code)
		default:
			dialect.Restrict(s, text)
		}
	}
	return nil
}

// wantedSubscription names the durable subscription that a link without a source looks up.
func wantedSubscription(a *attach) link.Subscription {
	name, suffix, _ := strings.Cut(a.name, "|")
	global := slices.Contains(a.desired, globalCapability) || strings.HasPrefix(suffix, globalCapability)
	if !global && !slices.Contains(a.desired, sharedCapability) {
		name = a.name
	}
	return link.Subscription{Name: name, Global: global, Durable: true}
}

// sourceOf describes a durable subscription as a JMS client would have asked for it.
func sourceOf(s link.Subscription) *terminus {
	source := &terminus{kind: amqptype.Source, durable: unsettledState, expiry: "never", copies: true,
		capabilities: []string{topicCapability}}
	members := make([]string, len(s.Sources))
	for i, member := range s.Sources {
		members[i] = string(member)
	}
	source.address = strings.Join(members, ",")
	if s.Shared {
		source.capabilities = append(source.capabilities, sharedCapability)
	}
	if s.Global {
		source.capabilities = append(source.capabilities, globalCapability)
	}
	var w amqptype.Writer
	if s.Selector != "" {
		source.filters = append(source.filters, newFilter(w.Symbol("jms-selector"), w.Describe(amqptype.SelectorFilter).String(s.Selector)))
	}
	if s.NoLocal {
		source.filters = append(source.filters, newFilter(w.Symbol("no-local"), w.Composite(0, amqptype.NoLocalFilter)))
	}
	return source
}
