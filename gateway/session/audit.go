package session

import (
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/internal/audit"
)

// This file tells the audit log what only the edge knows. The leader records the rest of what clients do.

// newRecord begins the record of something that the client does.
func (c *Conn) newRecord(action string, targets ...message.Address) *audit.Record {
	by := link.Connection{User: c.User(), Verified: true, Peer: c.socket.RemoteAddr().String(), Protocol: c.via.Scheme}
	r := by.Record(action, targets...)
	r.ID = randomID()
	r.Time = c.nowMilli
	return &r
}

// record has the leader write a record, unless it has refused the producer. That is zero if there is none.
func (c *Conn) record(r *audit.Record, producer uint64) {
	c.router.Issue(link.Command{Op: link.Audit, ID: producer, Data: r.Encode()})
}

// countOnRecord counts a message that is imported, or sent by a command. The record begins before the first, and ends
// with the connection.
func (p *Producer) countOnRecord(action string) {
	if p.refusal != nil {
		return
	}
	c, to := p.c, p.targets[0]
	if c.producers.records[to] == nil {
		r := c.newRecord(action, p.targets...)
		c.record(r, p.id)
		put(&c.producers.records, to, &audit.Record{ID: r.ID, Outcome: audit.Done})
	}
	c.producers.records[to].Count++
}

// endRecords ends those of the connection's sends.
func (c *Conn) endRecords() {
	for _, end := range c.producers.records {
		c.record(end, 0)
	}
	c.producers.records = nil
}

// endRecord ends the record that the leader began when the consumer subscribed.
func (k *Consumer) endRecord() {
	k.c.record(&audit.Record{ID: link.RecordID(k.c.id, k.id), Count: k.begun, Outcome: audit.Done}, 0)
}
