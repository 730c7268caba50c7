package activemqxml

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// Note tells of something that was not carried over, or that the user has to complete.
type Note struct {
	Line    int
	Subject string
	Advice  string
}

func (n Note) String() string { return fmt.Sprintf("line %d: %s: %s", n.Line, n.Subject, n.Advice) }

const (
	noEquivalent = "Sluice has no equivalent"
	ownStore     = "Sluice has its own store, in the directory that the setting data names; move the messages with sluice bridge"
	alwaysOn     = "this is always on in Sluice"
	useCluster   = "make one cluster in its place, or join two brokers with sluice bridge"
	useAPI       = "Sluice has no JMX; use its console, commands, HTTP API and /metrics"
	noJava       = "Sluice runs no Java code"
)

// advice says what to do about the elements and attributes that are often left over.
var advice = map[string]string{
	"persistenceAdapter": ownStore, "persistenceFactory": ownStore, "dataDirectory": ownStore, "jobSchedulerStore": ownStore,
	"persistent":        "Sluice keeps every waiting message on disk",
	"networkConnectors": useCluster, "discoveryUri": "give clients a failover list or a gateway's address",
	"managementContext": useAPI, "useJmx": useAPI,
	"bean": noJava, "shutdownHooks": noJava, "camelContext": noJava,
	"import":      "other files are not read; the console and the API are on the http listener",
	"systemUsage": "see the settings max-memory and min-free-disk", "memoryUsage": "see the setting max-memory",
	"storeUsage": "see the setting min-free-disk", "tempUsage": "see the setting min-free-disk",
	"memoryLimit":         "it bounds memory and not the backlog, and Sluice's queues are on disk; to bound a backlog, set max-bytes",
	"producerFlowControl": "producers are held back only by max-bytes, max-length or a full disk; see overflow",
	"sslContext":          "export the key stores as PEM files, for tls-cert, tls-key and tls-client-ca",
	"processExpired":      "expired messages are always dead-lettered", "processNonPersistent": "non-persistent messages are always dead-lettered",
	"schedulerSupport": alwaysOn, "statisticsBrokerPlugin": alwaysOn, "prioritizedMessages": alwaysOn, "advisorySupport": alwaysOn,
	"advisoryForSlowConsumers": alwaysOn, "advisoryForFastProducers": alwaysOn, "advisoryWhenFull": alwaysOn,
	"advisoryForDiscardingMessages": alwaysOn, "useVirtualTopics": alwaysOn, "populateJMSXUserID": "Sluice does not add it, but replaces a false one with the sender's name",
}

func (im *importer) note(e *element, format string, args ...any) {
	im.notes = append(im.notes, Note{e.line, e.String(), fmt.Sprintf(format, args...)})
}

// noteUnread reports each attribute and each outermost element below e that nothing has read.
func (im *importer) noteUnread(e *element) {
	for _, a := range e.attributes {
		if !a.read {
			im.notes = append(im.notes, Note{e.line, a.name + " of " + e.String(), cmp.Or(advice[a.name], noEquivalent)})
		}
	}
	for _, child := range e.children {
		if child.read {
			im.noteUnread(child)
		} else {
			im.notes = append(im.notes, Note{child.line, outline(child), cmp.Or(advice[child.name], noEquivalent)})
		}
	}
}

// outline names an element together with its children, since the outer one is often a mere wrapper.
func outline(e *element) string {
	const most = 8
	var inner []string
	for _, child := range e.children {
		if name := child.String(); len(inner) < most && child.name != e.name && !slices.Contains(inner, name) {
			inner = append(inner, name)
		}
	}
	if len(inner) == 0 {
		return e.String()
	}
	return e.String() + " with " + strings.Join(inner, ", ")
}
