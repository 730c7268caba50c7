package session

import (
	"context"
	"errors"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/internal/access"
	"github.com/sluicemq/sluice/internal/audit"
)

// Delete removes a queue or a topic as an operator would, once all earlier commands are done. It is no fault if there
// is none. There is no Input until the reply.
func (c *Conn) Delete(address message.Address, reply Reply) {
	record := c.newRecord(audit.Delete, address)
	if err := c.login.user.Check(access.Manage, address); err != nil {
		record.Outcome = audit.Refused
		record.Reason = err.Error()
		c.record(record, 0)
		c.replies.refuse(reply, link.Errorf(link.Forbidden, "%v", err))
		return
	}
	c.reader.deleting = true
	reply = c.replies.keep(reply)
	c.Barrier(Then(func(*link.Error) {
		go func() {
			refusal := c.edge.delete(address, record)
			c.locked(func() {
				c.reader.deleting = false
				if c.phase == serving {
					c.record(record, 0)
					c.replies.tell(reply, refusal)
				}
			})
		}()
	}))
}

// delete ends, at the latest, with the edge.
func (e *Edge) delete(address message.Address, record *audit.Record) *link.Error {
	ctx, cancel := context.WithTimeout(e.life, e.config.Limits.LeaderTimeout)
	defer cancel()
	count, err := e.config.Delete(audit.With(ctx, record), address)
	record.Count = count
	record.End(err)
	refusal, refused := errors.AsType[*link.Error](err)
	switch {
	case err == nil || refused && refusal.Code == link.NotFound:
		return nil
	case refused:
		return refusal
	}
	return link.Errorf(link.Unavailable, "cannot delete %s: %v", address, err)
}
