//go:build linux

package scale

import (
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/engine/admin"
	"github.com/sluicemq/sluice/integration/harness"
)

// run gives a command some input, and returns what it prints. That must be so many lines, unless lines is negative.
func (r *rig) run(lines int, input string, args ...string) string {
	p := harness.StartProgram(r, harness.Binary(r), input, args...)
	if status, printed := p.Wait(), strings.Count(p.Stdout(), "\n"); status != 0 || lines >= 0 && printed != lines {
		r.Fatalf("sluice %s has printed %d lines of %d, and ended with %d: %s", args, printed, lines, status, p.Stderr())
	}
	return p.Stdout()
}

func (r *rig) operate(lines int, input string, args ...string) string {
	return r.run(lines, input, append(args, "--url", r.node.HTTP)...)
}

func BenchmarkCommandsOnMessages(b *testing.B) {
	atSizes(b, func(r *rig) {
		bodies, count := strings.Repeat(strings.Repeat("x", small)+"\n", r.size), strconv.Itoa(r.size)
		for _, way := range [][2]string{{"STOMP", "stomp://" + r.node.STOMP}, {"AMQP", "amqp://" + r.node.AMQP}, {"OpenWire", "tcp://" + r.node.OpenWire}} {
			protocol, server := way[0], way[1]
			r.rate("`sluice send` N lines over "+protocol, r.size, func() { r.run(-1, bodies, "send", "q", "--lines", "--server", server) })
			r.rate("`sluice receive --json` them over "+protocol, r.size, func() { r.run(r.size, "", "receive", "q", "--json", "--count", count, "--server", server) })
		}
		r.dial().send(r.size, small, to("/queue/q"))
		var exported string
		r.rate("`sluice browse --json` N messages", r.size, func() { r.operate(-1, "", "browse", "q", "--json", "--limit", "0") })
		r.rate("`sluice export` them", r.size, func() { exported = r.run(r.size, "", "export", "q", "--server", "stomp://"+r.node.STOMP) })
		r.rate("`sluice import` them", r.size, func() { r.run(-1, exported, "import", "--to", "copy", "--server", "stomp://"+r.node.STOMP) })
		r.drain("/queue/copy", r.size)
		r.dial().send(r.size, small, to("/queue/later\nAMQ_SCHEDULED_DELAY:3600000"))
		r.rate("`sluice jobs` lists N", r.size, func() { r.operate(1+r.size, "", "jobs", "--limit", "0") })
	}, 20_000, 200_000)
}

func BenchmarkCommandsThatList(b *testing.B) {
	atSizes(b, func(r *rig) {
		r.dial("client-id", "c").subscribe(r.size, lines("destination:/topic/t.#\nactivemq.subscriptionName:#", itself, itself))
		r.dial().subscribe(r.size, to("/queue/q"))
		r.rate("List N topics by depth, in pages of 1,000", r.size, func() {
			listed := 0
			for after := ""; listed == 0 || after != ""; {
				page := ask[admin.Page[struct{}]](r, http.MethodGet, "/topics?sort=messages&limit=1000&after="+after)
				listed, after = listed+len(page.Items), page.Next
			}
			if listed != r.size {
				r.Fatalf("%d of %d topics are listed", listed, r.size)
			}
		})
		for _, list := range [][]string{{"topics"}, {"subscriptions"}, {"consumers", "q"}} {
			r.rate("`sluice "+list[0]+"` lists N", r.size, func() { r.operate(1+r.size, "", append(list, "--limit", "0")...) })
		}
	}, 5000, 50_000)
}
