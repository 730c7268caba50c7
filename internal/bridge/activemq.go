package bridge

import (
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/sluicemq/sluice/advisory"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/internal/client"
)

// activeMQ lists by statistics if the broker has the plugin, which it has not by default, and otherwise by advisories.
type activeMQ struct {
	replies *replies

	probed, hasStatistics bool
	advised               *advisedQueues
}

func (a *activeMQ) queues(ctx context.Context) ([]Stock, error) {
	if !a.probed {
		// Without the plugin a request is an ordinary message, which a topic does not keep.
		answers, err := a.replies.statistics(ctx, "/topic/"+advisory.StatisticsBroker)
		if err != nil && !client.IsRefusal(err) {
			return nil, err
		}
		a.probed, a.hasStatistics = true, len(answers) > 0
	}
	if a.hasStatistics {
		all, err := a.replies.statistics(ctx, allQueues)
		return queuesOf(all), err
	}
	return a.advisedQueues(ctx)
}

// ActiveMQ drops advisories for a subscriber that is further behind than its prefetch.
const advisoryPrefetch = 1 << 20

// advisedQueues follows the destinations that ActiveMQ tells of: first those that it has, and then each that comes or goes.
type advisedQueues struct {
	conn *client.Conn

	mu      sync.Mutex
	queues  map[message.Address]bool
	advised bool // The broker has told of something. It has at least our own temporary queue to tell of.
}

func (a *activeMQ) advisedQueues(ctx context.Context) ([]Stock, error) {
	conn, err := a.replies.open(ctx)
	if err != nil {
		return nil, err
	} else if conn.Server().Protocol == client.AMQP {
		return nil, blind("ActiveMQ has no statistics plugin, and its advisories cannot be read over AMQP: use tcp://")
	}
	if a.advised == nil || a.advised.conn != conn {
		q := &advisedQueues{conn: conn, queues: map[message.Address]bool{}}
		err := attach(ctx, conn, &client.Subscription{
			ID: "queues", From: "/topic/" + advisory.Prefix + "Queue,/topic/" + advisory.Prefix + "TempQueue",
			Ack: client.AckAuto, Prefetch: advisoryPrefetch, Transformation: advisory.AdvisoryJSON, Deliver: q.note,
		})
		if err != nil {
			return nil, err
		}
		a.advised = q
	}
	// ActiveMQ writes to a connection in order, so a message to ourselves comes behind all advisories so far.
	if err := a.replies.ask(ctx, request(replyQueue), ignore); err != nil {
		return nil, err
	}
	return a.advised.list()
}

func (q *advisedQueues) note(m *client.Message) {
	event, _ := advisory.Decode(m.Get, m.Body)
	info, readable := event.Body.(advisory.DestinationInfo)
	q.mu.Lock()
	defer q.mu.Unlock()
	q.advised = q.advised || readable
	if address := message.Address(info.Destination); info.Removed {
		delete(q.queues, address)
	} else if isMovable(address) {
		q.queues[address] = true
	}
}

func (q *advisedQueues) list() (all []Stock, err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if !q.advised {
		return nil, blind(`ActiveMQ has no statistics plugin, and sends no advisories: set advisorySupport="true" on it`)
	}
	for _, address := range slices.Sorted(maps.Keys(q.queues)) {
		all = append(all, Stock{Item: Item{Address: address}})
	}
	return all, nil
}

func (a *activeMQ) subscriptions(ctx context.Context) (all []Stock, err error) {
	conn, err := a.replies.end.get(ctx)
	if err != nil {
		return nil, err
	} else if conn.Server().Protocol != client.OpenWire {
		return nil, blind("ActiveMQ lists them only over OpenWire: use tcp://")
	}
	listed, err := client.DurableSubscriptions(ctx, conn.Server(), "")
	if errors.Is(err, client.ErrNotListed) {
		return nil, blindSpotError{err}
	}
	for _, s := range listed {
		all = append(all, Stock{Item: Item{s.Topic, s.ClientID, s.Name}, Selector: s.Selector, NoLocal: s.NoLocal})
	}
	return all, err
}

// count browses, which also shows what consumers hold. ActiveMQ ends a browse early when it has shown a page of 400 or
// its memory is full, so only a short one is exact.
func (a *activeMQ) count(ctx context.Context, queue message.Address, limit int) (Count, error) {
	conn, err := a.replies.end.get(ctx)
	if err != nil {
		return Count{}, err
	}
	const page, mostBytes = 200, 32 << 20
	var seen, bytes atomic.Int64
	over := make(chan bool, 1) // It says whether the queue's end was reached.
	browser := &client.Subscription{ID: rand.Text(), From: string(queue), Browse: true, SizeOnly: true, Prefetch: limit + 1, Deliver: func(m *client.Message) {
		size, _ := m.Headers["content-length"].(int)
		if !m.End {
			seen.Add(1)
			bytes.Add(int64(size))
		}
		if m.End || seen.Load() == int64(limit) || bytes.Load() > mostBytes {
			select {
			case over <- m.End:
			default:
			}
		}
	}}
	if err := attach(ctx, conn, browser); err != nil {
		return Count{}, err
	}
	waiting, cancel := within(ctx)
	defer cancel()
	select {
	case ended := <-over:
		count := seen.Load()
		return Count{count, ended && count < page}, conn.Detach(waiting, browser, false)
	case <-waiting.Done():
		conn.Drop()
		return Count{}, context.Cause(waiting)
	}
}
