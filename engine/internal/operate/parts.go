package operate

import (
	"context"
	"slices"

	"github.com/sluicemq/sluice/engine/admin"
	"github.com/sluicemq/sluice/engine/internal/index"
	"github.com/sluicemq/sluice/engine/link"
)

// partedList is a list of which home has every row, while other shards have parts of the figures.
type partedList[T any] struct {
	order admin.Order[T]
	page  func(*Answer) admin.Page[T]
	add   func(row, part *T)
}

var (
	topicList = partedList[admin.Destination]{admin.DestinationOrder, func(a *Answer) admin.Page[admin.Destination] { return a.Destinations }, addToTopic}

	subscriptionList = partedList[admin.Subscription]{admin.SubscriptionOrder, func(a *Answer) admin.Page[admin.Subscription] { return a.Subscriptions }, addToSubscription}

	subscriberList = partedList[admin.Consumer]{admin.ConsumerOrder, func(a *Answer) admin.Page[admin.Consumer] { return a.Consumers }, addToSubscriber}
)

func addToTopic(row, part *admin.Destination) {
	row.Add(part.Counts)
	row.InRate = addRates(row.InRate, part.InRate)
	row.OutRate = addRates(row.OutRate, part.OutRate)
}

func addRates(a, b *float64) *float64 {
	if a == nil || b == nil {
		return nil
	}
	return new(*a + *b)
}

func addToSubscription(row, part *admin.Subscription) {
	row.Messages += part.Messages
	row.Bytes += part.Bytes
	row.InFlight += part.InFlight
	row.Dispatched += part.Dispatched
	row.Dequeued += part.Dequeued
	row.Oldest = index.Earlier(row.Oldest, part.Oldest)
}

func addToSubscriber(row, part *admin.Consumer) {
	row.InFlight += part.InFlight
	row.Delivered += part.Delivered
	row.Acked += part.Acked
	row.Prefetch = max(row.Prefetch, part.Prefetch)
	row.LastAck = max(row.LastAck, part.LastAck)
}

// joinRanks gives the rank of a row from those of two parts, as the functions above join the figure that it is sorted by.
func joinRanks(sort string, row, part int64) int64 {
	switch sort {
	case "consumers", "producers", "since":
		return row
	case "oldest", "last_ack", "prefetch":
		return max(row, part)
	}
	return row + part
}

// parts says what a Question wants of a shard for a partedList that is sorted by a figure.
type parts struct {
	RanksOnly bool             `json:",omitzero"` // Answer with Ranks, and no rows.
	Elsewhere map[string]int64 `json:",omitzero"` // Sort as if the rows had these ranks of other shards too.
	Only      map[string]bool  `json:",omitzero"` // List only these rows.
}

func instruct[T any](pager *admin.Pager[T], q *Question, a *Answer) {
	switch p := q.Parts; {
	case p.RanksOnly:
		a.Ranks = map[string]int64{}
		pager.Admit = func(name string, rank int64) bool {
			if rank != 0 {
				a.Ranks[name] = rank
			}
			return false
		}
	case p.Elsewhere != nil:
		pager.Rerank = func(name string, rank int64) int64 { return joinRanks(q.Listing.Sort, rank, p.Elsewhere[name]) }
	case p.Only != nil:
		pager.Admit = func(name string, _ int64) bool { return p.Only[name] }
	}
}

// ask returns the page of q.Listing. A shard's own page covers its parts of home's, unless the order is by a figure.
// Then the shards first give their ranks, by which home picks the rows.
func (l partedList[T]) ask(ctx context.Context, b Broker, q Question) (page admin.Page[T], err error) {
	var others []link.ShardID
	if l.order.Ranked(q.Listing) {
		shards, err := b.ask(ctx, Question{Topic: listingShards})
		if err != nil {
			return page, err
		}
		others = shards.Others
	}
	if len(others) == 0 {
		answers, missing, err := b.askAll(ctx, q)
		if err != nil {
			return page, err
		}
		return l.join(answers[0], answers[1:], missing), nil
	}
	q.Parts = parts{RanksOnly: true}
	ranked, unranked := b.askEach(ctx, others, q)
	q.Parts = parts{Elsewhere: map[string]int64{}}
	for _, a := range ranked {
		for name, rank := range a.Ranks {
			q.Parts.Elsewhere[name] = joinRanks(q.Listing.Sort, q.Parts.Elsewhere[name], rank)
		}
	}
	home, err := b.ask(ctx, q)
	if err != nil {
		return page, err
	}
	q.Parts, q.Listing.After = parts{Only: map[string]bool{}}, ""
	for _, row := range l.page(&home).Items {
		q.Parts.Only[l.order.Name(&row)] = true
	}
	answers, missing := b.askEach(ctx, slices.DeleteFunc(others, func(s link.ShardID) bool { return slices.Contains(unranked, s) }), q)
	return l.join(home, answers, slices.Sorted(slices.Values(append(missing, unranked...)))), nil
}

func (l partedList[T]) join(home Answer, others []Answer, missing []link.ShardID) admin.Page[T] {
	page, rows := l.page(&home), map[string]*T{}
	for i := range page.Items {
		rows[l.order.Name(&page.Items[i])] = &page.Items[i]
	}
	for _, a := range others {
		for _, part := range l.page(&a).Items {
			if row := rows[l.order.Name(&part)]; row != nil {
				l.add(row, &part)
			}
		}
	}
	page.Missing = missing
	return page
}
