package dispatch

import (
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
)

// transactions takes each transaction from its first command to its end.
//
// A transaction is staged, decided and then resolved. What it sends waits in a queue of its own, so its size costs no
// memory. One small record decides it. Resolving may take many entries, and the next leader goes on with it if need be.
//
// A transaction with work on several shards is decided by their votes (vote.go), and a part of an XA branch by home. A shard
// that has voted or prepared cannot end its part by itself.
type transactions struct {
	*term
	cache       *cache
	connections *connections
	couriers    *couriers
	directory   *directory
	duplicates  *duplicates
	edges       *edges
	limits      *limits
	loader      *loader
	mover       *mover
	scheduler   *scheduler
	senders     *senders
	settler     *settler
	store       *store
	topics      *topics
	tracer      *tracer
	undo        *undoLog
	votes       *votes

	byName     map[transactionName]*transaction
	unresolved []*transaction // those that are decided, and that no command waits for
}

// transaction is one shard's part of a transaction.
type transaction struct {
	*queue
	edge    *edge // It is nil once the edge has gone.
	targets []target
	placeOf map[message.Address]uint32 // the index of each address in targets
	runs    []stagedRun
	runsPut uint64 // how many runs it has ever had
	// inBranch says that it is a part of an XA branch at home, and ends only when that does.
	inBranch  bool
	committer *connection // the connection whose Commit is resolving it
	pausedAt  int64       // since when resolving it has waited for topic subscribers, or zero
	doubtedAt int64       // when it began to ask how it has ended, or this leader began
	halted    []*queue    // those that deliver nothing meanwhile
	awaited   bool        // Its edge's Commit or Abort is resolving it.
	refusal   *link.Error // why it cannot commit
	full      *queue      // the queue that last blocked its commit
}

// transactionName identifies a transaction on every shard.
type transactionName struct{ edge, number uint64 }

func (s *spec) transactionName() transactionName { return transactionName{s.edge, s.number} }

// find returns a transaction, or nil.
func (txs *transactions) find(name transactionName) *transaction { return txs.byName[name] }

// provide returns one of an edge's transactions, which it begins if need be.
func (txs *transactions) provide(e *edge, id uint64) *transaction {
	if e.transactions[id] == nil {
		txs.store.create(spec{role: asTransaction, edge: e.id, number: id})
	}
	return e.transactions[id]
}

func (txs *transactions) adopt(q *queue) {
	tx := &transaction{queue: q, edge: txs.edges.find(q.edge)}
	put(&txs.byName, q.transactionName(), tx)
	if tx.edge != nil {
		tx.edge.transactions[q.number] = tx
	}
	if q.status.stage == voted {
		txs.votes.inherit(tx)
	}
	// An aborted one has to stay while its edge may yet ask how its Commit went, because one that has gone counts as committed.
	if q.status.decided() && (tx.edge == nil || q.unattended || q.status.stage == committed) {
		txs.unresolved = append(txs.unresolved, tx)
	}
}

func (txs *transactions) setStatus(tx *transaction, s status) {
	if tx.status.stage == voted && s.stage == committed {
		txs.votes.announce(tx)
	}
	tx.status = s
	if s.stage == committed {
		tx.repeated = txs.senders.commit(tx.ID)
	}
	txs.store.redefine(tx.queue)
}

// spoil keeps a transaction from committing. The Commit may be right behind a message that was refused.
func (txs *transactions) spoil(e *edge, id uint64, refusal *link.Error) {
	if tx := txs.provide(e, id); tx.status.stage == open {
		tx.refusal = refusal
		txs.setStatus(tx, status{stage: failed})
	}
}

// promise takes a transaction to the stage voted or prepared, unless it cannot commit.
func (txs *transactions) promise(e *edge, c *link.Command, next stage, shared spread) *link.Error {
	tx := txs.provide(e, c.Tx)
	if tx.status.stage != open && tx.status.stage != prepared {
		return tx.rolledBack()
	}
	refusal := txs.admitInTurn(tx, c)
	if refusal == nil && tx.status.stage == open {
		tx.shared = shared
		txs.setStatus(tx, status{stage: next})
	}
	return refusal
}

// discharge acts on a Commit or an Abort. The command is done only when the transaction is resolved.
func (txs *transactions) discharge(e *edge, c *link.Command) *link.Error {
	tx := e.transactions[c.Tx]
	if tx == nil || tx.inBranch {
		return nil
	}
	if blocked := txs.decide(tx, c); blocked != nil {
		return blocked
	}
	tx.awaited = true
	tx.committer = txs.connections.find(message.ConnectionID(c.ID))
	if !txs.resolve(tx) {
		return later
	}
	txs.remove(tx)
	if c.Op == link.Abort || tx.status.stage == committed {
		return nil
	}
	return tx.rolledBack()
}

// decide commits or aborts a transaction, unless that has been done, or a full queue blocks it.
func (txs *transactions) decide(tx *transaction, c *link.Command) (blocked *link.Error) {
	switch {
	case tx.status.decided():
	case c.Op == link.Abort || tx.status.stage == failed:
		txs.setStatus(tx, abortedWith(c.Outcome))
	case tx.status.promised():
		txs.setStatus(tx, status{stage: committed})
	default:
		tx.refusal = txs.admitInTurn(tx, c)
		switch {
		case tx.refusal == nil:
			txs.setStatus(tx, status{stage: committed})
		case tx.refusal.Code == link.Blocked:
			return tx.refusal
		default:
			txs.setStatus(tx, abortedWith(c.Outcome))
		}
	}
	return nil
}

func (tx *transaction) rolledBack() *link.Error {
	if tx.refusal == nil { // an earlier leader knew the cause
		return link.Errorf(link.Invalid, "the transaction was rolled back, because one of its messages was refused")
	}
	return link.Errorf(tx.refusal.Code, "%s", link.RolledBackFor(tx.refusal.Text))
}

// announce tells another shard of a decision, in the entry that makes it.
func (txs *transactions) announce(to link.ShardID, op courierOp, name transactionName, decision status) {
	txs.couriers.post(to, "", op, numbers(name.edge, name.number, uint64(decision.encode())))
}

// takeDecision acts on what another shard has announced, unless the edge was quicker.
func (txs *transactions) takeDecision(name transactionName, decision status) {
	if tx := txs.byName[name]; tx != nil && tx.status.promised() {
		txs.conclude(tx, decision)
	}
}

// awaitDecision is takeDecision for a part of an XA branch. No command of the edge follows, so home's client waits for
// this one, which is done only when the transaction is resolved.
func (txs *transactions) awaitDecision(name transactionName, decision status) *link.Error {
	txs.takeDecision(name, decision)
	if tx := txs.byName[name]; tx != nil && tx.unattended {
		return later
	}
	return nil
}

// orphan is for a transaction whose edge has gone.
func (txs *transactions) orphan(tx *transaction) {
	tx.edge = nil
	txs.doubt(tx)
}

// doubt ends a transaction that its edge cannot finish, if it is still there. One that has promised has to ask.
func (txs *transactions) doubt(tx *transaction) {
	switch {
	case tx == nil || tx.gone:
	case tx.inBranch && !tx.status.decided():
	case tx.status.stage == voted:
		txs.votes.keepPlaces(tx)
		txs.votes.startPoll(tx)
	case tx.status.stage == prepared:
		txs.votes.keepPlaces(tx)
		txs.couriers.post(link.Home, "", opInquire, numbers(tx.spec.edge, tx.number))
	default:
		txs.conclude(tx, abortedWith(link.Abandon))
	}
}

// answerInquiry says that the transaction is aborted. If it was committed, that decision is ahead of this one with the
// same courier. If not, it now never will be. A part of an XA branch gets no answer until the branch is decided.
func (txs *transactions) answerInquiry(from link.ShardID, name transactionName) {
	if tx := txs.byName[name]; tx != nil && tx.inBranch {
		return
	}
	txs.forestall(from, name)
	txs.announce(from, opDecision, name, abortedWith(link.Abandon))
}

// forestall keeps a transaction from promising or committing here, since another shard is about to abort it.
func (txs *transactions) forestall(by link.ShardID, name transactionName) {
	if e := txs.edges.find(name.edge); e != nil {
		txs.spoil(e, name.number, link.Errorf(link.Unavailable, "shard %d lost touch with this connection", by))
	}
}

// conclude decides a transaction, unless it is decided, and resolves it without a command of its edge.
func (txs *transactions) conclude(tx *transaction, decision status) {
	if !tx.status.decided() {
		tx.unattended = true
		txs.setStatus(tx, decision)
	}
	if !txs.resolveAlone(tx) {
		txs.unresolved = append(txs.unresolved, tx)
	}
}
