package operate

import (
	"context"
	"fmt"
	"math"

	"github.com/sluicemq/sluice/engine/admin"
	"github.com/sluicemq/sluice/engine/internal/dispatch"
)

// rows begins a walk that offers a pager the rows of a list.
type rows[T any] func(*dispatch.Operator, *admin.Pager[T]) dispatch.Walk

// remainder is the rest of a list, in order, as it was when somebody began to read it in the longest pages.
type remainder[T any] struct {
	admin.Page[T]
	leaving []admin.Destination
	after   string // the cursor of the last page that was read from it
}

// list returns the page that a question asks for.
func list[T any](ctx context.Context, d Desk, a *Answer, order admin.Order[T], q *Question, begin rows[T]) (page admin.Page[T], err error) {
	pager, refusal := order.Pager(q.Listing)
	if refusal != nil {
		a.Refusal = refusal
		return page, nil
	}
	instruct(pager, q, a)
	_, _, byName := pager.Resumes()
	hasRoster := byName && (q.Topic == queues || q.Topic == topics)
	if q.Listing.Limit == admin.MaxPage && q.Listing.After != "" && !hasRoster && pager.Admit == nil && pager.Rerank == nil {
		err = readOn(ctx, d, a, order, q, begin, pager)
	} else {
		err = d.walk(ctx, a, func(o *dispatch.Operator) dispatch.Walk { return begin(o, pager) })
	}
	if err == nil {
		page = pager.Page()
	}
	return page, err
}

// readOn takes a page from a remainder, so that reading a whole list walks it twice, and not once for each page.
func readOn[T any](ctx context.Context, d Desk, a *Answer, order admin.Order[T], q *Question, begin rows[T], pager *admin.Pager[T]) error {
	name := fmt.Sprintf("%s %q %q %s %t", q.Topic, q.Address, q.Listing.Filter, q.Listing.Sort, q.Listing.Reverse)
	var rest remainder[T]
	err := d.run(ctx, func(o *dispatch.Operator) {
		rest, _ = o.Kept(name).(remainder[T])
		a.Others = o.OtherShards()
	})
	if err != nil {
		return err
	}
	if !pager.IsPast(rest.after) {
		whole := q.Listing
		whole.Limit = math.MaxInt32 - 1
		all, _ := order.Pager(whole) // The listing has been accepted.
		if err := d.walk(ctx, a, func(o *dispatch.Operator) dispatch.Walk { return begin(o, all) }); err != nil {
			return err
		}
		rest = remainder[T]{Page: all.Page(), leaving: a.Leaving}
	}
	rest.after, a.Leaving = q.Listing.After, rest.leaving
	pager.Merge(admin.Page[T]{Items: pager.Following(rest.Items), Total: rest.Total})
	return d.run(ctx, func(o *dispatch.Operator) { o.Keep(name, rest) })
}
