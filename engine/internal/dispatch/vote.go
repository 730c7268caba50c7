package dispatch

import (
	"slices"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/packed"
)

// votePatience is for how many milliseconds others wait for the outcome of a transaction whose edge has gone.
const votePatience = 2000

// votes finds out how a transaction has ended that this shard has voted on, when its edge cannot say. It is committed if
// all its shards have voted, so a poll goes round them, in the order in which they are listed. One that has not voted
// never will once the poll has passed.
//
// A shard that has committed soon forgets the transaction, and would then spoil a poll. So it announces the commit to
// the next shard, on the courier that the poll takes. Each passes that on, and so it stays ahead all the way round.
type votes struct {
	*term
	agenda       *agenda
	couriers     *couriers
	senders      *senders
	store        *store
	transactions *transactions

	// inherited has those whose Commit the last leader may have answered early, so that their clients count on them.
	inherited []*transaction
	halting   []*transaction // those that have halted queues, oldest first
}

// poll is on its way round the shards of a transaction.
type poll struct {
	name      transactionName
	unanimous bool
	ahead     []link.ShardID // those that it has yet to reach, the last of which began it
}

func (p poll) encode() []byte {
	w := packed.Writer(nil).Uint(p.name.edge).Uint(p.name.number).Uint(number(p.unanimous))
	for _, shard := range p.ahead {
		w = w.Uint(uint64(shard))
	}
	return w
}

func decodePoll(data []byte) poll {
	in := packed.NewReader(data)
	return poll{transactionName{in.Uint(), in.Uint()}, in.Uint() != 0, readShards(&in)}
}

// round lists a transaction's shards from the next one to this one.
func (v *votes) round(tx *transaction) []link.ShardID {
	next := slices.Index(tx.shared.shards, v.Shard) + 1
	return slices.Concat(tx.shared.shards[next:], tx.shared.shards[:next])
}

// announce goes into the entry that commits a transaction. After a restore, that has no shards to tell.
func (v *votes) announce(tx *transaction) {
	if tx.shared.exists() {
		v.transactions.announce(v.round(tx)[0], opDecision, tx.transactionName(), status{stage: committed})
	}
}

func (v *votes) startPoll(tx *transaction) {
	v.passOn(poll{tx.transactionName(), true, v.round(tx)})
}

func (v *votes) passOn(p poll) {
	next := p.ahead[0]
	p.ahead = p.ahead[1:]
	v.couriers.post(next, "", opPoll, p.encode())
}

func (v *votes) takePoll(from link.ShardID, p poll) {
	switch tx := v.transactions.find(p.name); {
	case len(p.ahead) == 0 && p.unanimous:
		v.transactions.takeDecision(p.name, status{stage: committed})
	case len(p.ahead) == 0:
		v.transactions.takeDecision(p.name, abortedWith(link.Abandon))
	case tx != nil && tx.status.stage == voted:
		v.passOn(p)
	default:
		v.transactions.forestall(from, p.name)
		p.unanimous = false
		v.passOn(p)
	}
}

// keepPlaces halts the queues from which a transaction in doubt has taken messages, since those may come back.
func (v *votes) keepPlaces(tx *transaction) {
	v.freePlaces(tx)
	tx.doubtedAt = v.now
	for _, r := range tx.runs {
		if q := v.store.find(r.queue); q != nil && !slices.Contains(tx.halted, q) {
			q.halts++
			tx.halted = append(tx.halted, q)
		}
	}
	v.halting = append(v.halting, tx)
}

func (v *votes) freePlaces(tx *transaction) {
	for _, q := range tx.halted {
		q.halts--
		v.agenda.wake(q)
	}
	tx.halted = nil
}

func (v *votes) tick() {
	for len(v.halting) > 0 && v.now >= v.halting[0].doubtedAt+votePatience {
		v.freePlaces(v.halting[0])
		v.halting = dropFirst(v.halting, 1)
	}
}

func (v *votes) inherit(tx *transaction) {
	tx.doubtedAt = v.now
	v.inherited = append(v.inherited, tx)
}

// unsure lists the inherited transactions that may be confirmed, and have yet to be carried out.
func (v *votes) unsure() []*transaction {
	v.inherited = slices.DeleteFunc(v.inherited, func(tx *transaction) bool {
		return tx.gone || !tx.orphaned() && !tx.edge.mayRepeatEarly()
	})
	return v.inherited
}

func (tx *transaction) orphaned() bool { return tx.edge == nil || tx.edge.departed }

// worthWaitingFor is false once a poll has taken so long that one of the shards seems to be down.
func (v *votes) worthWaitingFor(tx *transaction) bool {
	return tx.edge != nil || v.now < tx.doubtedAt+votePatience
}

// awaited reports whether a queue that looks empty may yet get messages that have been confirmed.
func (v *votes) awaited() bool { return slices.ContainsFunc(v.unsure(), v.worthWaitingFor) }

// holdBack reports whether a Send could overtake confirmed messages. One from the same sender waits for as long as it
// takes, because its number would make those look like repeats.
func (v *votes) holdBack(p *producer, c *link.Command) bool {
	if len(v.inherited) == 0 || c.Flags&link.Early != 0 {
		return false
	}
	return slices.ContainsFunc(v.unsure(), func(tx *transaction) bool {
		return v.senders.hasStaged(tx.ID, p, c) || v.worthWaitingFor(tx) && slices.ContainsFunc(p.carried, tx.sendsTo)
	})
}
