package history

import (
	"cmp"
	"context"
	"database/sql"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"

	"github.com/sluicemq/sluice/advisory"
)

// lifecycle names the events that begin and end one sort of object.
type lifecycle struct {
	sort       string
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

// Key identifies an object within its broker.
type Key struct{ Sort, ID, Destination string }

// key drops "temp-" because a consumer's end names its destination only by the advisory topic,
// which does not tell a temporary one from a lasting one.
func (o *Object) key(sort string) Key {
	return Key{sort, o.ObjectID, strings.TrimPrefix(o.Destination, "temp-")}
}

// Key names the object that the event begins or ends. Its Sort is empty if the event does neither.
func (e *Event) Key() (key Key, begins bool) {
	i := slices.IndexFunc(lifecycles, func(c lifecycle) bool { return e.Kind == c.begin || e.Kind == c.end })
	if i < 0 {
		return Key{}, false
	}
	return e.key(lifecycles[i].sort), e.Kind == lifecycles[i].begin
}

// lifetime is a row of the lifetimes table.
type lifetime struct {
	Object
	Opened      time.Time    `ch:"opened"`
	Found       bool         `ch:"found"` // The object was opened earlier, at a time that the broker does not tell.
	Closed      sql.NullTime `ch:"closed"`
	CloseReason string       `ch:"close_reason"`

	changed bool // The batch under way has changed it.
}

// lifetimes is what the history has on record as open, by broker.
type lifetimes map[string]map[Key]*lifetime

func (l lifetimes) of(broker string) map[Key]*lifetime {
	if l[broker] == nil {
		l[broker] = map[Key]*lifetime{}
	}
	return l[broker]
}

func loadLifetimes(ctx context.Context, conn clickhouse.Conn) (lifetimes, error) {
	var rows []lifetime
	_, columns := columnsOf(reflect.TypeFor[lifetime]())
	if err := conn.Select(ctx, &rows, "SELECT "+columns+" FROM sluice.lifetimes FINAL WHERE closed IS NULL"); err != nil {
		return nil, err
	}
	open := lifetimes{}
	for _, row := range rows {
		open.of(row.Broker)[row.key(row.Sort)] = &row
	}
	return open, nil
}

// reconciliation is one batch on its way through the record.
type reconciliation struct {
	news    []Event
	changed []*lifetime
}

// reconcile returns the events that are news, with what is known of their objects, and the lifetimes that they change.
func (l lifetimes) reconcile(events []Event) (news []Event, changed []lifetime) {
	r := reconciliation{news: make([]Event, 0, len(events))}
	for i := range events {
		if e := &events[i]; e.Kind == advisory.ReplayEnded {
			r.endAbsent(l.of(e.Broker), e)
		} else {
			r.track(l.of(e.Broker), e)
		}
	}
	changed = make([]lifetime, len(r.changed))
	for i, o := range r.changed {
		o.changed = false
		changed[i] = *o
	}
	return r.news, changed
}

// track passes over the beginning of what is open already, and the end of what is not.
func (r *reconciliation) track(open map[Key]*lifetime, e *Event) {
	if c := open[Key{Sort: connection, ID: e.ConnectionID}]; c != nil {
		e.inherit(c.Client)
	}
	key, begins := e.Key()
	switch o := open[key]; {
	case key.Sort == "":
	case begins && o == nil:
		e.Sort = key.Sort
		open[key] = r.change(&lifetime{Object: e.Object, Opened: e.Time, Found: e.Origin == Found})
	case !begins && o != nil:
		e.end(r.change(o))
		delete(open, key)
	default:
		return
	}
	r.news = append(r.news, *e)
}

func (r *reconciliation) change(o *lifetime) *lifetime {
	if !o.changed {
		o.changed = true
		r.changed = append(r.changed, o)
	}
	return o
}

// endAbsent ends the objects that a broker's replay did not mention.
func (r *reconciliation) endAbsent(open map[Key]*lifetime, replay *Event) {
	for _, c := range lifecycles {
		for key, o := range open {
			if key.Sort == c.sort && !replay.Present[key] {
				r.track(open, &Event{Object: o.Object, Time: replay.Time, Kind: c.end, Origin: Inferred, Reason: unobserved})
			}
		}
	}
}

// end closes a lifetime, and fills the event in from it, since a broker names only the id.
func (e *Event) end(o *lifetime) {
	if e.Time.Before(o.Opened) { // The two times may come from different clocks.
		e.Time = o.Opened
	}
	e.Object = o.Object
	e.Opened = sql.NullTime{Time: o.Opened, Valid: true}
	o.Closed = sql.NullTime{Time: e.Time, Valid: true}
	o.CloseReason = e.Reason
}

func (c *Client) inherit(from Client) {
	c.ClientID = cmp.Or(c.ClientID, from.ClientID)
	c.User = cmp.Or(c.User, from.User)
	c.Peer = cmp.Or(c.Peer, from.Peer)
	c.Protocol = cmp.Or(c.Protocol, from.Protocol)
}
