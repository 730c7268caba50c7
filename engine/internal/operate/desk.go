// Package operate carries out what operators ask of a broker, on whichever shards it concerns.
//
// A Broker, in any node or gateway, splits a request into questions for the shards' leaders and joins their
// answers. A Desk, beside a leader, answers them in short steps, between which clients have their turn. Any
// question may be repeated after a failover, to the same effect as asking it once.
package operate

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/sluicemq/sluice/engine/admin"
	"github.com/sluicemq/sluice/engine/internal/dispatch"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/internal/access"
)

const (
	progressEvery  = 250 * time.Millisecond
	browsePatience = 2 * time.Second
	stallPause     = time.Millisecond // about as long as a load takes
)

var errDeposed = errors.New("the shard has a new leader")

type topic string

const (
	overview      topic = "overview"
	queues        topic = "queues"
	topics        topic = "topics"
	consumers     topic = "consumers"
	subscriptions topic = "subscriptions"
	connections   topic = "connections"
	browsing      topic = "browse"
	clearing      topic = "clear"

	finding       topic = "find"
	providing     topic = "provide"
	checkingMove  topic = "check a move"
	describing    topic = "describe"
	sending       topic = "send"
	pausing       topic = "pause"
	deleting      topic = "delete"
	unsubscribing topic = "unsubscribe"
	evicting      topic = "evict"
)

// Question is for one shard's leader. Each topic has its own fields.
type Question struct {
	Shard   link.ShardID
	Topic   topic
	Address message.Address `json:",omitzero"`

	Listing  admin.Listing  `json:",omitzero"`
	Browsing admin.Browsing `json:",omitzero"`
	Clearing admin.Clearing `json:",omitzero"`
	Scan     dispatch.Scan  `json:",omitzero"`

	Message      []byte               `json:",omitzero"`
	Paused       bool                 `json:",omitzero"`
	Subscription string               `json:",omitzero"`
	By           *access.User         `json:",omitzero"`
	Connection   message.ConnectionID `json:",omitzero"`
	Reason       string               `json:",omitzero"`
}

// Answer is a leader's.
type Answer struct {
	Refusal *link.Error    `json:",omitzero"`
	Others  []link.ShardID `json:",omitzero"` // home lists the other shards
	Host    link.ShardID   `json:",omitzero"`
	Count   int64          `json:",omitzero"`
	Scan    dispatch.Scan  `json:",omitzero"`

	Overview      admin.Overview                 `json:",omitzero"`
	Destination   admin.Destination              `json:",omitzero"`
	Leaving       []admin.Destination            `json:",omitzero"`
	Destinations  admin.Page[admin.Destination]  `json:",omitzero"`
	Consumers     admin.Page[admin.Consumer]     `json:",omitzero"`
	Subscriptions admin.Page[admin.Subscription] `json:",omitzero"`
	Connections   admin.Page[admin.Connection]   `json:",omitzero"`
	Messages      []admin.Message                `json:",omitzero"`
}

// Desk runs work on a shard's leader, and returns once its effects are committed. After an error the work may
// still be running.
type Desk func(ctx context.Context, work func(*dispatch.Leader)) error

// Answer fails if the question is worth asking again, of whichever node leads by then.
func (d Desk) Answer(ctx context.Context, q Question) (Answer, error) {
	var a Answer
	var err error
	switch q.Topic {
	case overview:
		err = d.census(ctx, &a, func(l *dispatch.Leader) dispatch.Census { return l.Overview(&a.Overview) })
	case queues, topics:
		err = list(ctx, d, &a, &a.Destinations, admin.DestinationOrder, q.Listing, func(l *dispatch.Leader, pager *admin.Pager[admin.Destination]) dispatch.Census {
			return l.Destinations(q.Topic == topics, strings.HasPrefix(q.Listing.Filter, "temp-"), pager, func(left admin.Destination) { a.Leaving = append(a.Leaving, left) })
		})
	case consumers:
		err = list(ctx, d, &a, &a.Consumers, admin.ConsumerOrder, q.Listing, func(l *dispatch.Leader, pager *admin.Pager[admin.Consumer]) dispatch.Census {
			return l.Consumers(q.Address, pager)
		})
	case subscriptions:
		err = list(ctx, d, &a, &a.Subscriptions, admin.SubscriptionOrder, q.Listing, (*dispatch.Leader).Subscriptions)
	case connections:
		err = list(ctx, d, &a, &a.Connections, admin.ConnectionOrder, q.Listing, (*dispatch.Leader).Connections)
	case browsing:
		err = d.browse(ctx, q, &a)
	case clearing:
		a.Scan = q.Scan
		err = d.scan(ctx, &a, progressEvery, func(l *dispatch.Leader) bool {
			a.Refusal = l.Clear(&a.Scan, q.Clearing)
			return true
		})
	default:
		err = d(ctx, func(l *dispatch.Leader) { a.Refusal = answerAtOnce(l, q, &a) })
	}
	if err != nil {
		return Answer{}, err
	}
	return a, nil
}

func answerAtOnce(l *dispatch.Leader, q Question, a *Answer) (refusal *link.Error) {
	switch q.Topic {
	case finding:
		a.Host, refusal = l.Find(q.Address)
	case providing:
		a.Host, refusal = l.Provide(q.Address)
	case checkingMove:
		refusal = l.CheckMove(q.Clearing)
	case describing:
		a.Destination, refusal = l.Destination(q.Address)
	case sending:
		var m message.Message
		if err := m.Decode(q.Message); err != nil {
			return link.Errorf(link.Invalid, "%v", err)
		}
		refusal = l.Publish(&m)
	case pausing:
		refusal = l.Pause(q.Address, q.Paused)
	case deleting:
		a.Count, refusal = l.Delete(q.Address)
	case unsubscribing:
		a.Count, refusal = l.Unsubscribe(q.Subscription, q.By)
	case evicting:
		if l.Evict(q.Connection, q.Reason) {
			a.Count = 1
		}
	default:
		refusal = link.Errorf(link.Invalid, "node %s does not know how to %s: upgrade it", l.Node, q.Topic)
	}
	return refusal
}

func (d Desk) census(ctx context.Context, a *Answer, begin func(*dispatch.Leader) dispatch.Census) error {
	var first *dispatch.Leader
	var next dispatch.Census
	for finished, deposed := false, false; !finished; {
		err := d(ctx, func(l *dispatch.Leader) {
			if first == nil {
				first, next, a.Others = l, begin(l), l.OtherShards()
			}
			deposed = l != first
			finished = !deposed && next()
		})
		if err != nil {
			return err
		} else if deposed {
			return errDeposed
		}
	}
	return nil
}

func list[T any](ctx context.Context, d Desk, a *Answer, page *admin.Page[T], order admin.Order[T], listing admin.Listing,
	begin func(*dispatch.Leader, *admin.Pager[T]) dispatch.Census) error {
	pager, refusal := order.Pager(listing)
	if refusal != nil {
		a.Refusal = refusal
		return nil
	}
	err := d.census(ctx, a, func(l *dispatch.Leader) dispatch.Census { return begin(l, pager) })
	if err == nil {
		*page = pager.Page()
	}
	return err
}

// scan takes steps until the scan is done, step wants no more, or the time is up.
func (d Desk) scan(ctx context.Context, a *Answer, patience time.Duration, step func(*dispatch.Leader) (more bool)) error {
	for deadline, more := time.Now().Add(patience), true; more && !a.Scan.Done && a.Refusal == nil && time.Now().Before(deadline); {
		if a.Scan.Stalled {
			time.Sleep(stallPause)
		}
		if err := d(ctx, func(l *dispatch.Leader) { more = step(l) }); err != nil {
			return err
		}
	}
	return nil
}

func (d Desk) browse(ctx context.Context, q Question, a *Answer) error {
	a.Scan = q.Scan
	room, full := maxPageBytes, false
	return d.scan(ctx, a, browsePatience, func(l *dispatch.Leader) bool {
		a.Refusal = l.Browse(&a.Scan, q.Address, q.Browsing.Selector, func(seen dispatch.Sighting) bool {
			full = len(a.Messages) >= q.Browsing.Limit || room <= 0
			if !full {
				a.Messages = append(a.Messages, preview(seen, q.Browsing.BodyBytes))
				room -= len(seen.Head) + min(len(seen.Start), q.Browsing.BodyBytes)
			}
			return !full
		})
		return !full
	})
}
