package admin

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"maps"
	"math"
	"slices"
	"sort"
	"strconv"
	"strings"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
)

// A page has DefaultPage rows unless the caller asks for another number, up to MaxPage.
const (
	DefaultPage = 100
	MaxPage     = 1000
)

// Listing asks for a page of a list. A page begins after a row, not at a count of rows, so that a shard need
// never offer more than one page, however deep into the list that is.
type Listing struct {
	Filter, Sort, After string
	Limit               int
	Reverse             bool
}

// Page is a part of a list.
type Page[T any] struct {
	Items   []T            `json:"items"`
	Total   int64          `json:"total"`
	Next    string         `json:"next,omitempty"`
	Missing []link.ShardID `json:"missing_shards,omitempty"`
}

// Order says how the rows of a list are filtered and sorted.
type Order[T any] struct {
	name  func(*T) string // No two rows have the same name.
	texts func(*T, func(string) bool) bool
	ranks map[string]func(*T) int64  // The row with the highest rank comes first.
	keys  map[string]func(*T) string // These sort upwards, as names do.
}

// Each list has an order.
var (
	DestinationOrder = Order[Destination]{
		name:  func(d *Destination) string { return d.Name },
		texts: func(d *Destination, match func(string) bool) bool { return match(d.Name) },
		ranks: map[string]func(*Destination) int64{
			"messages":  func(d *Destination) int64 { return d.Messages },
			"bytes":     func(d *Destination) int64 { return d.Bytes },
			"in_flight": func(d *Destination) int64 { return d.InFlight },
			"consumers": func(d *Destination) int64 { return d.Consumers },
			"producers": func(d *Destination) int64 { return d.Producers },
			"enqueued":  func(d *Destination) int64 { return d.Enqueued },
			"dequeued":  func(d *Destination) int64 { return d.Dequeued },
			"expired":   func(d *Destination) int64 { return d.Expired },
			"in_rate":   func(d *Destination) int64 { return thousandths(d.InRate) },
			"out_rate":  func(d *Destination) int64 { return thousandths(d.OutRate) },
			"oldest":    func(d *Destination) int64 { return age(d.Oldest) },
		},
	}
	ConsumerOrder = Order[Consumer]{
		name: func(c *Consumer) string { return c.ClientID + "\x00" + c.ID },
		texts: func(c *Consumer, match func(string) bool) bool {
			return match(c.ID) || match(c.ClientID) || match(c.User) || match(c.Peer)
		},
		ranks: map[string]func(*Consumer) int64{
			"in_flight": func(c *Consumer) int64 { return c.InFlight },
			"delivered": func(c *Consumer) int64 { return c.Delivered },
			"acked":     func(c *Consumer) int64 { return c.Acked },
			"since":     func(c *Consumer) int64 { return c.Since },
			"prefetch":  func(c *Consumer) int64 { return int64(c.Prefetch) },
			"last_ack":  func(c *Consumer) int64 { return c.LastAck },
		},
		keys: map[string]func(*Consumer) string{
			"peer":     func(c *Consumer) string { return c.Peer },
			"selector": func(c *Consumer) string { return c.Selector },
		},
	}
	SubscriptionOrder = Order[Subscription]{
		name: func(s *Subscription) string {
			return s.Name + "\x00" + s.ClientID + "\x00" + strconv.FormatBool(s.Durable)
		},
		texts: func(s *Subscription, match func(string) bool) bool {
			return match(s.Name) || match(s.ClientID) || slices.ContainsFunc(s.Topics, func(a message.Address) bool { return match(a.Name()) })
		},
		ranks: map[string]func(*Subscription) int64{
			"messages":  func(s *Subscription) int64 { return s.Messages },
			"bytes":     func(s *Subscription) int64 { return s.Bytes },
			"consumers": func(s *Subscription) int64 { return s.Consumers },
			"oldest":    func(s *Subscription) int64 { return age(s.Oldest) },
		},
		keys: map[string]func(*Subscription) string{
			"client": func(s *Subscription) string { return s.ClientID },
			"topics": func(s *Subscription) string { return fmt.Sprint(s.Topics) },
		},
	}
	ConnectionOrder = Order[Connection]{
		name: func(c *Connection) string { return c.ClientID + "\x00" + c.ID },
		texts: func(c *Connection, match func(string) bool) bool {
			return match(c.ID) || match(c.ClientID) || match(c.User) || match(c.Peer) || match(c.Edge)
		},
		ranks: map[string]func(*Connection) int64{
			"consumers": func(c *Connection) int64 { return c.Consumers },
			"producers": func(c *Connection) int64 { return c.Producers },
			"since":     func(c *Connection) int64 { return c.Since },
		},
		keys: map[string]func(*Connection) string{
			"protocol": func(c *Connection) string { return c.Protocol },
			"user":     func(c *Connection) string { return c.User },
			"peer":     func(c *Connection) string { return c.Peer },
			"edge":     func(c *Connection) string { return c.Edge },
		},
	}
)

func thousandths(rate *float64) int64 {
	if rate == nil {
		return 0
	}
	return int64(*rate * 1000)
}

func age(since int64) int64 {
	if since == 0 {
		return 0
	}
	return math.MaxInt64 - since
}

// Sorts lists what the rows can be sorted by.
func (o Order[T]) Sorts() []string {
	return slices.Concat([]string{"name"}, slices.Sorted(maps.Keys(o.keys)), slices.Sorted(maps.Keys(o.ranks)))
}

// Name tells a row from the others. It is the same on every shard that has a part in the row.
func (o Order[T]) Name(row *T) string { return o.name(row) }

// Ranked reports whether a listing is sorted by a figure.
func (o Order[T]) Ranked(l Listing) bool { return o.ranks[l.Sort] != nil }

// Sort puts a whole list in the order that its pages would have.
func (o Order[T]) Sort(rows []T, by string) []T {
	pager, refusal := o.Pager(Listing{Sort: by, Limit: len(rows)})
	if refusal != nil {
		return rows
	}
	pager.Merge(Page[T]{Items: rows})
	return pager.Page().Items
}

// place is where a row is in a list.
type place struct {
	rank int64
	name string
}

// Pager picks one page from rows that come in any order. It holds at most two pages of them.
type Pager[T any] struct {
	// Admit, if it is set, sees each row that passes the filter, and says whether it counts.
	Admit func(name string, rank int64) bool
	// Rerank, if it is set, gives the rank of a row of which the offered one has only some figures.
	Rerank func(name string, rank int64) int64

	order       Order[T]
	rank        func(*T) int64
	match       func(string) bool
	byName      bool
	reverse     bool
	limit       int
	after, last *place // No row outside them can be on the page.
	page        Page[T]
	row         T // An offered row is copied here, which keeps it off the heap.
}

// Pager starts a page.
func (o Order[T]) Pager(l Listing) (*Pager[T], *link.Error) {
	p := &Pager[T]{order: o, rank: o.ranks[l.Sort], match: matcher(l.Filter), limit: cmp.Or(l.Limit, DefaultPage), page: Page[T]{Items: []T{}}}
	p.reverse = l.Reverse
	p.byName = l.Sort == "" || l.Sort == "name"
	key := o.keys[l.Sort]
	if key != nil {
		p.order.name = func(row *T) string { return key(row) + "\x00" + o.name(row) }
	}
	if p.byName || key != nil {
		p.rank = func(*T) int64 { return 0 }
	} else if p.rank == nil {
		return nil, link.Errorf(link.Invalid, "cannot sort by %.40q: pick one of %s", l.Sort, strings.Join(o.Sorts(), ", "))
	}
	if l.After != "" {
		p.after = readCursor(l.After)
		if p.after == nil {
			return nil, BadCursor(l.After)
		}
	}
	return p, nil
}

// readCursor returns nil for a text that is none.
func readCursor(cursor string) *place {
	text, _ := base64.RawURLEncoding.DecodeString(cursor) // Even a part of a cursor names a place.
	number, name, found := strings.Cut(string(text), " ")
	rank, err := strconv.ParseInt(number, 10, 64)
	if !found || err != nil {
		return nil
	}
	return &place{rank, name}
}

// IsPast reports whether the page begins further on than one that had another cursor.
func (p *Pager[T]) IsPast(cursor string) bool {
	other := readCursor(cursor)
	return other != nil && p.after != nil && p.compare(*p.after, *other) > 0
}

// BadCursor refuses a value of "after".
func BadCursor(after string) *link.Error {
	return link.Errorf(link.Invalid, "after=%.40q is not the `next` of a page", after)
}

func matcher(filter string) func(string) bool {
	if pattern := message.Queue.Address(filter); pattern.IsPattern() {
		return func(text string) bool { return pattern.Matches(message.Queue.Address(text)) }
	}
	filter = strings.ToLower(filter)
	return func(text string) bool { return filter == "" || strings.Contains(strings.ToLower(text), filter) }
}

func (p *Pager[T]) place(row *T) place {
	at := place{p.rank(row), p.order.name(row)}
	if p.Rerank != nil {
		at.rank = p.Rerank(at.name, at.rank)
	}
	return at
}

func (p *Pager[T]) compare(a, b place) int {
	if p.reverse {
		a, b = b, a
	}
	return cmp.Or(cmp.Compare(b.rank, a.rank), strings.Compare(a.name, b.name))
}

// Skips is a short cut for a row that is costly to make, and is filtered by its name alone. It reports whether the
// name settles the matter, in which case the row must not be offered.
func (p *Pager[T]) Skips(name string) bool {
	if !p.match(name) {
		return true
	}
	if p.byName && p.outside(place{name: name}) {
		p.page.Total++
		return true
	}
	return false
}

// Resumes reports whether the page goes on from a name in the order of names, and how many rows from there settle it.
func (p *Pager[T]) Resumes() (after string, rows int, ok bool) {
	if !p.byName || p.after == nil || p.after.rank != 0 {
		return "", 0, false
	}
	return p.after.name, p.limit + 1, true
}

// Matches reports whether a text passes the filter.
func (p *Pager[T]) Matches(text string) bool { return p.match(text) }

// SetTotal says how many rows pass the filter, after only some have been offered.
func (p *Pager[T]) SetTotal(rows int) { p.page.Total = int64(rows) }

func (p *Pager[T]) outside(at place) bool {
	return p.after != nil && p.compare(at, *p.after) <= 0 || p.last != nil && p.compare(at, *p.last) > 0
}

// Offer considers a row.
func (p *Pager[T]) Offer(row T) {
	p.row = row
	if !p.order.texts(&p.row, p.match) || p.Admit != nil && !p.Admit(p.order.name(&p.row), p.rank(&p.row)) {
		return
	}
	p.page.Total++
	if p.outside(p.place(&p.row)) {
		return
	}
	p.page.Items = append(p.page.Items, row)
	if len(p.page.Items)/2 > p.limit {
		p.trim()
	}
}

// Following returns as many of a whole list's rows, which are in order, as settle the page.
func (p *Pager[T]) Following(rows []T) []T {
	first := sort.Search(len(rows), func(i int) bool { return !p.outside(p.place(&rows[i])) })
	return rows[first:min(first+p.limit+1, len(rows))]
}

// Merge considers the page that another Pager has made for the same Listing.
func (p *Pager[T]) Merge(other Page[T]) {
	p.page.Items = append(p.page.Items, other.Items...)
	p.page.Total += other.Total
	p.page.Next = cmp.Or(p.page.Next, other.Next)
}

func (p *Pager[T]) trim() {
	rows := make([]*T, len(p.page.Items)) // The rows are large, so pointers to them are sorted.
	for i := range rows {
		rows[i] = &p.page.Items[i]
	}
	slices.SortFunc(rows, func(a, b *T) int { return p.compare(p.place(a), p.place(b)) })
	kept := make([]T, min(len(rows), p.limit), len(rows))
	for i := range kept {
		kept[i] = *rows[i]
	}
	p.page.Items = kept
	if len(rows) > p.limit || p.page.Next != "" && len(kept) > 0 {
		last := p.place(&kept[len(kept)-1])
		p.last = &last
		p.page.Next = base64.RawURLEncoding.EncodeToString(fmt.Appendf(nil, "%d %s", last.rank, last.name))
	}
}

// Page is the result.
func (p *Pager[T]) Page() Page[T] {
	p.trim()
	return p.page
}
