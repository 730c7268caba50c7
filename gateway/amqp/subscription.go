package amqp

import (
	"slices"
	"strings"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/message/amqptype"
)

// unsettledState is the strongest durability of a terminus.
const unsettledState = 2

// subscriptionOf says what a source asks for. It leaves in the source only what is in force.
func subscriptionOf(linkName string, source *terminus, destinations []message.Address) (link.Subscription, *fault) {
	topic := slices.ContainsFunc(destinations, message.Address.IsTopic)
	s := link.Subscription{
		Sources:       destinations,
		Browser:       source.copies && !topic,
		Durable:       topic && source.durable > 0 && !source.dynamic,
		Shared:        topic && source.has(sharedCapability),
		Exclusive:     hasOption(source.address, "consumer.exclusive"),
		Retroactive:   hasOption(source.address, "consumer.retroactive"),
		MarkReplayEnd: hasOption(source.address, "consumer.replayEnd"),
	}
	if s.Shared {
		s.Name, _, _ = strings.Cut(linkName, "|")
		s.Global = source.has(globalCapability)
	} else if s.Durable {
		s.Name = linkName
	}
	source.copies = topic || s.Browser
	source.filters = slices.DeleteFunc(source.filters, func(f filter) bool {
		return f.kind != amqptype.SelectorFilter && (f.kind != amqptype.NoLocalFilter || !topic)
	})
	var selectors []string
	for _, f := range source.filters {
		switch text, isText := f.content.Text(); {
		case f.kind == amqptype.NoLocalFilter:
			s.NoLocal = true
		case !isText:
			return s, faultf(invalidField, "a selector filter holds a %v, not a string", f.content.Code)
		case strings.TrimSpace(text) != "":
			selectors = append(selectors, text)
		}
	}
	if s.Selector = strings.Join(selectors, ") AND ("); len(selectors) > 1 {
		s.Selector = "(" + s.Selector + ")"
	}
	return s, nil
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
