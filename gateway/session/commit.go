package session

import (
	"cmp"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/packed"
)

// commitStage is how far the commit of a transaction on several shards has come.
type commitStage uint8

const (
	working commitStage = iota
	preparing
	deciding
	failed // some of its work never reached its shard
)

var errIncomplete = link.Errorf(link.Unavailable, "part of the work could not reach its shard, so none of it was done")

func (c *Conn) routeCommit(command *link.Command) (gone bool) {
	t := c.openPath(command.Tx)
	if t.stage == working && len(t.legs) <= 1 {
		c.postToAll(t.legs, command)
		return true
	}
	refusal, over := c.commitAcross(t, *command)
	if refusal != nil && refusal.Code != link.Blocked {
		c.postToAll(t.legs, &link.Command{Op: link.Abort, Tx: t.id, Outcome: command.Outcome})
	}
	c.turnBack(command, refusal)
	return over
}

// commitAcross takes the next step. After a refusal the transaction is still open, to be aborted or tried again.
func (c *Conn) commitAcross(t *path, commit link.Command) (refusal *link.Error, over bool) {
	home := c.home()
	others := func(do func(*leg, link.Command), op link.Op) {
		for _, l := range t.legs {
			if command := commit; l != home {
				command.Op = op
				do(l, command)
			}
		}
	}
	switch {
	case t.stage == failed:
		return errIncomplete, true
	case c.givenUp: // the client is not told either way, and the shards can agree without us
		others(c.inform, link.Doubt)
		c.inform(home, link.Command{Op: link.Abort, Tx: t.id, Outcome: link.Abandon})
		return nil, true
	case t.stage == working:
		others(c.probe, link.Prepare)
		t.stage = preparing
	case !allIdle(t.legs) || t.stage == deciding && !home.idle():
	case t.stage == preparing:
		var shards packed.Writer
		others(func(l *leg, _ link.Command) {
			shards = shards.Uint(uint64(l.shard))
			if refusal == nil || refusal.Code == link.Blocked {
				refusal = cmp.Or(refusalIn(&l.reply), refusal)
			}
		}, link.Prepare)
		t.stage = working
		if refusal != nil {
			return refusal, true
		}
		t.stage, commit.Data = deciding, shards
		c.probe(home, commit)
	default:
		t.stage, refusal = working, refusalIn(&home.reply)
		if refusal == nil {
			others(c.inform, link.Commit)
		}
		return refusal, true
	}
	return nil, false
}
