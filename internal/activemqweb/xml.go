package activemqweb

import (
	"context"
	"encoding/xml"
	"net/http"
	"strings"

	"github.com/sluicemq/sluice/engine/admin"
)

// list is a document whose rows name themselves.
type list[T any] struct {
	XMLName xml.Name
	Rows    []T
}

type destination struct {
	XMLName xml.Name
	Name    string           `xml:"name,attr"`
	Stats   destinationStats `xml:"stats"`
}

type destinationStats struct {
	Size      int64 `xml:"size,attr"`
	Consumers int64 `xml:"consumerCount,attr"`
	Enqueued  int64 `xml:"enqueueCount,attr"`
	Dequeued  int64 `xml:"dequeueCount,attr"`
}

type subscriber struct {
	XMLName  xml.Name        `xml:"subscriber"`
	ClientID string          `xml:"clientId,attr"`
	Name     string          `xml:"subscriptionName,attr"`
	Topics   string          `xml:"destinationName,attr"`
	Selector string          `xml:"selector,attr"`
	Active   string          `xml:"active,attr"`
	Stats    subscriberStats `xml:"stats"`
}

type subscriberStats struct {
	Pending    int64 `xml:"pendingQueueSize,attr"`
	InFlight   int64 `xml:"dispatchedQueueSize,attr"`
	Dispatched int64 `xml:"dispatchedCounter,attr"`
	Enqueued   int64 `xml:"enqueueCounter,attr"`
	Dequeued   int64 `xml:"dequeueCounter,attr"`
}

func serveXML(read func(context.Context) (any, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		document, err := read(r.Context())
		if err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		w.Header().Set("Content-Type", "text/xml; charset=utf-8")
		encoder := xml.NewEncoder(w)
		encoder.Indent("", "  ")
		_ = encoder.Encode(document) // It fails only if the caller has gone.
	}
}

// listDestinations lists those of a kind, which is "queue" or "topic".
func listDestinations(ctx context.Context, b admin.Broker, kind string) (list[destination], error) {
	all, err := destinations(ctx, b, kind == "topic")
	document := list[destination]{XMLName: xml.Name{Local: kind + "s"}}
	for _, d := range all {
		stats := destinationStats{d.Messages, consumerCount(d), d.Enqueued, d.Dequeued}
		document.Rows = append(document.Rows, destination{xml.Name{Local: kind}, d.Address.Name(), stats})
	}
	return document, err
}

func listSubscribers(ctx context.Context, b admin.Broker) (list[subscriber], error) {
	all, err := whole(func(l admin.Listing) (admin.Page[admin.Subscription], error) { return b.Subscriptions(ctx, "", l) })
	document := list[subscriber]{XMLName: xml.Name{Local: "subscribers"}}
	for _, s := range all {
		if !s.Durable {
			continue
		}
		var topics []string
		for _, topic := range s.Topics {
			topics = append(topics, topic.Name())
		}
		row := subscriber{ClientID: s.ClientID, Name: s.Name, Topics: strings.Join(topics, ","), Selector: s.Selector, Active: "no"}
		row.Stats = subscriberStats{s.Messages - s.InFlight, s.InFlight, s.Dispatched, s.Dequeued + s.Messages, s.Dequeued}
		if s.Consumers > 0 {
			row.Active = "yes"
		}
		document.Rows = append(document.Rows, row)
	}
	return document, err
}
