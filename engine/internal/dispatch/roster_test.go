package dispatch_test

import (
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/sluicemq/sluice/engine/internal/dispatch"
	"github.com/sluicemq/sluice/engine/message"
)

func TestPagesFollowChangesWithoutLookingAtEveryQueueAgain(t *testing.T) {
	const queues, limit, changes = 3000, 100, 20
	for _, reverse := range []bool{false, true} {
		r, random, existing := newRig(t), rand.New(rand.NewPCG(1, 2)), map[string]bool{}
		change := func(n int) {
			for range n {
				name := strconv.Itoa(random.IntN(2 * queues))
				if existing[name] {
					_, refusal := r.leader.Operator().Delete(message.Queue.Address(name))
					r.equal("refused", refusal != nil, false)
					delete(existing, name)
				} else {
					_, refusal := r.leader.Operator().Declare(message.Queue.Address(name))
					r.equal("refused", refusal != nil, false)
					existing[name] = true
				}
			}
			r.settle()
		}
		change(queues)
		r.pace = slowPace
		looks, pages := 0, 0
		paging := dispatch.Paging{Reverse: reverse, Limit: limit, Name: func(a message.Address) (string, bool) {
			looks++
			return a.Name(), !a.IsTopic()
		}}
		if reverse {
			paging.After = "z"
		}
		for more := true; more; pages++ {
			var got, want []string
			total := 0
			visit := func(d *dispatch.Destination) { got = append(got, d.Address.Name()) }
			for next := r.leader.Operator().Page(paging, visit, func(n int) { total = n }); !next(); {
				r.leader.Begin(r.now, r.next)
			}
			all := slices.Sorted(maps.Keys(existing))
			if reverse {
				slices.Reverse(all)
			}
			for _, name := range all {
				if len(want) < limit && name != paging.After && name < paging.After == reverse {
					want = append(want, name)
				}
			}
			r.equal("the page", got, want)
			r.equal("the total", total, len(existing))
			if more = len(got) == limit; more {
				paging.After = got[limit-1]
			}
			change(changes)
		}
		if most := queues + pages*changes; looks > most {
			t.Errorf("%d pages took %d looks at a name, want at most %d", pages, looks, most)
		}
	}
}
