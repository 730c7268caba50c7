package integration_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/engine/admin"
	"github.com/sluicemq/sluice/integration/stomptest"
)

func TestOperatorListsAndCancelsJobsOnAllShards(t *testing.T) {
	t.Parallel()
	const hour, many = "3600000", 1200
	o, node := shardedOperator(t)
	client := stomptest.Dial(t, o.server.STOMP)
	for range many {
		client.Post(stomptest.Message("/queue/bulk", "later", "persistent", "true", "AMQ_SCHEDULED_DELAY", hour))
	}
	client.Send("/queue/orders,/topic/news", "both", "AMQ_SCHEDULED_DELAY", "1800000")
	client.Send("/queue/orders", "nightly", "AMQ_SCHEDULED_CRON", "0 3 1 1 *")
	client.Send("/queue/ticks", "tick", "AMQ_SCHEDULED_PERIOD", "20", "AMQ_SCHEDULED_REPEAT", "-1")
	client.Disconnect()
	o.sees("and 1 scheduled message.", "delete", "ticks")
	node.Kill()
	node.Restart()

	jobs, ids := pageOf[admin.Job](o, "jobs"), map[string]bool{}
	for _, job := range jobs {
		ids[job.ID] = true
	}
	if len(jobs) != many+3 || len(ids) != many+2 || !slices.IsSortedFunc(jobs, func(a, b admin.Job) int { return int(a.Due - b.Due) }) {
		t.Fatalf("there are %d jobs with %d ids, want %d with %d in the order of their times", len(jobs), len(ids), many+3, many+2)
	}
	o.sees("cron 0 3 1 1 *", "jobs", "orders")
	both := pageOf[admin.Job](o, "jobs", "/topic/news")[0].ID

	o.isRefused("either a job's ID or --all", "jobs", "cancel", "orders")
	o.isRefused("either a job's ID or --all", "jobs", "cancel", "orders", "")
	o.isRefused("is a pattern", "jobs", "cancel", ">", "--all")
	o.isRefused("has no job", "jobs", "cancel", "bulk", both)
	o.sees("Cancelled 1 scheduled message.", "jobs", "cancel", "orders", both)
	o.sees(fmt.Sprintf("Cancelled %d scheduled messages.", many), "jobs", "cancel", "bulk", "--all")

	reader := stomptest.Dial(t, o.server.STOMP)
	reader.Subscribe("/queue/orders")
	o.isRefused("has consumers", "delete", "orders")
	var left []string
	for _, job := range pageOf[admin.Job](o, "jobs") {
		left = append(left, string(job.Destination))
	}
	if got := strings.Join(slices.Sorted(slices.Values(left)), " "); got != "queue://orders topic://news" {
		t.Errorf("the jobs that are left are for %s", got)
	}
	if ticks := pageOf[admin.Destination](o, "queues", "ticks"); len(ticks) > 0 {
		t.Errorf("a job has brought its deleted queue back: %+v", ticks)
	}
}
