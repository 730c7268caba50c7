package operate

import (
	"context"
	"slices"

	"github.com/sluicemq/sluice/engine/admin"
	"github.com/sluicemq/sluice/engine/internal/index"
	"github.com/sluicemq/sluice/engine/link"
)

// wholePage is how many rows are fetched at a time for a list that is needed whole.
const wholePage = 5000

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

// ask returns the page of q.Listing. A shard's own page covers its parts of home's, unless the order is by a figure.
func (l partedList[T]) ask(ctx context.Context, b Broker, q Question) (admin.Page[T], error) {
	answers, missing, err := b.askAll(ctx, q)
	if err != nil {
		return admin.Page[T]{}, err
	}
	page := l.join(answers, missing)
	if len(answers) == 1 || !l.order.Ranked(q.Listing) {
		return page, nil
	}
	pager, _ := l.order.Pager(q.Listing) // Home has accepted the listing.
	q.Listing = admin.Listing{Filter: q.Listing.Filter, Limit: wholePage}
	for more := true; more; more = page.Next != "" {
		page, err = l.ask(ctx, b, q)
		if err != nil {
			return page, err
		}
		for _, row := range page.Items {
			pager.Offer(row)
		}
		missing = append(missing, page.Missing...)
		q.Listing.After = page.Next
	}
	page = pager.Page()
	slices.Sort(missing)
	page.Missing = slices.Compact(missing)
	return page, nil
}

func (l partedList[T]) join(answers []Answer, missing []link.ShardID) admin.Page[T] {
	page, rows := l.page(&answers[0]), map[string]*T{}
	for i := range page.Items {
		rows[l.order.Name(&page.Items[i])] = &page.Items[i]
	}
	for _, a := range answers[1:] {
		for _, part := range l.page(&a).Items {
			if row := rows[l.order.Name(&part)]; row != nil {
				l.add(row, &part)
			}
		}
	}
	page.Missing = missing
	return page
}
