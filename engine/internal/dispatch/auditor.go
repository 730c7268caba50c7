package dispatch

import (
	"cmp"
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"

	"github.com/sluicemq/sluice/advisory"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/internal/audit"
)

// A user's refusals are recorded one by one up to mostRefusals in refusalWindow milliseconds. One record counts the rest.
const (
	mostRefusals  = 30
	refusalWindow = 60_000
)

// auditor records who has done what. Home has the audit log, and the other shards send it their records by courier.
type auditor struct {
	*term
	advisor  *advisor
	auditLog *auditLog
	couriers *couriers

	current  *audit.Record // the record of the operator's request that is being served, or nil
	lastID   uint64
	refusals map[string]*refusalTally // by user
}

// refusalTally is a user's refusals in one window.
type refusalTally struct {
	since    int64
	recorded int
	rest     audit.Record
	unsaved  bool
}

// serve runs work for a request. If that changes anything, the request's record goes into the same entry.
func (au *auditor) serve(r *audit.Record, work func()) {
	before := au.log.Len()
	au.current = r
	work()
	au.current = nil
	if r != nil && au.log.Len() != before {
		au.write(*r)
	}
}

// count says how many messages the request that is being served has affected so far.
func (au *auditor) count(messages int64) {
	if au.current != nil {
		au.current.Count = messages
	}
}

// write adds a record, or brings it up to date. Its versions may come in any order, and more than once.
func (au *auditor) write(r audit.Record) {
	r = r.Clipped()
	if !au.atHome() {
		au.couriers.post(link.Home, "", opAudit, r.Encode())
		return
	}
	old, known := au.auditLog.find(r.ID)
	r.Time = cmp.Or(old.Time, r.Time) // The history finds a record's versions by it.
	r.Count = max(r.Count, old.Count)
	maps.Copy(r.Arguments, old.Arguments)
	ended := known && old.Outcome != audit.Started
	if ended {
		r.Outcome, r.Reason = old.Outcome, old.Reason
	}
	class := classOf(&r)
	if known && r.Count == old.Count && r.Outcome == old.Outcome || !known && class == auditRefusals && !au.admitRefusal(&r) {
		return
	}
	au.auditLog.put(r, class)
	if r.Outcome != audit.Started && !ended {
		au.announce(&r)
	}
}

func (au *auditor) announce(r *audit.Record) {
	r.Log(au.Log, slog.LevelInfo, "audit")
	au.advisor.advise(notice{topic: advisory.AuditTopic, body: advisory.Null{}})
}

func classOf(r *audit.Record) auditClass {
	switch {
	case r.Outcome == audit.Refused, r.Outcome == audit.Failed && r.Count == 0:
		return auditRefusals
	case slices.Contains([]string{audit.Browse, audit.Export, audit.Import, audit.Send, audit.Receive}, r.Action), r.Action == audit.Unsubscribe && r.Via != "http":
		return auditTraffic
	}
	return auditChanges
}

// admitRefusal reports whether a refusal gets a record of its own. If not, it counts it.
func (au *auditor) admitRefusal(r *audit.Record) bool {
	t := au.refusals[r.User]
	if t == nil {
		t = &refusalTally{since: au.now}
		put(&au.refusals, r.User, t)
	}
	if t.recorded < mostRefusals {
		t.recorded++
		return true
	}
	if t.rest.Count == 0 {
		t.rest = audit.Record{ID: r.ID, Time: r.Time, User: r.User, Peer: r.Peer, Via: r.Via, Action: "flood", Outcome: audit.Refused,
			Reason: fmt.Sprintf("refusals past %d in a minute are only counted", mostRefusals)}
	}
	t.rest.Count += max(r.Count, 1)
	t.unsaved = true
	return false
}

// tick saves the counts of refusals, and ends the windows that are over.
func (au *auditor) tick() {
	for _, user := range slices.Sorted(maps.Keys(au.refusals)) {
		t := au.refusals[user]
		if t.unsaved {
			t.unsaved = false
			au.auditLog.put(t.rest, auditRefusals)
		}
		if au.now-t.since < refusalWindow && au.now >= t.since {
			continue
		}
		delete(au.refusals, user)
		if t.rest.Count > 0 {
			t.rest.Log(au.Log, slog.LevelWarn, "audit")
		}
	}
}

// take writes a record that an edge or another shard has sent. One without an Action ends a record that is there.
func (au *auditor) take(data []byte) {
	var r audit.Record
	if err := json.Unmarshal(data, &r); err != nil {
		au.Log.Error("an audit record is unreadable", "error", err)
	} else if r.Action != "" {
		au.write(r)
	} else if begun, found := au.auditLog.find(r.ID); found {
		begun.Count, begun.Outcome, begun.Reason = r.Count, r.Outcome, r.Reason
		au.write(begun)
	}
}

// ofClient is the record of something that a client has done.
func (au *auditor) ofClient(by *link.Connection, action string, targets ...message.Address) audit.Record {
	au.lastID++
	r := by.Record(action, targets...)
	r.ID = au.Random + au.lastID
	r.Time = au.now
	r.Outcome = audit.Done
	return r
}

// noteRefusal records a client's refusal, if that is for want of a right, and returns it.
func (au *auditor) noteRefusal(by *connection, action string, targets []message.Address, refusal *link.Error) *link.Error {
	// ActiveMQ's client asks for advisories of its own accord, at each connection.
	routine := slices.ContainsFunc(targets, func(a message.Address) bool { return strings.HasPrefix(a.Name(), advisory.Prefix+"Temp") })
	if refusal != nil && refusal.Code == link.Forbidden && !routine {
		r := au.ofClient(&by.Connection, action, targets...)
		r.Outcome = audit.Refused
		r.Reason = refusal.Text
		au.write(r)
	}
	return refusal
}

func (au *auditor) noteFailedLogins(last *link.Connection, count int64) {
	r := au.ofClient(last, "login")
	r.Outcome = audit.Refused
	r.Count = count
	au.write(r)
}

// readingAction says what a consumer does.
func readingAction(s *link.Subscription) string {
	switch {
	case s.Exports:
		return audit.Export
	case s.Browser:
		return audit.Browse
	}
	return audit.Receive
}

// noteReader begins the record of a browser, or of a command's consumer. The edge ends it, since only that knows how
// much the client has had.
func (au *auditor) noteReader(c *consumer) {
	if au.atHome() && (c.Browser || c.connection.IsCommand()) {
		r := au.ofClient(&c.connection.Connection, readingAction(&c.Subscription), c.Sources...)
		r.ID = link.RecordID(c.connection.id, c.id)
		r.Arguments["selector"] = c.Selector
		r.Outcome = audit.Started
		au.write(r)
	}
}

// noteUnsubscribed records that a client has deleted a durable subscription, which held some messages at home.
// It returns the record to which the other shards add theirs, or zero.
func (au *auditor) noteUnsubscribed(by *connection, q *queue, messages int64) (record uint64) {
	if au.current != nil { // An operator has asked, who named it by a number that now means nothing.
		au.current.Arguments["subscription"] = q.filter.Name
		au.current.Arguments["client_id"] = q.clientID
		au.count(messages)
		return 0
	}
	r := au.ofClient(&by.Connection, audit.Unsubscribe, q.filter.Sources...)
	r.Arguments["subscription"] = q.filter.Name
	r.Count = messages
	au.write(r)
	return r.ID
}

// addCount adds messages to a record, if that is still kept.
func (au *auditor) addCount(record uint64, messages int64) {
	if r, found := au.auditLog.find(record); found {
		r.Count += messages
		au.write(r)
		au.announce(&r)
	}
}
