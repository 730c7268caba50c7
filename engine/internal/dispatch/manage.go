package dispatch

import (
	"bytes"
	"strconv"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/internal/access"
)

// keptRequests is how many of the operators' requests the catalogue remembers, so that one that is repeated
// after a failover is not done twice.
const keptRequests = 256

func requestRecord(request uint64) string {
	return "request/" + strconv.FormatUint(request%keptRequests, 10)
}

func (l *Leader) record(request uint64, result []byte) {
	l.SetRecord(requestRecord(request), append(numbers(request), result...))
}

func (l *Leader) recall(request uint64) []byte {
	if result, found := bytes.CutPrefix(l.Record(requestRecord(request)), numbers(request)); found {
		return result
	}
	return nil
}

// Provide is Find for a destination that is about to be sent to, which it makes if need be.
func (l *Leader) Provide(address message.Address) (link.ShardID, *link.Error) {
	if address.IsStatistics() || address == message.SchedulerTopic {
		return 0, link.Errorf(link.Invalid, "%q takes requests only over STOMP or AMQP", address.Name())
	} else if refusal := l.checkTargets([]message.Address{address}); refusal != nil {
		return 0, refusal
	} else if l.destinations[address] == nil && l.diskFull != "" {
		return 0, l.diskRefusal() // rather than leave an empty destination behind
	}
	_, _ = l.destination(address, nil) // checkTargets has found a temporary one
	return l.Find(address)
}

// Publish sends an operator's message, once however often it is asked to. The Origin of its id is random.
func (l *Leader) Publish(m *message.Message) *link.Error {
	if l.recall(uint64(m.ID.Origin)) != nil {
		return nil
	} else if l.destinations[m.To] == nil && !l.atHome() {
		return l.notHere(m.To)
	}
	sender := producer{carried: []message.Address{m.To}}
	refusal := l.findTargets(&sender)
	if refusal == nil {
		copied := *m
		refusal = l.deposit(sender.targets, &copied)
	}
	if refusal == nil {
		l.record(uint64(m.ID.Origin), []byte{1})
	}
	return refusal
}

// Pause stops or restarts a queue's deliveries. Home must be told as well as the queue's shard, for it then
// keeps the queue where it is.
func (l *Leader) Pause(address message.Address, paused bool) *link.Error {
	d := l.destinations[address]
	if d == nil || d.phase != hosted && (d.phase != away || d.ending || !l.atHome()) {
		return l.notHere(address)
	}
	d.paused, d.lastUsed = paused, l.now
	l.log.Define(d.ID, d.encode())
	l.wake(d)
	return nil
}

// Delete removes a destination that is on this shard, and returns how many messages went with it.
func (l *Leader) Delete(address message.Address) (int64, *link.Error) {
	d := l.destinations[address]
	switch {
	case d == nil || d.phase != hosted:
		return 0, l.notHere(address)
	case address.IsTemporary():
		return 0, link.Errorf(link.InUse, "%q belongs to a connection, and goes when that is closed", address)
	case l.audience[address] > 0 || d.flying.messages > 0:
		return 0, link.Errorf(link.InUse, "%q has consumers or durable subscriptions: end those first, or purge it instead", address.Name())
	case l.inTransaction(d):
		return 0, link.Errorf(link.Blocked, "%q is part of an open transaction: try again when that has ended", address.Name())
	case l.broker.Sharded && !d.topic && l.dismissCarriers(d): // it may next be made on another shard
		return 0, link.Errorf(link.Blocked, "%q is being sent to: stop its producers first, or purge it instead", address.Name())
	}
	lost := d.Length + l.dropWaitingLetters(address)
	l.removeDestination(d)
	l.log.LogCounters()
	return lost, nil
}

// Unsubscribe deletes a durable subscription, and returns how many messages went with it.
func (l *Leader) Unsubscribe(id string, by *access.User) (int64, *link.Error) {
	number, _ := strconv.ParseUint(id, 10, 64) // no queue has the number zero
	q := l.queues[number]
	if q == nil || q.role != asSubscription || !q.filter.Durable {
		return 0, link.Errorf(link.NotFound, "there is no durable subscription with id %.40q: `sluice subscriptions` lists them", id)
	} else if err := by.Check(access.Manage, q.filter.Sources...); err != nil {
		return 0, link.Errorf(link.Forbidden, "%v", err)
	}
	lost, _, _ := q.depth()
	defer l.log.LogCounters()
	return lost, l.forget(q, &connection{id: message.ConnectionID(l.Random), Connection: link.Connection{User: by.Name}})
}

// Evict tells a connection's edge to end it, and reports whether there is such a connection.
func (l *Leader) Evict(id message.ConnectionID, reason string) bool {
	conn := l.connections[id]
	if conn != nil {
		l.tell(conn.edge, link.Event{Kind: link.Evicted, ID: uint64(id), Data: []byte(reason)})
	}
	return conn != nil
}
