package bridge

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sluicemq/sluice/internal/client"
)

// inventory is what the source has of the chosen items.
type inventory struct {
	stocks []Stock
	// blindSpots say what may be there unseen.
	blindSpots []string
}

func (s *inventory) cannot(what string, cause error, advice string) {
	s.blindSpots = append(s.blindSpots, fmt.Sprintf("cannot list %s: %v%s", what, cause, advice))
}

// wants reports whether any choice is of a kind. With no choices, all kinds are wanted.
func (b *bridge) wants(kind func(Choice) bool) bool {
	return len(b.Choices) == 0 || slices.ContainsFunc(b.Choices, kind)
}

// takeInventory fails only if the source cannot be reached. It lists subscriptions afresh if their listing is older than since.
func (b *bridge) takeInventory(ctx context.Context, since time.Time) (s inventory, err error) {
	if b.wants(Choice.isQueue) {
		if err := b.listQueues(b.sourceCatalog.queues(ctx, time.Now()), &s); err != nil {
			return s, err
		}
	}
	if b.wants(func(c Choice) bool { return c.Subscription != "" }) {
		if err := b.listSubscriptions(b.sourceCatalog.subscriptions(ctx, since), &s); err != nil {
			return s, err
		}
	}
	for _, c := range b.Choices {
		if c.isTopic() {
			s.stocks = append(s.stocks, Stock{Item: c.Item, into: c.Into})
		}
	}
	slices.SortStableFunc(s.stocks, func(a, b Stock) int { return strings.Compare(a.String(), b.String()) })
	s.stocks = slices.CompactFunc(s.stocks, func(a, b Stock) bool { return a.Item == b.Item })
	if b.wants(func(c Choice) bool { return c.Item == jobs }) {
		s.stocks = append(s.stocks, Stock{Item: jobs})
	}
	return s, nil
}

// chosen returns the listed items that are to move, and notes the choices that name something else.
func (b *bridge) chosen(l listing, kind func(Choice) bool, s *inventory) (all []Stock) {
	for _, stock := range l.all {
		at := slices.IndexFunc(b.Choices, func(c Choice) bool { return c.covers(stock.Item) })
		if at >= 0 {
			stock.into = b.Choices[at].Into
		}
		if at >= 0 || len(b.Choices) == 0 {
			all = append(all, stock)
		}
	}
	for _, c := range b.Choices {
		if _, found := l.find(c.Item); kind(c) && !found && l.err == nil && (!c.isQueue() || !c.Address.IsPattern()) {
			s.blindSpots = append(s.blindSpots, fmt.Sprintf("the source has no %s", c.Item))
		}
	}
	return all
}

func (b *bridge) listQueues(l listing, s *inventory) error {
	if l.err != nil && !isBlindSpot(l.err) {
		return l.err
	}
	for _, stock := range b.chosen(l, Choice.isQueue, s) {
		if stock.Address.IsPattern() && stock.into == "" {
			stock.obstacle = "nothing can be sent to a name with wildcards: name it with ?to=QUEUE"
		}
		s.stocks = append(s.stocks, stock)
	}
	if l.err == nil {
		return nil
	}
	if b.wants(func(c Choice) bool { return c.isQueue() && c.Address.IsPattern() }) {
		s.cannot("queues", l.err, "; or name each queue as an argument")
	}
	for _, c := range b.Choices {
		if c.isQueue() && !c.Address.IsPattern() {
			s.stocks = append(s.stocks, Stock{Item: c.Item, into: c.Into})
		}
	}
	return nil
}

func (b *bridge) listSubscriptions(l listing, s *inventory) error {
	if l.err != nil && !isBlindSpot(l.err) {
		return l.err
	}
	for _, stock := range b.chosen(l, func(c Choice) bool { return c.Subscription != "" }, s) {
		if stock.Address.IsAdvisory() || strings.HasPrefix(stock.ClientID, ownClientID) {
			continue
		}
		if stock.into == "" && slices.ContainsFunc(l.all, func(own Stock) bool { return b.follows(own, stock) }) {
			stock.obstacle = "another bridge moves its topic's traffic, so the target would get messages twice: drain that bridge first"
		}
		s.stocks = append(s.stocks, stock)
	}
	if l.err == nil {
		return nil
	}
	const form = "/topic/NAME?client-id=ID&subscription=NAME&selector=SELECTOR"
	if len(b.Choices) == 0 {
		s.cannot("durable subscriptions", l.err, "; or name each as "+form)
	}
	for _, c := range b.Choices {
		if c.Subscription == "" {
			continue
		}
		stock := Stock{Item: c.Item, into: c.Into, named: true, Selector: *cmp.Or(c.Selector, new(""))}
		if c.Selector == nil {
			stock.obstacle = fmt.Sprintf("its selector is unknown (%v), and another would empty it: add &selector=, with nothing after it if it has none", l.err)
		}
		s.stocks = append(s.stocks, stock)
	}
	return nil
}

// follows reports whether a subscription is that of a bridge which moves the traffic of another's topic to our target.
func (b *bridge) follows(own, other Stock) bool {
	return own.ClientID == b.topicClientID && (own.Address.Matches(other.Address) || other.Address.Matches(own.Address))
}

// Line is what a report says of one item.
type Line struct {
	Stock
	Moved int64
	// AtTarget is what the target holds under the item's name, with whatever else has been sent there.
	AtTarget Count
	// Note says what stands in the way.
	Note string
}

// Report says how the chosen items stand.
type Report struct {
	Lines []Line
	// BlindSpots say what the source may have besides.
	BlindSpots []string
}

// A queue is browsed so far in order to count it, and a drain looks only at its start, since it looks often.
const (
	countLimit = 10_000
	glance     = 100
)

// countSource fills in what the listings have left uncounted.
func (b *bridge) countSource(ctx context.Context, s inventory, limit int) (r Report, err error) {
	r.BlindSpots = s.blindSpots
	for _, stock := range s.stocks {
		line := Line{Stock: stock, Note: stock.obstacle}
		switch {
		case stock.Item == jobs:
			line.Count, err = b.countJobs(ctx, b.source)
		case stock.isQueue() && !stock.Count.Exact:
			line.Count, err = b.sourceCatalog.count(ctx, stock.Address, limit)
		}
		if isBlindSpot(err) {
			line.Note, err = err.Error(), nil
		} else if err != nil {
			return r, err
		}
		r.Lines = append(r.Lines, line)
	}
	return r, nil
}

func (b *bridge) countJobs(ctx context.Context, of *broker) (Count, error) {
	if b.schedulers[of] == nil {
		b.schedulers[of] = newScheduler(of)
	}
	return b.schedulers[of].count(ctx)
}

// countTarget leaves unknown what the target does not tell.
func (b *bridge) countTarget(ctx context.Context, r *Report) {
	now := time.Now()
	for i := range r.Lines {
		line := &r.Lines[i]
		item := line.Item
		if line.into != "" {
			item = Item{Address: line.into}
		}
		var l listing
		switch {
		case item == jobs:
			line.AtTarget, _ = b.countJobs(ctx, b.target)
			continue
		case item.isTopic():
			continue
		case item.isQueue():
			l = b.targetCatalog.queues(ctx, now)
		default:
			l = b.targetCatalog.subscriptions(ctx, now)
		}
		there, found := l.find(item)
		line.AtTarget = there.Count
		switch {
		case !found && l.err == nil:
			line.AtTarget = exactly(0)
		case item.isQueue() && !there.Count.Exact && (found || b.targetProduct == client.RabbitMQ):
			line.AtTarget, _ = b.targetCatalog.count(ctx, item.Address, countLimit)
		}
	}
}
