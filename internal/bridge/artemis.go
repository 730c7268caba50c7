package bridge

import (
	"context"
	"encoding/json"
	"regexp"
	"strings"

	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/internal/client"
)

// artemis lists by its management address. It keeps a subscription as a queue on the topic's address.
type artemis struct{ replies *replies }

type artemisQueue struct {
	Name, Address, Filter, RoutingType string
	Durable, Temporary, InternalQueue  json.RawMessage // Versions differ in whether they quote these.
	MessageCount                       json.Number
}

func isTrue(flag json.RawMessage) bool { return strings.Contains(string(flag), "true") }

func (a artemis) list(ctx context.Context) (all []artemisQueue, err error) {
	m := request("activemq.management", "_AMQ_ResourceName", "broker", "_AMQ_OperationName", "listQueues")
	m.Body = []byte(`["{\"field\":\"\",\"operation\":\"\",\"value\":\"\"}", 1, 10000000]`)
	var body []byte
	err = a.replies.ask(ctx, m, func(batch []*client.Message) error {
		if len(batch) > 0 {
			body = batch[0].Body
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	var results []string
	var page struct{ Data []artemisQueue }
	if json.Unmarshal(body, &results) != nil || len(results) != 1 || json.Unmarshal([]byte(results[0]), &page) != nil {
		return nil, blind("Artemis answers listQueues with %.200q: give the user the right manage", body)
	}
	for _, q := range page.Data {
		if !isTrue(q.Temporary) && !isTrue(q.InternalQueue) && !strings.HasPrefix(q.Name, "$") && !strings.HasPrefix(q.Address, "activemq.management") {
			all = append(all, q)
		}
	}
	return all, nil
}

func (q artemisQueue) count() Count {
	n, err := q.MessageCount.Int64()
	return Count{n, err == nil}
}

func (q artemisQueue) qualifiedName() string { return q.Address + "::" + q.Name }

func (a artemis) queues(ctx context.Context) (all []Stock, err error) {
	queues, err := a.list(ctx)
	for _, q := range queues {
		if q.RoutingType == "ANYCAST" {
			s := Stock{Item: Item{Address: message.Queue.Address(q.Name)}, Count: q.count()}
			if q.Address != q.Name {
				s.queue = q.qualifiedName()
			}
			if a.replies.end.broker.servers[0].Protocol == client.OpenWire && strings.ContainsAny(q.Name, `#\`) {
				s.obstacle = "over OpenWire, Artemis escapes such a name and makes another queue of it: use amqp://"
			}
			all = append(all, s)
		}
	}
	return all, err
}

// artemisName finds the client id and the name in the name of a subscription's queue, where JMS escapes their own dots.
var (
	artemisName    = regexp.MustCompile(`^((?:[^\\]|\\.)+)\.((?:[^\\.]|\\.)+)$`)
	artemisEscapes = strings.NewReplacer(`\.`, `.`, `\\`, `\`)
	// artemisNoLocal is what Artemis appends to the selector of a subscription with no-local.
	artemisNoLocal = regexp.MustCompile(`(^| AND )__AMQ_CID<>'[^']*'$`)
)

func (a artemis) subscriptions(ctx context.Context) (all []Stock, err error) {
	queues, err := a.list(ctx)
	for _, q := range queues {
		if q.RoutingType == "ANYCAST" || !isTrue(q.Durable) {
			continue
		}
		item := Item{Address: message.Topic.Address(q.Address), Subscription: q.Name}
		if parts := artemisName.FindStringSubmatch(q.Name); parts != nil {
			item.ClientID, item.Subscription = artemisEscapes.Replace(parts[1]), artemisEscapes.Replace(parts[2])
		}
		selector := artemisNoLocal.ReplaceAllString(q.Filter, "")
		all = append(all, Stock{Item: item, Selector: selector, NoLocal: selector != q.Filter, Count: q.count(), queue: q.qualifiedName()})
	}
	return all, err
}

func (artemis) count(context.Context, message.Address, int) (Count, error) { return Count{}, nil }
