package activemqweb

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/sluicemq/sluice/engine/admin"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
)

const domain = "org.apache.activemq"

// ActiveMQ respells the characters that the name of an MBean cannot hold.
var inBeanName = strings.NewReplacer(":", "_", ",", "_", "'", "_", `"`, "_", "=", "&amp;", "?", "&qe;", "*", "&ast;").Replace

// objectName is JMX's name of an MBean, or a pattern of such names.
type objectName struct {
	text       string
	domain     *regexp.Regexp
	properties map[string]string
	more       bool // It ends in ",*", and so matches beans that have further properties.
}

func parseName(text string) (objectName, error) {
	within, list, _ := strings.Cut(text, ":")
	name := objectName{text: text, domain: glob(within), properties: map[string]string{}}
	for property := range strings.SplitSeq(list, ",") {
		switch key, value, isPair := strings.Cut(property, "="); {
		case isPair:
			name.properties[key] = value
		case property == "*":
			name.more = true
		default:
			return name, invalid("%.300q is no name like %s:type=Broker,brokerName=localhost", text, domain)
		}
	}
	return name, nil
}

func glob(pattern string) *regexp.Regexp {
	quoted := regexp.QuoteMeta(strings.ToValidUTF8(pattern, "?"))
	return regexp.MustCompile(`(?s)^` + strings.NewReplacer(`\*`, ".*", `\?`, ".").Replace(quoted) + `$`)
}

func isPattern(text string) bool { return strings.ContainsAny(text, "*?") }

func (n objectName) isPattern() bool { return isPattern(n.text) }

// admits reports whether the name could match a bean that has just these keys.
func (n objectName) admits(keys ...string) bool {
	given := slices.Collect(maps.Keys(n.properties))
	foreign := slices.ContainsFunc(given, func(key string) bool { return !slices.Contains(keys, key) })
	return n.domain.MatchString(domain) && !foreign && (n.more || len(given) == len(keys)) && n.pattern("type").MatchString("Broker")
}

// pattern matches the values that the name allows for a key.
func (n objectName) pattern(key string) *regexp.Regexp {
	if value, given := n.properties[key]; given {
		return glob(value)
	}
	return glob("*")
}

type attributes map[string]any

// beans shows the broker as MBeans for one HTTP request, in which it reads each list at most once.
type beans struct {
	one      func(message.Address) (admin.Destination, error)
	overview func() (admin.Overview, error)
	lists    map[message.Scheme]func() ([]admin.Destination, error)
}

func newBeans(ctx context.Context, b admin.Broker) *beans {
	return &beans{
		one:      func(address message.Address) (admin.Destination, error) { return b.Destination(ctx, address) },
		overview: sync.OnceValues(func() (admin.Overview, error) { return b.Overview(ctx) }),
		lists: map[message.Scheme]func() ([]admin.Destination, error){
			message.Queue: sync.OnceValues(func() ([]admin.Destination, error) { return destinations(ctx, b, false) }),
			message.Topic: sync.OnceValues(func() ([]admin.Destination, error) { return destinations(ctx, b, true) }),
		},
	}
}

// find returns the beans that match, by their canonical names. The broker answers to any name.
func (b *beans) find(name objectName) (map[string]attributes, error) {
	broker, named := name.properties["brokerName"]
	if !named || isPattern(broker) {
		overview, err := b.overview()
		if err != nil {
			return nil, err
		}
		broker = inBeanName(overview.Broker)
	}
	found, prefix := map[string]attributes{}, domain+":brokerName="+broker
	if name.admits("type", "brokerName") {
		overview, err := b.overview()
		if err := errors.Join(err, checkAnswered(overview.Missing)); err != nil {
			return nil, err
		}
		found[prefix+",type=Broker"] = ofBroker(broker, overview)
	}
	for kind, scheme := range map[string]message.Scheme{"Queue": message.Queue, "Topic": message.Topic} {
		if !name.admits("type", "brokerName", "destinationType", "destinationName") || !name.pattern("destinationType").MatchString(kind) {
			continue
		}
		candidates, err := b.candidates(scheme, name.properties["destinationName"])
		if err != nil {
			return nil, err
		}
		wanted := name.pattern("destinationName")
		for _, d := range candidates {
			if spelled := inBeanName(d.Address.Name()); wanted.MatchString(spelled) {
				found[prefix+",destinationName="+spelled+",destinationType="+kind+",type=Broker"] = ofDestination(d)
			}
		}
	}
	return found, nil
}

// candidates lists all destinations only if the name is a pattern, or may have been respelled.
func (b *beans) candidates(scheme message.Scheme, name string) ([]admin.Destination, error) {
	if name == "" || isPattern(name) {
		return b.lists[scheme]()
	}
	d, err := b.one(scheme.Address(name))
	switch refused, _ := errors.AsType[*link.Error](err); {
	case refused == nil || refused.Code != link.NotFound:
		return []admin.Destination{d}, err
	case strings.ContainsAny(name, "_&"):
		return b.lists[scheme]()
	}
	return nil, nil
}

func ofBroker(name string, o admin.Overview) attributes {
	return attributes{
		"BrokerName": name, "Slave": false, "CurrentConnectionsCount": o.Connections,
		"TotalConsumerCount": o.Consumers, "TotalProducerCount": o.Producers,
		"TotalMessageCount": o.Messages, "TotalEnqueueCount": o.Enqueued, "TotalDequeueCount": o.Dequeued,
	}
}

func consumerCount(d admin.Destination) int64 { return cmp.Or(d.Subscribers, d.Consumers) }

func ofDestination(d admin.Destination) attributes {
	return attributes{
		"Name": d.Address.Name(), "QueueSize": d.Messages, "InFlightCount": d.InFlight, "MemoryUsageByteCount": d.Bytes, "Paused": d.Paused,
		"ConsumerCount": consumerCount(d), "ProducerCount": d.Producers,
		"EnqueueCount": d.Enqueued, "DequeueCount": d.Dequeued, "DispatchCount": d.Dispatched, "ExpiredCount": d.Expired,
	}
}
