package dispatch

import (
	"cmp"
	"encoding/json"
	"slices"

	"github.com/sluicemq/sluice/engine/internal/seglog"
	"github.com/sluicemq/sluice/engine/packed"
	"github.com/sluicemq/sluice/internal/audit"
)

// auditClass parts the audit log, so that no flood of one class pushes out the records of another.
type auditClass uint64

const (
	auditChanges auditClass = iota
	auditTraffic            // what programs do as well as people, such as browsing
	auditRefusals
	auditClasses
)

// auditRoom is the bytes that each class keeps. Every replica of home has them in memory.
var auditRoom = [auditClasses]int{auditChanges: 4 << 20, auditTraffic: 2 << 20, auditRefusals: 1 << 20}

const (
	auditPageBytes = 64 << 10
	// revisionShift leaves room for the records of one millisecond. Revisions follow the clock, so that they rise even
	// after a restore.
	revisionShift = 10
	droppedRecord = "audit/dropped"
)

// auditLog is the latest records, in home's catalogue, which takes them even on a full disk. Reading removes nothing,
// so any number of collectors can follow it, and none can hide a record from another.
type auditLog struct {
	*term

	entries [auditClasses][]auditEntry // oldest first
	bytes   [auditClasses]int
	byID    map[uint64]auditEntry
	latest  uint64     // the highest revision
	gate    seglog.Pos // All its records are safe once this byte is committed.
}

type auditEntry struct {
	revision, id uint64
	class        auditClass
}

func (e auditEntry) key() string { return catalogKey(keyAudit, e.revision, e.id, uint64(e.class)) }

func (al *auditLog) recover(key string) {
	al.index(auditEntry{keyNumber(key, 0), keyNumber(key, 1), auditClass(keyNumber(key, 2))})
}

func (al *auditLog) index(e auditEntry) {
	al.entries[e.class] = append(al.entries[e.class], e)
	al.bytes[e.class] += len(al.log.Catalog[e.key()])
	put(&al.byID, e.id, e)
	al.latest = e.revision
}

func (al *auditLog) read(e auditEntry) (r audit.Record) {
	al.fail(json.Unmarshal(al.log.Catalog[e.key()], &r))
	return r
}

func (al *auditLog) find(id uint64) (r audit.Record, found bool) {
	if e, found := al.byID[id]; found {
		return al.read(e), true
	}
	return r, false
}

// put adds a record at the end. One that replaces another stays in that one's class.
func (al *auditLog) put(r audit.Record, class auditClass) {
	if old, found := al.byID[r.ID]; found {
		class = old.class
		at := firstFrom(al.entries[class], old.revision)
		al.entries[class] = slices.Delete(al.entries[class], at, at+1)
		al.forget(old)
	}
	r.Revision = max(al.latest+1, uint64(al.now)<<revisionShift)
	e := auditEntry{r.Revision, r.ID, class}
	al.log.Set(e.key(), r.Encode())
	al.gate = al.log.Written()
	al.index(e)
	for al.bytes[class] > auditRoom[class] {
		oldest := al.entries[class][0]
		al.entries[class] = dropFirst(al.entries[class], 1)
		al.forget(oldest)
		al.log.Set(recordKey(droppedRecord), numbers(max(al.dropped(), oldest.revision)))
	}
}

func (al *auditLog) forget(e auditEntry) {
	al.bytes[e.class] -= len(al.log.Catalog[e.key()])
	al.log.Unset(e.key())
	delete(al.byID, e.id)
}

func (al *auditLog) dropped() uint64 {
	in := packed.NewReader(al.log.Catalog[recordKey(droppedRecord)])
	return in.Uint()
}

func firstFrom(entries []auditEntry, revision uint64) int {
	at, _ := slices.BinarySearchFunc(entries, revision, func(e auditEntry, revision uint64) int { return cmp.Compare(e.revision, revision) })
	return at
}

// page returns the JSON of an audit.Page, with the first records that follow a revision.
func (al *auditLog) page(after uint64) []byte {
	var records []json.RawMessage
	next, more := al.next(after)
	for room := auditPageBytes; more && room > 0; next, more = al.next(next.revision) {
		stored := al.log.Catalog[next.key()]
		records = append(records, stored)
		room -= len(stored)
	}
	page, err := json.Marshal(map[string]any{"records": records, "more": more, "dropped": al.dropped()})
	al.fail(err)
	return page
}

func (al *auditLog) next(after uint64) (next auditEntry, found bool) {
	for _, entries := range al.entries {
		if at := firstFrom(entries, after+1); at < len(entries) && (!found || entries[at].revision < next.revision) {
			next, found = entries[at], true
		}
	}
	return next, found
}
