package dialect

import (
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/sluicemq/sluice/engine/message"
)

// Kind is a kind of destination. A Private one is temporary, and goes by a name that only its connection knows.
type Kind struct {
	Scheme  message.Scheme
	Private bool
}

// spelling is a prefix that gives a destination's kind.
type spelling struct {
	prefix string
	Kind
	escaped bool // only RabbitMQ has it, and so the name has percent escapes
}

// The first spelling of each kind is the one that STOMP clients are shown.
var spellings = [...]spelling{
	{"/queue/", Kind{message.Queue, false}, false},
	{"/topic/", Kind{message.Topic, false}, false},
	{"/remote-temp-queue/", Kind{message.TempQueue, false}, false},
	{"/remote-temp-topic/", Kind{message.TempTopic, false}, false},
	{"/temp-queue/", Kind{message.TempQueue, true}, false},
	{"/temp-topic/", Kind{message.TempTopic, true}, false},
	{"/queues/", Kind{message.Queue, false}, true},
	{"/amq/queue/", Kind{message.Queue, false}, true},
	{"/reply-queue/", Kind{message.Queue, false}, true},
}

// The topics that stand for RabbitMQ's direct and fanout exchanges are named after them. Every routing key of the
// fanout exchange is a topic under one, and a subscriber gets them all.
const (
	exchangePrefix = "/exchange/"
	fanout         = exchangePrefix + "amq.fanout"
)

// Spell writes a destination as STOMP clients are shown it.
func (d Dialect) Spell(kind Kind, name string) (prefix, rest string) {
	if kind.Scheme == message.Topic && strings.HasPrefix(name, exchangePrefix) {
		return "", strings.Replace(name, fanout+".", fanout+"/", 1)
	}
	if d == RabbitMQ && kind.Scheme != "" && !strings.HasPrefix(name, "ActiveMQ.") {
		name = escapes.Replace(name)
	}
	for i := range spellings {
		if spellings[i].Kind == kind {
			return spellings[i].prefix, name
		}
	}
	return "", name
}

var escapes = strings.NewReplacer("%", "%25", "/", "%2F")

// Split takes one destination apart. A bare name is of the fallback kind. The name mostly points into the text.
func (d Dialect) Split(text string, fallback Kind) (Kind, string, error) {
	text = strings.Trim(text, " \t")
	if address := message.Address(text); address.Scheme() != "" {
		// Qpid JMS puts queue:// before whatever it takes for a queue, be that a reply-to or an address of RabbitMQ's.
		name := address.Name()
		if !message.Address(name).IsTemporary() && !strings.HasPrefix(name, "/queues/") && !strings.HasPrefix(name, "/exchanges/") {
			return Kind{Scheme: address.Scheme()}, strings.TrimLeft(name, " "), nil
		}
		return d.Split(name, fallback)
	}
	if !strings.HasPrefix(text, "/") {
		return fallback, text, nil
	}
	for i := range spellings {
		if name, found := strings.CutPrefix(text, spellings[i].prefix); found {
			if spellings[i].escaped || d == RabbitMQ {
				name = unescape(name)
			}
			return spellings[i].Kind, strings.TrimLeft(name, " "), nil
		}
	}
	for _, prefix := range [...]string{exchangePrefix, "/exchanges/"} {
		if rest, found := strings.CutPrefix(text, prefix); found {
			return splitExchange(rest)
		}
	}
	return fallback, text, nil
}

// splitExchange reads an exchange and a routing key. Only the exchanges that RabbitMQ makes itself have a known type.
func splitExchange(text string) (Kind, string, error) {
	topic := Kind{Scheme: message.Topic}
	exchange, key, _ := strings.Cut(text, "/")
	switch exchange {
	case "":
		return Kind{Scheme: message.Queue}, unescape(key), nil
	case "amq.topic":
		return topic, unescape(key), nil
	case "amq.direct":
		return topic, exchangePrefix + exchange + "/" + unescape(key), nil
	case "amq.fanout":
		return topic, strings.TrimSuffix(fanout+"."+unescape(key), "."), nil
	}
	return topic, "", fmt.Errorf("there is no exchange %.100q, for Sluice has only amq.topic, amq.direct and amq.fanout: "+
		"use a topic, or a virtual topic in place of bindings to queues", exchange)
}

func unescape(name string) string {
	if plain, err := url.PathUnescape(name); err == nil {
		return plain
	}
	return name
}

// Names reads the destinations of one connection.
type Names struct {
	Dialect
	// Temporary returns the address behind a private name.
	Temporary func(scheme message.Scheme, name string) message.Address
}

// Targets reads where a producer sends. A bare name is of the fallback scheme.
func (n Names) Targets(text string, fallback message.Scheme) ([]message.Address, error) {
	text, _ = n.cutOptions(text)
	if address, queue, qualified := n.cutQueue(text); qualified {
		if !n.standsAlone(address, queue) {
			return nil, fmt.Errorf("cannot send to %.200q, which is one subscription of a topic: send to the topic", text)
		}
		text, fallback = queue, message.Queue
	}
	return n.members(text, fallback)
}

// members reads a composite. A bare member is of the same kind as the one before it, and an empty one is passed over.
func (n Names) members(text string, fallback message.Scheme) (addresses []message.Address, err error) {
	if err := n.checkLiteral(text); err != nil {
		return nil, err
	}
	kind, seen := Kind{Scheme: fallback}, map[message.Address]bool{}
	members := slices.DeleteFunc(strings.Split(text, ","), func(member string) bool { return strings.TrimSpace(member) == "" })
	if len(members) == 0 {
		return nil, fallback.Address("").Check()
	}
	for _, name := range members {
		kind, name, err = n.Split(name, kind)
		if err != nil {
			return nil, err
		}
		for name == ">.>" || strings.HasSuffix(name, ".>.>") { // ActiveMQ reads these as one wildcard.
			name = strings.TrimSuffix(name, ".>")
		}
		address := kind.Scheme.Address(name)
		if err := address.Check(); err != nil {
			return nil, err
		}
		if kind.Private {
			address = n.Temporary(kind.Scheme, name)
		}
		if !seen[address] {
			seen[address] = true
			addresses = append(addresses, address)
		}
	}
	return addresses, nil
}

// checkLiteral refuses a name that RabbitMQ takes literally, but that Sluice would read as a pattern or a composite.
// The broker's own names, such as those of advisory topics, are let through.
func (d Dialect) checkLiteral(text string) error {
	if d != RabbitMQ || strings.Contains(text, "ActiveMQ.") {
		return nil
	}
	kind, name, _ := d.Split(text, Kind{Scheme: message.Queue})
	if strings.Contains(name, ",") || strings.Contains("."+name+".", ".>.") || kind.Scheme == message.Queue && kind.Scheme.Address(name).IsPattern() {
		return fmt.Errorf("%.200q cannot be a name, for a comma separates names, and * and > are wildcards: rename it", name)
	}
	return nil
}

// cutOptions takes ActiveMQ's options off the end of a destination.
func (d Dialect) cutOptions(text string) (name, options string) {
	if d != ActiveMQ && !strings.Contains(text, "?"+optionPrefix) {
		return text, ""
	}
	name, options, _ = strings.Cut(text, "?")
	return name, options
}

// cutQueue takes apart Artemis's fully qualified name, address::queue.
func (d Dialect) cutQueue(text string) (address, queue string, qualified bool) {
	if d != Artemis {
		return text, "", false
	}
	return strings.Cut(text, "::")
}

// standsAlone reports whether the queue of a fully qualified name is an ordinary one here, and not a subscription.
func (d Dialect) standsAlone(address, queue string) bool {
	_, name, _ := d.Split(address, Kind{})
	_, virtual := message.Queue.Address(queue).VirtualSource()
	return name == queue || virtual
}
