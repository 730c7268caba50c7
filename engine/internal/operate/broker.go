package operate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/sluicemq/sluice/engine/admin"
	"github.com/sluicemq/sluice/engine/internal/dispatch"
	"github.com/sluicemq/sluice/engine/internal/index"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/internal/access"
	"github.com/sluicemq/sluice/internal/audit"
	"github.com/sluicemq/sluice/internal/backoff"
)

const (
	// settlePatience is how long a request waits for something that is under way, such as a queue's creation.
	settlePatience = 2 * time.Second
	settlePause    = 10 * time.Millisecond
	// shardPatience keeps one shard without a leader from holding up the lists of all.
	shardPatience = 3 * time.Second
	maxReason     = 1024
)

// Broker implements admin.Broker with a function that has a shard's leader answer a question.
type Broker func(context.Context, Question) (Answer, error)

func (b Broker) ask(ctx context.Context, q Question) (Answer, error) {
	a, err := b(ctx, q)
	if err == nil && a.Refusal != nil {
		err = a.Refusal
	}
	return a, err
}

// settle repeats an attempt for as long as it is Blocked, within reason.
func settle(ctx context.Context, attempt func() error) error {
	ctx, cancel := context.WithTimeout(ctx, settlePatience)
	defer cancel()
	for pauses := (backoff.Backoff{First: settlePause, Max: settlePause}); ; {
		err := attempt()
		if !refused(err, link.Blocked) {
			return err
		}
		if !pauses.Wait(ctx) {
			return err
		}
	}
}

func refused(err error, code link.Code) bool {
	refusal, ok := errors.AsType[*link.Error](err)
	return ok && refusal.Code == code
}

// askHost asks the shard that has q.Address.
func (b Broker) askHost(ctx context.Context, q Question) (a Answer, err error) {
	where := Question{Topic: finding, Address: q.Address}
	if q.Topic == sending {
		where.Topic = providing
	}
	err = settle(ctx, func() error {
		found, err := b.ask(ctx, where)
		q.Shard = found.Host
		if err == nil {
			a, err = b.ask(ctx, q)
			a.Host = q.Shard
		}
		return err
	})
	return a, err
}

// askAll asks home, and then the other shards all at once.
func (b Broker) askAll(ctx context.Context, q Question) (answers []Answer, missing []link.ShardID, err error) {
	home, err := b.ask(ctx, q)
	if err != nil {
		return nil, nil, err
	}
	answers, missing = b.askEach(ctx, home.Others, q)
	return append([]Answer{home}, answers...), missing, nil
}

// askEach asks some shards all at once, and lists those that do not answer.
func (b Broker) askEach(ctx context.Context, shards []link.ShardID, q Question) (answers []Answer, missing []link.ShardID) {
	ctx, cancel := context.WithTimeout(ctx, shardPatience)
	defer cancel()
	var mu sync.Mutex
	var asking sync.WaitGroup
	for _, shard := range shards {
		theirs := q
		theirs.Shard = shard
		asking.Go(func() {
			a, err := b.ask(ctx, theirs)
			mu.Lock()
			defer mu.Unlock()
			if err != nil {
				missing = append(missing, shard)
			} else {
				answers = append(answers, a)
			}
		})
	}
	asking.Wait()
	slices.Sort(missing)
	return answers, missing
}

// Overview implements admin.Broker.
func (b Broker) Overview(ctx context.Context) (admin.Overview, error) {
	answers, missing, err := b.askAll(ctx, Question{Topic: overview})
	if err != nil {
		return admin.Overview{}, err
	}
	all := answers[0].Overview
	for _, a := range answers[1:] {
		o := a.Overview
		all.Add(o.Counts)
		all.InQueues.Add(o.InQueues)
		all.Published += o.Published
		all.Delivered += o.Delivered
		all.Scheduled += o.Scheduled
		all.DiskBytes += o.DiskBytes
		all.DiskFull = cmp.Or(all.DiskFull, o.DiskFull)
	}
	all.Missing = missing
	return all, nil
}

// Destinations implements admin.Broker. Rates are measured between requests, so an order by rate may take two.
func (b Broker) Destinations(ctx context.Context, ofTopics bool, l admin.Listing) (admin.Page[admin.Destination], error) {
	page, err := b.destinations(ctx, ofTopics, l)
	unmeasured := func(d admin.Destination) bool { return d.InRate == nil && !d.Moving }
	if err == nil && strings.HasSuffix(l.Sort, "_rate") && slices.ContainsFunc(page.Items, unmeasured) {
		time.Sleep(time.Second)
		return b.destinations(ctx, ofTopics, l)
	}
	return page, err
}

func (b Broker) destinations(ctx context.Context, ofTopics bool, l admin.Listing) (page admin.Page[admin.Destination], err error) {
	if ofTopics {
		return topicList.ask(ctx, b, Question{Topic: topics, Listing: l})
	}
	answers, missing, err := b.askAll(ctx, Question{Topic: queues, Listing: l})
	if err != nil {
		return page, err
	}
	pager, _ := admin.DestinationOrder.Pager(l) // home has accepted the listing
	for _, a := range answers {
		pager.Merge(a.Destinations)
	}
	page = pager.Page()
	for _, a := range answers {
		for _, left := range a.Leaving {
			if i := slices.IndexFunc(page.Items, func(d admin.Destination) bool { return d.Address == left.Address }); i >= 0 {
				page.Items[i].Add(left.Counts)
			}
		}
	}
	page.Missing = missing
	return page, nil
}

// Destination implements admin.Broker.
func (b Broker) Destination(ctx context.Context, address message.Address) (admin.Destination, error) {
	a, err := b.askHost(ctx, Question{Topic: describing, Address: address})
	if err == nil && address.IsTopic() {
		answers, _, err := b.askAll(ctx, Question{Topic: describingPart, Address: address})
		if err != nil {
			return admin.Destination{}, err
		}
		for _, part := range answers[1:] {
			if part.Destination.Address != "" {
				addToTopic(&answers[0].Destination, &part.Destination)
			}
		}
		return answers[0].Destination, nil
	}
	if err == nil && !address.IsTopic() && a.Destination.Moving { // the list has what is still on the old shard too
		page, err := b.Destinations(ctx, false, admin.Listing{Filter: address.Name(), Limit: admin.MaxPage})
		if i := slices.IndexFunc(page.Items, func(d admin.Destination) bool { return d.Address == address }); err == nil && i >= 0 {
			return page.Items[i], nil
		}
	}
	return a.Destination, err
}

// Consumers implements admin.Broker.
func (b Broker) Consumers(ctx context.Context, of message.Address, l admin.Listing) (admin.Page[admin.Consumer], error) {
	q := Question{Topic: consumers, Address: of, Listing: l}
	a, err := b.askHost(ctx, q)
	if err == nil && of.IsTopic() && a.Host != link.Home {
		return subscriberList.ask(ctx, b, q)
	}
	return a.Consumers, err
}

// Subscriptions implements admin.Broker.
func (b Broker) Subscriptions(ctx context.Context, of message.Address, l admin.Listing) (admin.Page[admin.Subscription], error) {
	return subscriptionList.ask(ctx, b, Question{Topic: subscriptions, Address: of, Listing: l})
}

// Connections implements admin.Broker.
func (b Broker) Connections(ctx context.Context, l admin.Listing) (admin.Page[admin.Connection], error) {
	a, err := b.ask(ctx, Question{Topic: connections, Listing: l})
	return a.Connections, err
}

// Transactions implements admin.Broker.
func (b Broker) Transactions(ctx context.Context, l admin.Listing) (admin.Page[admin.Transaction], error) {
	a, err := b.ask(ctx, Question{Topic: transactions, Listing: l})
	return a.Transactions, err
}

// Resolve implements admin.Broker. Once home has decided, the other shards follow as soon as they can be reached.
func (b Broker) Resolve(ctx context.Context, xid link.XID, commit bool) (admin.Outcome, error) {
	_, err := b.ask(ctx, Question{Topic: resolving, XID: xid, Commit: commit})
	return done(1), err
}

// Audit implements admin.Broker.
func (b Broker) Audit(ctx context.Context, r audit.Record) error {
	_, err := b.ask(ctx, Question{Topic: auditing, Record: r})
	return err
}

// Browse implements admin.Broker.
func (b Broker) Browse(ctx context.Context, queue message.Address, wanted admin.Browsing) (page admin.Page[admin.Message], err error) {
	at, err := strconv.ParseUint(cmp.Or(wanted.After, "0"), 36, 64)
	if err != nil {
		return page, admin.BadCursor(wanted.After)
	}
	a, err := b.askHost(ctx, Question{Topic: browsing, Address: queue, Browsing: wanted, Scan: dispatch.Scan{At: index.Key(at)}})
	page.Items = append([]admin.Message{}, a.Messages...)
	page.Total = a.Scan.Total
	if !a.Scan.Done {
		page.Next = strconv.FormatUint(uint64(a.Scan.At), 36)
	}
	return page, err
}

// Send implements admin.Broker.
func (b Broker) Send(ctx context.Context, to message.Address, described admin.Message) (admin.Sent, error) {
	m, refusal := compose(to, described)
	if refusal != nil {
		return admin.Sent{}, refusal
	}
	_, err := b.askHost(ctx, Question{Topic: sending, Address: to, Message: m.Append(nil), Request: rand.Uint64()})
	return admin.Sent{ID: m.Property("JMSMessageID").String()}, err
}

// Clear implements admin.Broker.
func (b Broker) Clear(ctx context.Context, c admin.Clearing, progress func(admin.Outcome)) (admin.Outcome, error) {
	if err := b.prepareClearing(ctx, c); err != nil {
		return admin.Outcome{}, err
	}
	outcome, err := b.scanQueue(ctx, clearing, c, progress)
	if err != nil && outcome.Count > 0 {
		err = fmt.Errorf("the %s stopped after %d messages: %w", c.Action, outcome.Count, err)
	}
	return outcome, err
}

// CheckClear implements admin.Broker.
func (b Broker) CheckClear(ctx context.Context, c admin.Clearing, progress func(admin.Outcome)) (admin.Outcome, error) {
	return b.scanQueue(ctx, counting, c, progress)
}

func (b Broker) scanQueue(ctx context.Context, work topic, c admin.Clearing, progress func(admin.Outcome)) (_ admin.Outcome, err error) {
	scan := dispatch.Scan{Request: rand.Uint64()}
	for err == nil && !scan.Done {
		var a Answer
		a, err = b.askHost(ctx, Question{Topic: work, Address: c.Queue, Clearing: c, Scan: scan})
		if a.Scan.Request != 0 {
			scan = a.Scan
		}
		if err == nil && !scan.Done {
			progress(outcomeOf(scan.Tally))
		}
	}
	return outcomeOf(scan.Tally), err
}

func (b Broker) prepareClearing(ctx context.Context, c admin.Clearing) error {
	switch {
	case c.Limit < 0:
		return link.Errorf(link.Invalid, "the limit is a number of messages, or 0 for all")
	case (c.Target != "") != (c.Action == admin.Moving):
		return link.Errorf(link.Invalid, `a move needs a queue to move "to", and nothing else takes one`)
	case c.Action != admin.Moving:
		return nil
	case c.Target == c.Queue || c.Target.IsTemporary():
		return link.Errorf(link.Invalid, "cannot move messages to %q: name another queue, which is not a temporary one", admin.NameOf(c.Target))
	}
	// The target is made last, so that a move which is refused leaves nothing behind.
	_, err := b.askHost(ctx, Question{Topic: checkingMove, Address: c.Queue, Clearing: c})
	if err == nil {
		_, err = b.ask(ctx, Question{Topic: providing, Address: c.Target})
	}
	return err
}

// Pause implements admin.Broker. Home knows of a pause for longer than the queue's shard, and so never moves it.
func (b Broker) Pause(ctx context.Context, queue message.Address, paused bool) (admin.Destination, error) {
	q := Question{Topic: pausing, Address: queue, Paused: paused}
	first, second := b.ask, b.askHost
	if !paused {
		first, second = second, first
	}
	_, err := first(ctx, q)
	if err == nil {
		_, err = second(ctx, q)
	}
	if err != nil {
		return admin.Destination{}, err
	}
	return b.Destination(ctx, queue)
}

// Declare implements admin.Broker.
func (b Broker) Declare(ctx context.Context, address message.Address) (admin.Destination, error) {
	if _, err := b.ask(ctx, Question{Topic: declaring, Address: address}); err != nil {
		return admin.Destination{}, err
	}
	return b.Destination(ctx, address)
}

// Delete implements admin.Broker. The jobs go after the destination, so that a refusal costs none. A shard that does
// not answer is passed over, since it can have only forwarded ones.
func (b Broker) Delete(ctx context.Context, address message.Address) (admin.Outcome, error) {
	outcome, err := b.remove(ctx, address)
	if err != nil {
		return outcome, err
	}
	if _, err := b.cancelEverywhere(ctx, Question{Address: address}, &outcome.Jobs); err != nil {
		return outcome, fmt.Errorf("%q is deleted, but may still have scheduled messages: use `sluice jobs cancel`: %w", address.Name(), err)
	}
	if outcome.Jobs > 0 {
		again, _ := b.remove(ctx, address) // It is there only if one of them has fired meanwhile, or a client wants it.
		outcome.Count += again.Count
	}
	return outcome, nil
}

func (b Broker) remove(ctx context.Context, address message.Address) (admin.Outcome, error) {
	a, err := b.askHost(ctx, Question{Topic: deleting, Address: address})
	if err == nil { // let home hear of it, unless the queue is made again at once
		_, _ = b.askHost(ctx, Question{Topic: describing, Address: address})
	}
	return done(a.Count), err
}

// Unsubscribe implements admin.Broker.
func (b Broker) Unsubscribe(ctx context.Context, id string, by *access.User) (admin.Outcome, error) {
	_, elsewhere, err := b.countSubscription(ctx, id, by)
	if err != nil {
		return done(0), err
	}
	a, err := b.ask(ctx, Question{Topic: unsubscribing, Subscription: id, By: by})
	if err != nil {
		return done(0), err
	}
	return done(a.Count + elsewhere), nil
}

// CheckUnsubscribe implements admin.Broker.
func (b Broker) CheckUnsubscribe(ctx context.Context, id string, by *access.User) (admin.Outcome, error) {
	atHome, elsewhere, err := b.countSubscription(ctx, id, by)
	return done(atHome + elsewhere), err
}

// countSubscription counts the messages of a durable subscription, if a user may delete it.
func (b Broker) countSubscription(ctx context.Context, id string, by *access.User) (atHome, elsewhere int64, err error) {
	found, err := b.ask(ctx, Question{Topic: checkingUnsubscribe, Subscription: id, By: by})
	if err != nil {
		return 0, 0, err
	}
	answers, _, err := b.askAll(ctx, Question{Topic: countingPart, Durable: found.Durable})
	if err != nil {
		return 0, 0, err
	}
	for _, a := range answers[1:] {
		elsewhere += a.Count
	}
	return answers[0].Count, elsewhere, nil
}

// Disconnect implements admin.Broker. It tells the edge again until the connection is gone, since a failover may
// lose the word.
func (b Broker) Disconnect(ctx context.Context, id, reason string) (admin.Outcome, error) {
	if len(reason) > maxReason {
		return admin.Outcome{}, link.Errorf(link.Invalid, "a reason has at most %d bytes", maxReason)
	}
	number, _ := strconv.ParseUint(strings.TrimPrefix(id, "ID:"), 16, 64) // no connection has zero
	q := Question{Topic: evicting, Name: id, Connection: message.ConnectionID(number), Reason: strings.TrimSuffix("closed by an operator: "+reason, ": ")}
	found := false
	err := settle(ctx, func() error {
		a, err := b.ask(ctx, q)
		if err == nil && a.Evicted != 0 {
			found = true
			q.Name, q.Connection = "", a.Evicted // A client that reconnects by itself comes back under the same name.
			return link.Errorf(link.Blocked, "connection %s has been told to close, and will go once the broker has taken all that it sent", id)
		} else if err == nil && !found {
			return link.Errorf(link.NotFound, "there is no connection %.40q: `sluice connections` lists them", id)
		}
		return err
	})
	return done(1), err
}

func done(count int64) admin.Outcome {
	return admin.Outcome{Count: count, Examined: count, Total: count, Done: true}
}
