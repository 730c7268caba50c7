package activemqxml

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/sluicemq/sluice/engine/message"
)

var everything = []message.Address{message.Queue.Address(">"), message.Topic.Address(">")}

func (im *importer) importPolicies(broker *element) {
	im.entries = map[message.Address]*entry{}
	purges := im.number(broker, "schedulePeriodForDestinationPurge", 0) > 0
	im.importMap(broker.first("policyMap"), "policyEntry", func(e *element, scheme message.Scheme) settings {
		return im.policySettings(e, scheme, purges)
	})
	im.importMap(broker.first("redeliveryPlugin"), "redeliveryPolicy", im.redeliverySettings)
	for _, usage := range broker.children {
		if usage.name == "systemUsage" && len(usage.children) > 0 && im.flag(usage.children[0], "sendFailIfNoSpace", false) {
			usage.first("systemUsage")
			usage.read = true
			im.add(usage, everything[0], settings{"overflow": "reject"})
		}
	}
	for _, e := range broker.first("destinations").find("queue", "topic") {
		for _, name := range im.list(e, "physicalName") {
			im.add(e, schemeOf(e).Address(name), settings{"declare": "true"})
		}
	}
	im.importMirrors(broker)
	im.importVirtualDestinations(broker)
}

// importMap reads a map's entries. Its default entry is the one that names no destination.
func (im *importer) importMap(container *element, name string, read func(*element, message.Scheme) settings) {
	var entries, fallbacks []*entry
	for _, e := range container.find(name) {
		if e.peek("tempQueue") != nil || e.peek("tempTopic") != nil {
			e.read = false
			continue
		}
		if e.peek("queue") == nil && e.peek("topic") == nil {
			for _, pattern := range everything {
				fallbacks = append(fallbacks, &entry{pattern, e, read(e, pattern.Scheme())})
			}
		}
		for _, pattern := range im.patterns(e) {
			entries = append(entries, &entry{pattern, e, read(e, pattern.Scheme())})
		}
	}
	im.addExclusive(append(fallbacks, entries...))
}

func (im *importer) policySettings(e *element, scheme message.Scheme, purges bool) settings {
	s := settings{}
	for attribute, key := range map[string]string{
		"advisoryForDelivery": "advise-delivered", "advisoryForConsumed": "advise-consumed", "sendAdvisoryIfNoConsumers": "advise-no-consumer",
	} {
		if im.flag(e, attribute, false) {
			s[key] = "true"
		}
	}
	idle := im.number(e, "inactiveTimeoutBeforeGC", im.number(e, "inactiveTimoutBeforeGC", 60_000)) // ActiveMQ takes both spellings.
	if im.flag(e, "gcInactiveDestinations", false) && purges {
		s["remove-idle-after"] = milliseconds(max(idle, 1))
	}
	// Only with this cursor does the memory limit bound the backlog.
	if scheme == message.Queue && e.peek("memoryLimit") != nil && e.first("vmQueueCursor") != nil && im.flag(e, "producerFlowControl", true) {
		s["max-bytes"] = size(im.text(e, "memoryLimit", ""))
	}
	if name := im.deadLetterQueue(e, scheme); name != "" {
		s["dead-letter-queue"] = name
	}
	if scheme == message.Topic {
		im.addTopicSettings(e, s)
	}
	return s
}

func (im *importer) deadLetterQueue(e *element, scheme message.Scheme) string {
	if shared := e.first("sharedDeadLetterStrategy"); shared != nil {
		return im.text(shared.first("queue"), "physicalName", "")
	}
	individual := e.first("individualDeadLetterStrategy")
	if individual == nil {
		return ""
	}
	kind, title := "queue", "Queue"
	if scheme == message.Topic {
		kind, title = "topic", "Topic"
	}
	if !im.flag(individual, "useQueueFor"+title+"Messages", true) {
		im.note(individual, "dead letters go to a queue of that name, and never to a topic")
	}
	return im.text(individual, kind+"Prefix", "ActiveMQ.DLQ."+title+".") + "{name}" + im.text(individual, kind+"Suffix", "")
}

func (im *importer) addTopicSettings(e *element, s settings) {
	for _, limit := range e.find("constantPendingMessageLimitStrategy", "prefetchRatePendingMessageLimitStrategy") {
		if im.number(limit, "limit", 0) > 0 || strings.HasPrefix(limit.name, "prefetch") {
			s["slow-subscriber"] = "drop-oldest"
			im.note(limit, "the oldest are dropped beyond max-pending, which counts bytes and not messages")
		}
	}
	if e.first("lastImageSubscriptionRecoveryPolicy") != nil {
		s["retain"] = "1"
	}
	if fixed := e.first("fixedCountSubscriptionRecoveryPolicy"); fixed != nil {
		s["retain"] = fmt.Sprint(im.number(fixed, "maximumSize", 100))
	}
}

// redeliverySettings always gives the same keys, so no entry has to undo another's.
func (im *importer) redeliverySettings(e *element, _ message.Scheme) settings {
	retries := im.number(e, "maximumRedeliveries", 6)
	if retries < 0 {
		retries = math.MaxInt32
	}
	first := im.number(e, "initialRedeliveryDelay", 1000)
	longest := im.number(e, "redeliveryDelay", 1000)
	if im.flag(e, "useExponentialBackOff", false) {
		longest = im.number(e, "maximumRedeliveryDelay", -1)
		if longest < 0 {
			longest = time.Hour.Milliseconds()
		}
	}
	const defaultFailures = 20
	return settings{
		"nack-retries": strconv.FormatInt(retries, 10), "max-failures": strconv.FormatInt(min(retries+defaultFailures, math.MaxInt32), 10),
		"backoff": milliseconds(min(first, longest)), "max-backoff": milliseconds(longest),
	}
}

func milliseconds(n int64) string { return (time.Duration(n) * time.Millisecond).String() }

// schemeOf is the kind of destination that an element such as <topic> or <compositeQueue> stands for.
func schemeOf(e *element) message.Scheme {
	if strings.HasSuffix(strings.ToLower(e.name), "topic") {
		return message.Topic
	}
	return message.Queue
}
