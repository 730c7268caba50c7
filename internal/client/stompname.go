package client

import (
	"strings"

	"github.com/sluicemq/sluice/engine/dialect"
	"github.com/sluicemq/sluice/engine/message"
)

// name spells a destination as the broker needs it over STOMP. Artemis has no prefixes, and is told the kind apart.
func (s *stomp) name(destination string) string {
	if address := message.Address(destination); s.product == RabbitMQ && address.Scheme() != "" {
		prefix, name := dialect.RabbitMQ.Spell(dialect.Kind{Scheme: address.Scheme()}, address.Name())
		return prefix + name
	} else if s.product == Artemis {
		return respell(destination, "/queue/", "", "/topic/", "", "queue://", "", "topic://", "", privatePrefix, s.unique+".")
	}
	return respell(destination, "/", "/", "topic://", "/topic/", "queue://", "/queue/", "", "/queue/")
}

// routingType is empty but for Artemis. A topic serves as its temporary queue, since that leaves nothing behind.
func (s *stomp) routingType(destination string) string {
	switch {
	case s.product != Artemis:
		return ""
	case strings.HasPrefix(respell(destination, "/topic/", "topic://", privatePrefix, "topic://"), "topic://"):
		return "MULTICAST"
	}
	return "ANYCAST"
}

// sourceName keeps RabbitMQ from declaring a queue that is to be read as it is, with whatever arguments it has.
func (s *stomp) sourceName(to *Subscription) string {
	if to.Whole && s.product == RabbitMQ {
		return respell(s.name(to.From), "/queue/", "/amq/queue/")
	}
	return s.name(to.From)
}
