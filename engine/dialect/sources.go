package dialect

import (
	"fmt"
	"math"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
)

// optionPrefix begins the options at the end of a destination, which are a JMS client's one way to ask for what JMS has
// no call for.
const optionPrefix = "consumer."

// Sources fills in what a consumer's destination says: its sources, its options, and what its wildcards imply.
func (n Names) Sources(text string, fallback message.Scheme, s *link.Subscription) (err error) {
	text, options := n.cutOptions(text)
	address, queue, qualified := n.cutQueue(text)
	switch {
	case !qualified:
	case n.standsAlone(address, queue):
		text, fallback = queue, message.Queue
	default:
		_, text, _ = n.Split(address, Kind{})
		fallback, s.Name = message.Topic, strings.Clone(queue)
		s.Durable, s.Shared, s.Global, s.Fixed = true, true, true, true
	}
	s.Sources, err = n.members(text, fallback)
	if err != nil {
		return err
	}
	if err := n.translateWildcards(s); err != nil {
		return err
	}
	return setOptions(s, options)
}

// anyWords is RabbitMQ's and Artemis's wildcard for any number of segments.
const anyWords = "#"

// translateWildcards turns # into >. Since that must come last, a selector checks whatever follows.
func (n Names) translateWildcards(s *link.Subscription) error {
	for i, source := range s.Sources {
		if source.IsTopic() && strings.HasPrefix(source.Name(), fanout) {
			s.Sources[i] = source.Scheme().Address(fanout + ".>")
			continue
		}
		segments := strings.Split(source.Name(), ".")
		at := slices.Index(segments, anyWords)
		if source.IsTopic() && strings.HasPrefix(source.Name(), exchangePrefix) && (at >= 0 || source.IsPattern()) {
			return fmt.Errorf("%.100q has a wildcard, which only amq.topic takes", source.Name())
		}
		if at < 0 || source.Scheme() != message.Topic && n.Dialect != Artemis {
			continue
		}
		s.Sources[i] = source.Scheme().Address(strings.Join(append(segments[:at:at], ">"), "."))
		if at < len(segments)-1 && len(s.Sources) > 1 {
			return fmt.Errorf("%.100q goes on after #, which a member of a composite cannot: subscribe to it alone", source.Name())
		}
		if at < len(segments)-1 {
			Restrict(s, "REGEX('"+strings.ReplaceAll(wildcardRegex(source.Scheme(), segments), "'", "''")+"', JMSDestination + '.')")
		}
		if source.IsTopic() && (segments[0] == anyWords || segments[0] == "*") { // these topics are in no topic exchange
			Restrict(s, fmt.Sprintf("JMSDestination NOT LIKE '%[1]s%[2]s%%' AND JMSDestination NOT LIKE '%[1]s%[3]s%%'",
				message.Topic, message.AdvisoryPrefix, exchangePrefix))
		}
	}
	return nil
}

// wildcardRegex matches the addresses, each with a dot added, that a pattern covers.
func wildcardRegex(scheme message.Scheme, segments []string) string {
	parts := make([]string, len(segments))
	for i, segment := range segments {
		switch segment {
		case anyWords, ">":
			parts[i] = `(.*\.)?`
		case "*":
			parts[i] = `[^.]*\.`
		default:
			parts[i] = regexp.QuoteMeta(segment + ".")
		}
	}
	return "^" + string(scheme) + strings.Join(parts, "") + "$"
}

// Restrict adds a condition to a subscription's selector.
func Restrict(s *link.Subscription, selector string) {
	switch {
	case strings.TrimSpace(selector) == "":
	case s.Selector == "":
		s.Selector = selector
	default:
		s.Selector = "(" + s.Selector + ") AND (" + selector + ")"
	}
}

func setOptions(s *link.Subscription, query string) error {
	for option := range strings.SplitSeq(query, "&") {
		name, value, _ := strings.Cut(option, "=")
		name, forConsumer := strings.CutPrefix(name, optionPrefix)
		if !forConsumer {
			continue // it is for the client's library
		}
		value, err := url.QueryUnescape(value)
		known := true
		if err == nil {
			known, err = SetOption(s, name, strings.Clone(value))
		}
		switch {
		case !known:
			return fmt.Errorf("there is no option %s%.40s: see exclusive, priority, prefetchSize, retroactive, noLocal and selector", optionPrefix, name)
		case err != nil:
			return fmt.Errorf("%s%s %w", optionPrefix, name, err)
		}
	}
	return nil
}

// SetOption obeys one of ActiveMQ's options for a consumer, which is named without its prefix. The error lacks the name.
func SetOption(s *link.Subscription, name, value string) (known bool, err error) {
	on := strings.EqualFold(strings.TrimSpace(value), "true")
	switch name {
	case "exclusive":
		s.Exclusive = on
	case "retroactive":
		s.Retroactive = on
	case "noLocal":
		s.NoLocal = on
	case "browser":
		s.Browser = on
	case "replayEnd":
		s.MarkReplayEnd = on
	case "sharedDurable":
		s.Name, s.Durable, s.Shared, s.Global = value, value != "", value != "", value != ""
	case "places":
		s.Places = on
	case "selector":
		Restrict(s, value)
	case "priority":
		s.Priority, err = number(value, math.MinInt32)
	case "prefetchSize":
		s.Prefetch, err = number(value, 0)
	case "dispatchAsync", "optimizedAcknowledge", "noRangeAcks", "maximumPendingMessageLimit":
		// These tune ActiveMQ's insides, and change nothing that a client of its stock configuration sees.
	default:
		return false, nil
	}
	return true, err
}

func number(text string, least int64) (int, error) {
	n, err := message.HeaderScalar(text).Whole(least)
	return int(min(n, math.MaxInt32)), err
}
