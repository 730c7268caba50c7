// Package activemqweb answers the read-only requests that tools such as KEDA and Telegraf make of ActiveMQ's web
// server: Jolokia's reads of the broker and its destinations, and the XML lists of its console.
//
// It gives no figure while a shard is silent, since a tool would take the missing messages for consumed ones.
package activemqweb

import (
	"context"
	"fmt"
	"net/http"

	"github.com/sluicemq/sluice/engine/admin"
	"github.com/sluicemq/sluice/engine/link"
)

// JolokiaPaths are the patterns that take Jolokia's requests. A POST there changes nothing.
var JolokiaPaths = []string{jolokiaRoot, jolokiaRoot + "/"}

// Routes returns the handlers, by their patterns.
func Routes(b admin.Broker) map[string]http.Handler {
	routes := map[string]http.Handler{
		"GET /admin/xml/queues.jsp":      serveXML(func(ctx context.Context) (any, error) { return listDestinations(ctx, b, "queue") }),
		"GET /admin/xml/topics.jsp":      serveXML(func(ctx context.Context) (any, error) { return listDestinations(ctx, b, "topic") }),
		"GET /admin/xml/subscribers.jsp": serveXML(func(ctx context.Context) (any, error) { return listSubscribers(ctx, b) }),
	}
	for _, path := range JolokiaPaths {
		routes[path] = jolokia{b}
	}
	return routes
}

// whole reads every page of a list.
func whole[T any](read func(admin.Listing) (admin.Page[T], error)) (all []T, err error) {
	for listing := (admin.Listing{Limit: admin.MaxPage}); ; {
		page, err := read(listing)
		if err == nil {
			err = checkAnswered(page.Missing)
		}
		if err != nil {
			return nil, err
		}
		all = append(all, page.Items...)
		if page.Next == "" {
			return all, nil
		}
		listing.After = page.Next
	}
}

func destinations(ctx context.Context, b admin.Broker, topics bool) ([]admin.Destination, error) {
	return whole(func(l admin.Listing) (admin.Page[admin.Destination], error) { return b.Destinations(ctx, topics, l) })
}

func checkAnswered(missing []link.ShardID) error {
	if len(missing) > 0 {
		return fmt.Errorf("the shards %v do not answer, so the figures would be too low", missing)
	}
	return nil
}
