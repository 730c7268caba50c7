// Package operate carries out what operators ask of a broker, on whichever shards it concerns.
//
// A Broker, in any node or gateway, splits a request into questions for the shards' leaders and joins their
// answers. A Desk, beside a leader, answers them in short steps, between which clients have their turn. Any
// question may be repeated after a failover, to the same effect as asking it once.
package operate

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/sluicemq/sluice/engine/admin"
	"github.com/sluicemq/sluice/engine/internal/dispatch"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/internal/access"
	"github.com/sluicemq/sluice/internal/audit"
)

const (
	progressEvery  = 250 * time.Millisecond
	browsePatience = 2 * time.Second
	stallPause     = time.Millisecond // A load takes about that long.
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
	transactions  topic = "transactions"
	browsing      topic = "browse"
	clearing      topic = "clear"
	counting      topic = "count"
	reading       topic = "read"

	countingJobs   topic = "count jobs"
	listingJobs    topic = "list jobs"
	cancellingJobs topic = "cancel jobs"

	finding             topic = "find"
	listingShards       topic = "list the shards"
	providing           topic = "provide"
	declaring           topic = "declare"
	checkingMove        topic = "check a move"
	checkingUnsubscribe topic = "check an unsubscribe"
	countingPart        topic = "count a part of a subscription"
	describing          topic = "describe"
	describingPart      topic = "describe a part of a topic"
	sending             topic = "send"
	pausing             topic = "pause"
	deleting            topic = "delete"
	unsubscribing       topic = "unsubscribe"
	evicting            topic = "evict"
	resolving           topic = "resolve"
	auditing            topic = "audit"
)

// Question is for one shard's leader. Each topic has its own fields.
type Question struct {
	Shard   link.ShardID
	Topic   topic
	Address message.Address `json:",omitzero"`

	Listing  admin.Listing  `json:",omitzero"`
	Parts    parts          `json:",omitzero"`
	Browsing admin.Browsing `json:",omitzero"`
	Clearing admin.Clearing `json:",omitzero"`
	Scan     dispatch.Scan  `json:",omitzero"`

	Message      []byte               `json:",omitzero"`
	Request      uint64               `json:",omitzero"` // It is the same if a message is sent again.
	Paused       bool                 `json:",omitzero"`
	Subscription string               `json:",omitzero"`
	Durable      message.Recipient    `json:",omitzero"`
	By           *access.User         `json:",omitzero"`
	Connection   message.ConnectionID `json:",omitzero"`
	Name         string               `json:",omitzero"` // what its client calls that connection
	XID          link.XID             `json:",omitzero"`
	Job          string               `json:",omitzero"`
	Place        string               `json:",omitzero"`
	Part         int                  `json:",omitzero"`
	Commit       bool                 `json:",omitzero"`
	Reason       string               `json:",omitzero"`
	Record       audit.Record         `json:",omitzero"`
}

// Answer is a leader's answer to a Question.
type Answer struct {
	Refusal *link.Error          `json:",omitzero"`
	Others  []link.ShardID       `json:",omitzero"` // Home lists the other shards.
	Host    link.ShardID         `json:",omitzero"`
	Count   int64                `json:",omitzero"`
	Scan    dispatch.Scan        `json:",omitzero"`
	Evicted message.ConnectionID `json:",omitzero"`
	Durable message.Recipient    `json:",omitzero"`
	Ranks   map[string]int64     `json:",omitzero"`
	Data    []byte               `json:",omitzero"`

	Overview      admin.Overview                 `json:",omitzero"`
	Destination   admin.Destination              `json:",omitzero"`
	Leaving       []admin.Destination            `json:",omitzero"`
	Destinations  admin.Page[admin.Destination]  `json:",omitzero"`
	Consumers     admin.Page[admin.Consumer]     `json:",omitzero"`
	Subscriptions admin.Page[admin.Subscription] `json:",omitzero"`
	Connections   admin.Page[admin.Connection]   `json:",omitzero"`
	Transactions  admin.Page[admin.Transaction]  `json:",omitzero"`
	Jobs          []admin.Job                    `json:",omitzero"`
	Messages      []admin.Message                `json:",omitzero"`
}

// Desk runs work on a shard's leader, and returns once its effects are committed. After an error the work may
// still be running.
type Desk func(ctx context.Context, work func(*dispatch.Leader)) error

func (d Desk) run(ctx context.Context, work func(*dispatch.Operator)) error {
	return d(ctx, func(l *dispatch.Leader) { work(l.Operator()) })
}

// Answer fails if the question is worth asking again, of whichever node leads by then.
func (d Desk) Answer(ctx context.Context, q Question) (Answer, error) {
	var a Answer
	var err error
	switch q.Topic {
	case overview:
		err = d.walk(ctx, &a, func(o *dispatch.Operator) dispatch.Walk { return addUp(o, &a.Overview) })
	case queues, topics:
		a.Destinations, err = list(ctx, d, &a, admin.DestinationOrder, &q, func(o *dispatch.Operator, pager *admin.Pager[admin.Destination]) dispatch.Walk {
			return listDestinations(o, q, pager, &a)
		})
	case consumers:
		a.Consumers, err = list(ctx, d, &a, admin.ConsumerOrder, &q, func(o *dispatch.Operator, pager *admin.Pager[admin.Consumer]) dispatch.Walk {
			return o.Consumers(q.Address, func(c dispatch.Consumer) { pager.Offer(consumerOf(c)) })
		})
	case subscriptions:
		a.Subscriptions, err = list(ctx, d, &a, admin.SubscriptionOrder, &q, func(o *dispatch.Operator, pager *admin.Pager[admin.Subscription]) dispatch.Walk {
			covers := func(source message.Address) bool { return source.Matches(q.Address) }
			return o.Subscriptions(func(s dispatch.Subscription) {
				if q.Address == "" || slices.ContainsFunc(s.Sources, covers) {
					pager.Offer(subscriptionOf(s))
				}
			})
		})
	case connections:
		a.Connections, err = list(ctx, d, &a, admin.ConnectionOrder, &q, func(o *dispatch.Operator, pager *admin.Pager[admin.Connection]) dispatch.Walk {
			return o.Clients(func(c dispatch.Client) { pager.Offer(connectionOf(c)) })
		})
	case transactions:
		a.Transactions, err = list(ctx, d, &a, admin.TransactionOrder, &q, func(o *dispatch.Operator, pager *admin.Pager[admin.Transaction]) dispatch.Walk {
			return o.InDoubt(func(t dispatch.InDoubt) { pager.Offer(transactionOf(t)) })
		})
	case browsing:
		err = d.browse(ctx, q, &a)
	case reading:
		err = d.scan(ctx, &a, browsePatience, func(o *dispatch.Operator) bool {
			a.Data, a.Refusal = o.Read(&a.Scan, q.Address, q.Place, q.Part)
			return true
		})
	case listingJobs:
		err = d.listJobs(ctx, q, &a)
	case cancellingJobs:
		a.Scan = q.Scan
		err = d.scan(ctx, &a, progressEvery, func(o *dispatch.Operator) bool {
			o.CancelJobs(&a.Scan, q.Address, q.Job)
			return true
		})
	case clearing:
		a.Scan = q.Scan
		err = d.scan(ctx, &a, progressEvery, func(o *dispatch.Operator) bool {
			a.Refusal = o.Clear(&a.Scan, clearingOf(q.Clearing))
			return true
		})
	case counting:
		a.Scan = q.Scan
		err = d.scan(ctx, &a, progressEvery, func(o *dispatch.Operator) bool {
			a.Refusal = o.CountClearable(&a.Scan, clearingOf(q.Clearing))
			return true
		})
	default:
		err = d.run(ctx, func(o *dispatch.Operator) { a.Refusal = answerAtOnce(o, q, &a) })
	}
	if err != nil {
		return Answer{}, err
	}
	return a, nil
}

func answerAtOnce(o *dispatch.Operator, q Question, a *Answer) (refusal *link.Error) {
	switch q.Topic {
	case finding:
		a.Host, refusal = o.Find(q.Address)
	case listingShards:
		a.Others = o.OtherShards()
	case providing:
		a.Host, refusal = o.Provide(q.Address)
	case countingJobs:
		a.Host, a.Count, a.Others = o.Shard, o.JobCount(), o.OtherShards()
	case declaring:
		a.Host, refusal = o.Declare(q.Address)
	case checkingMove:
		refusal = o.CheckMove(clearingOf(q.Clearing))
	case describing:
		var d dispatch.Destination
		d, refusal = o.Destination(q.Address)
		a.Destination = destinationOf(&d)
	case describingPart:
		d := o.TopicPart(q.Address)
		a.Destination, a.Others = destinationOf(&d), o.OtherShards()
	case sending:
		var m message.Message
		if err := m.Decode(q.Message); err != nil {
			return link.Errorf(link.Invalid, "%v", err)
		}
		refusal = o.Publish(q.Request, &m)
	case pausing:
		refusal = o.Pause(q.Address, q.Paused)
	case deleting:
		a.Count, refusal = o.Delete(q.Address)
	case unsubscribing:
		a.Count, refusal = o.Unsubscribe(q.Subscription, q.By)
	case checkingUnsubscribe:
		a.Durable, refusal = o.CheckUnsubscribe(q.Subscription, q.By)
	case countingPart:
		a.Count, a.Others = o.CountPart(q.Durable), o.OtherShards()
	case resolving:
		refusal = o.Resolve(q.XID, q.Commit)
	case auditing:
		o.Audit(q.Record)
	case evicting:
		a.Evicted = o.Evict(q.Name, q.Connection, q.Reason)
	default:
		refusal = link.Errorf(link.Invalid, "node %s does not know how to %s: upgrade it", o.Node, q.Topic)
	}
	return refusal
}

// walk begins a walk, and gives it turns until it has finished.
func (d Desk) walk(ctx context.Context, a *Answer, begin func(*dispatch.Operator) dispatch.Walk) error {
	var first *dispatch.Operator
	var next dispatch.Walk
	for finished, deposed := false, false; !finished; {
		err := d.run(ctx, func(o *dispatch.Operator) {
			if first == nil {
				first = o
				next = begin(o)
				a.Others = o.OtherShards()
			}
			deposed = o != first
			if !deposed {
				finished = next()
			}
		})
		if err != nil {
			return err
		} else if deposed {
			return errDeposed
		}
	}
	return nil
}

// scan takes steps until the scan is done, step wants no more, or the time is up.
func (d Desk) scan(ctx context.Context, a *Answer, patience time.Duration, step func(*dispatch.Operator) (more bool)) error {
	for deadline, more := time.Now().Add(patience), true; more && !a.Scan.Done && a.Refusal == nil && time.Now().Before(deadline); {
		if a.Scan.Stalled {
			time.Sleep(stallPause)
		}
		if err := d.run(ctx, func(o *dispatch.Operator) { more = step(o) }); err != nil {
			return err
		}
	}
	return nil
}

func (d Desk) browse(ctx context.Context, q Question, a *Answer) error {
	a.Scan = q.Scan
	room, full := maxPageBytes, false
	return d.scan(ctx, a, browsePatience, func(o *dispatch.Operator) bool {
		a.Refusal = o.Browse(&a.Scan, q.Address, q.Browsing.Selector, func(seen dispatch.Sighting) bool {
			full = len(a.Messages) >= q.Browsing.Limit || room <= 0
			if !full {
				shown := preview(seen, q.Address, q.Browsing.BodyBytes)
				a.Messages = append(a.Messages, shown)
				room -= len(seen.Head) + len(shown.Body) + len(shown.AMQP.Footer)
				for pointer, typ := range shown.BodyTypes {
					room -= len(pointer) + len(typ)
				}
			}
			return !full
		})
		return !full
	})
}
