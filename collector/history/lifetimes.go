package history

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/ClickHouse/clickhouse-go/v2"

	"github.com/sluicemq/sluice/advisory"
)

// lifecycle names the events that begin and end one sort of object.
type lifecycle struct {
	object     string
	begin, end advisory.Kind
}

var lifecycles = []lifecycle{
	{"consumer", advisory.ConsumerAdded, advisory.ConsumerRemoved},
	{"producer", advisory.ProducerAdded, advisory.ProducerRemoved},
	{"destination", advisory.DestinationCreated, advisory.DestinationRemoved},
	{connection, advisory.ConnectionOpened, advisory.ConnectionClosed},
}

const (
	connection = "connection"
	unobserved = "ended while unobserved"
)

type objectKey struct{ broker, object, id, destination string }

// keyOf drops "temp-" because a consumer's end names its destination only by the advisory topic,
// which does not tell a temporary one from a lasting one.
func keyOf(e *Event) objectKey {
	return objectKey{e.Broker, e.object, e.ObjectID, strings.TrimPrefix(e.Destination, "temp-")}
}

type openObject struct {
	began   Event
	doubted bool // a replay has begun and has not yet mentioned it
}

// lifetimes is what the history has on record as open.
type lifetimes map[objectKey]*openObject

func loadLifetimes(ctx context.Context, conn clickhouse.Conn) (lifetimes, error) {
	rows, err := conn.Query(ctx, `SELECT opened, broker, node, destination, connection_id, client_id, user, peer, protocol,
		object, object_id, subscription, selector FROM sluice.lifetimes FINAL WHERE closed IS NULL`)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	open := lifetimes{}
	for rows.Next() {
		var e Event
		err := rows.Scan(&e.Time, &e.Broker, &e.Node, &e.Destination, &e.ConnectionID, &e.ClientID, &e.User, &e.Peer,
			&e.Protocol, &e.object, &e.ObjectID, &e.Subscription, &e.Selector)
		if err != nil {
			return nil, err
		}
		open[keyOf(&e)] = &openObject{began: e}
	}
	return open, rows.Err()
}

// reconcile returns the events to store: those that are news, with what is known of their objects.
func (l lifetimes) reconcile(events []Event) []Event {
	news := make([]Event, 0, len(events))
	for _, e := range events {
		switch e.Kind {
		case ReplayBegan:
			for key, o := range l {
				if key.broker == e.Broker {
					o.doubted = true
				}
			}
		case advisory.ReplayEnded:
			news = append(news, l.endDoubted(e)...)
		default:
			if l.track(&e) {
				news = append(news, e)
			}
		}
	}
	return news
}

// track completes e, and reports whether it is news.
func (l lifetimes) track(e *Event) bool {
	if c := l[objectKey{e.Broker, connection, e.ConnectionID, ""}]; c != nil {
		e.inheritClient(&c.began)
	}
	i := slices.IndexFunc(lifecycles, func(c lifecycle) bool { return e.Kind == c.begin || e.Kind == c.end })
	if i < 0 {
		return true
	}
	e.object = lifecycles[i].object
	key := keyOf(e)
	o, known := l[key]
	switch begins := e.Kind == lifecycles[i].begin; {
	case begins && known:
		o.doubted = false
	case begins:
		o = &openObject{began: *e}
		o.began.Raw = ""
		l[key] = o
		return true
	case known:
		e.end(&o.began)
		delete(l, key)
		return true
	}
	return false
}

// endDoubted ends the objects that a broker's replay did not mention.
func (l lifetimes) endDoubted(replayEnd Event) (ends []Event) {
	for _, c := range lifecycles {
		for key, o := range l {
			if o.doubted && key.broker == replayEnd.Broker && key.object == c.object {
				e := Event{
					Time: replayEnd.Time, Broker: key.broker, Kind: c.end, ObjectID: key.id, object: c.object,
					Origin: Inferred, Reason: unobserved,
				}
				e.end(&o.began)
				ends = append(ends, e)
				delete(l, key)
			}
		}
	}
	return ends
}

// end fills in an event that ends an object, since a broker names only the id.
func (e *Event) end(began *Event) {
	e.opened = new(began.Time)
	if e.Time.Before(began.Time) { // two clocks
		e.Time = began.Time
	}
	e.Destination, e.Subscription, e.Selector = began.Destination, began.Subscription, began.Selector
	e.Node, e.ConnectionID = cmp.Or(began.Node, e.Node), began.ConnectionID
	e.inheritClient(began)
}

func (e *Event) inheritClient(from *Event) {
	e.ClientID, e.User = cmp.Or(e.ClientID, from.ClientID), cmp.Or(e.User, from.User)
	e.Peer, e.Protocol = cmp.Or(e.Peer, from.Peer), cmp.Or(e.Protocol, from.Protocol)
}
