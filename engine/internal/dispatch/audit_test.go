package dispatch_test

import (
	"encoding/json"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/advisory"
	"github.com/sluicemq/sluice/engine/internal/dispatch"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/internal/audit"
)

// auditLog reads the whole audit log, as a collector does.
func (c *client) auditLog() (all audit.Page) {
	for after, more := uint64(0), true; more; {
		replies := c.subscribe("queue://replies")
		c.send("queue://"+advisory.StatisticsAudit, "", header(advisory.RequestChangedSince, strconv.FormatUint(after, 10)),
			func(m *message.Message) { m.ReplyTo = "queue://replies" })
		reply, err := advisory.DecodeMap(replies.inbox[0].Body)
		c.check(err)
		var page audit.Page
		c.check(json.Unmarshal([]byte(reply.Text(advisory.KeyAuditPage)), &page))
		for _, record := range page.Records {
			all.Records = append(all.Records, record)
			after = record.Revision
		}
		all.Dropped, more = page.Dropped, page.More
		replies.ackAll()
		replies.unsubscribe()
	}
	return all
}

func (r *rig) audit(records ...audit.Record) {
	r.leader.Begin(r.now, r.next)
	for _, record := range records {
		r.leader.Operator().Audit(record)
	}
	r.step()
}

func TestInterruptedPurgeIsOnRecordWithWhatItRemoved(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.pace = slowPace
	c := r.client()
	c.fill(orders, 600)
	r.setDisk(true, true)
	scan := dispatch.Scan{Request: 1}
	for scan.Count == 0 {
		r.leader.Begin(r.now, r.next)
		r.leader.Audited(audit.Begin("http", "purge", string(orders)), func() {
			r.equal("refused", r.leader.Operator().Clear(&scan, dispatch.Clearing{Action: dispatch.Purge, Queue: orders}) != nil, false)
		})
		r.step()
	}
	r.failover()
	r.setDisk(false, false)
	r.equal("finished", scan.Done, false)
	records := c.auditLog().Records
	r.equal("records", len(records), 1)
	r.equal("outcome", records[0].Outcome, audit.Started)
	r.equal("count", records[0].Count, 600-c.figure(orders, "size"))
}

func TestVersionsOfARecordMayComeInAnyOrder(t *testing.T) {
	inAnyWeather(t, func(r *rig) {
		r.audit(audit.Record{ID: 1, Action: "purge", Count: 5, Outcome: audit.Failed, Reason: "the caller has gone"})
		r.audit(audit.Record{ID: 1, Action: "purge", Count: 9, Outcome: audit.Started})
		r.audit(audit.Record{ID: 1, Action: "purge", Count: 2, Outcome: audit.Started})
		records := r.client().auditLog().Records
		r.equal("records", len(records), 1)
		r.equal("outcome", records[0].Outcome, audit.Failed)
		r.equal("count", records[0].Count, int64(9))
	})
}

func TestFloodOfRefusalsIsCountedAndHidesNoOtherUser(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	var flood []audit.Record
	for id := range uint64(5000) {
		flood = append(flood, audit.Record{ID: id + 1, User: "eve", Action: "purge", Outcome: audit.Refused})
	}
	r.audit(append(flood, audit.Record{ID: 9000, User: "bob", Action: "purge", Outcome: audit.Refused})...)
	r.sleep(2 * time.Second)
	r.failover()
	records := r.client().auditLog().Records
	r.equal("records", len(records), 32)
	r.equal("the other user", records[30].User, "bob")
	r.equal("the rest", records[31].Count, int64(4970))
}

func TestFloodOfBrowsingPushesOutNoChange(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.audit(audit.Record{ID: 1, Action: "purge", Outcome: audit.Done})
	for id := range uint64(1200) {
		r.audit(audit.Record{ID: id + 2, Action: audit.Browse, Arguments: map[string]string{"selector": strings.Repeat("x", 9000)}, Outcome: audit.Done})
	}
	r.checkpoint()
	r.failover()
	log := r.client().auditLog()
	r.equal("the first", log.Records[0].Action, "purge")
	r.equal("the last", log.Records[len(log.Records)-1].ID, uint64(1201))
	r.equal("bounded", len(log.Records) < 1024, true)
	r.equal("the loss is told", log.Records[0].Revision < log.Dropped && log.Dropped < log.Records[1].Revision, true)
}
