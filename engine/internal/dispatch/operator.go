package dispatch

import (
	"bytes"
	"strconv"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/internal/access"
	"github.com/sluicemq/sluice/internal/audit"
)

// keptRequests is how many of the operators' requests the catalogue remembers, so that one that is repeated
// after a failover is not done twice.
const keptRequests = 256

// Operator is the part of a Leader that answers operators. It returns plain facts, and makes the changes that they ask for.
type Operator struct {
	*term
	auditor       *auditor
	agenda        *agenda
	branches      *branches
	cache         *cache
	connections   *connections
	consumers     *consumers
	couriers      *couriers
	directory     *directory
	disk          *diskGuard
	edges         *edges
	followUps     *followUps
	limits        *limits
	loader        *loader
	producers     *producers
	scheduler     *scheduler
	settings      *settings
	settler       *settler
	site          site
	statistics    *statistics
	store         *store
	subscriptions *subscriptions
	topics        *topics
	tracer        *tracer
	transactions  *transactions

	decoded message.Message // the message that a scan is looking at
	kept    keepsake
}

// keepsake is what a request has left for the next one, which must come within a second or two.
type keepsake struct {
	name  string
	value any
	stale bool
}

// Keep replaces the one value that is kept between requests.
func (o *Operator) Keep(name string, value any) { o.kept = keepsake{name: name, value: value} }

// Kept returns that value, if it has the name and is still there.
func (o *Operator) Kept(name string) any {
	if o.kept.name != name {
		return nil
	}
	return o.kept.value
}

func (o *Operator) tick() {
	if o.kept.stale {
		o.kept = keepsake{}
	}
	o.kept.stale = true
}

func requestKey(request uint64) string {
	return recordKey("request/" + strconv.FormatUint(request%keptRequests, 10))
}

func (o *Operator) record(request uint64, result []byte) {
	o.log.Set(requestKey(request), append(numbers(request), result...))
}

func (o *Operator) recall(request uint64) []byte {
	if result, found := bytes.CutPrefix(o.log.Catalog[requestKey(request)], numbers(request)); found {
		return result
	}
	return nil
}

// Audit adds a record to the audit log, or brings it up to date.
func (o *Operator) Audit(r audit.Record) { o.auditor.write(r) }

// Provide is Find for a destination that is about to be sent to, which it makes if need be.
func (o *Operator) Provide(address message.Address) (link.ShardID, *link.Error) {
	if address.IsStatistics() || address == message.SchedulerTopic {
		return 0, link.Errorf(link.Invalid, "%q takes requests only from a client of the broker", address.Name())
	} else if refusal := o.directory.checkTargets([]message.Address{address}); refusal != nil {
		return 0, refusal
	} else if o.directory.find(address) == nil && o.disk.isFull() {
		return 0, o.disk.refusal() // Making it would leave an empty destination behind.
	}
	o.site.declare(address, nil)
	return o.Find(address)
}

// Declare makes a destination, unless it exists, and says which shard has it. It is for home's leader to call.
func (o *Operator) Declare(address message.Address) (link.ShardID, *link.Error) {
	if !address.CanBeDeclared() {
		return 0, link.Errorf(link.Invalid, "only one ordinary queue or topic can be declared, and %q is none", address)
	}
	if refusal := o.limits.checkRoomFor([]message.Address{address}); refusal != nil {
		return 0, refusal
	}
	o.site.declare(address, nil)
	return o.Find(address)
}

// Publish sends an operator's message, once however often it is asked to. The request is a random number.
func (o *Operator) Publish(request uint64, m *message.Message) *link.Error {
	if o.recall(request) != nil {
		return nil
	} else if o.directory.find(m.To) == nil && !o.atHome() {
		return o.site.notHere(m.To)
	}
	sender := producer{carried: []message.Address{m.To}}
	sender.addresses = sender.carried
	if refusal := o.producers.findTargets(&sender); refusal != nil {
		return refusal
	}
	if d := o.directory.find(m.To); m.Key.IsSet() && d != nil && d.phase != hosted { // Its keys are elsewhere.
		return betweenShards(m.To)
	}
	due, refusal := o.scheduler.firstDue(m)
	if refusal != nil {
		return refusal
	}
	placements, refusal := o.producers.place(&sender, m)
	if refusal == nil {
		copied := *m
		refusal = o.deposit(placements, &copied, &sending{by: o.tracer.operator(), keyed: m.Key.IsSet(), due: due})
	}
	if refusal == nil {
		o.record(request, []byte{1})
	}
	return refusal
}

// Pause stops or restarts a queue's deliveries. Home must be told as well as the queue's shard, for it then
// keeps the queue where it is.
func (o *Operator) Pause(address message.Address, paused bool) *link.Error {
	d := o.directory.find(address)
	if d == nil || d.phase != hosted && (d.phase != away || d.underWay || o.site.isRelay(d)) {
		return o.site.notHere(address)
	}
	d.paused, d.lastUsed = paused, o.now
	o.store.redefine(d)
	o.agenda.wake(d)
	return nil
}

// Delete removes a destination that is on this shard, and returns how many messages went with it.
func (o *Operator) Delete(address message.Address) (int64, *link.Error) {
	d := o.directory.find(address)
	switch {
	case d == nil || d.phase != hosted:
		return 0, o.site.notHere(address)
	case address.IsTemporary():
		return 0, link.Errorf(link.InUse, "%q belongs to a connection, and goes when that is closed", address)
	case d.declared():
		return 0, link.Errorf(link.InUse, "%q is declared by a policy: take `declare` out of that first, or purge it instead", address.Name())
	case o.consumers.audienceOf(address) > 0 || d.inFlight.messages > 0:
		return 0, link.Errorf(link.InUse, "%q has consumers or durable subscriptions: end those first, or purge it instead", address.Name())
	case o.transactions.sendTo(d):
		return 0, link.Errorf(link.Blocked, "%q is part of an open transaction: try again when that has ended", address.Name())
	case !o.producers.release(d):
		return 0, link.Errorf(link.Blocked, "%q is being sent to: stop its producers first, or purge it instead", address.Name())
	}
	lost := d.Length + o.followUps.dropWaitingLetters(address)
	o.directory.remove(d)
	o.auditor.count(lost)
	o.log.LogCounters()
	return lost, nil
}

// Unsubscribe deletes a durable subscription, and returns how many messages went with it.
func (o *Operator) Unsubscribe(id string, by *access.User) (int64, *link.Error) {
	q, refusal := o.managedSubscription(id, by)
	if refusal != nil {
		return 0, refusal
	}
	lost, _, _ := q.depth()
	defer o.log.LogCounters()
	return lost, o.subscriptions.forget(q, &connection{id: message.ConnectionID(o.Random), Connection: link.Connection{User: by.Name}})
}

// CheckUnsubscribe returns the name of a durable subscription that a user may delete.
func (o *Operator) CheckUnsubscribe(id string, by *access.User) (name message.Recipient, refusal *link.Error) {
	q, refusal := o.managedSubscription(id, by)
	if refusal == nil {
		name = q.asDeparture().subscription
	}
	return name, refusal
}

// CountPart returns how many messages a durable subscription has on this shard.
func (o *Operator) CountPart(name message.Recipient) (messages int64) {
	if q := o.subscriptions.named[subscriptionName{clientID: name.ClientID, name: name.Name, durable: true}]; q != nil {
		messages, _, _ = q.depth()
	}
	return messages
}

func (o *Operator) managedSubscription(id string, by *access.User) (*queue, *link.Error) {
	number, _ := strconv.ParseUint(id, 10, 64) // No queue has the number zero.
	q := o.store.find(number)
	if q == nil || q.role != asSubscription || !q.filter.Durable {
		return nil, link.Errorf(link.NotFound, "there is no durable subscription with id %.40q: `sluice subscriptions` lists them", id)
	} else if err := by.Check(access.Manage, q.filter.Sources...); err != nil {
		return nil, link.Errorf(link.Forbidden, "%v", err)
	}
	return q, nil
}

// Evict tells a connection's edge to end it, and returns its id, or zero if there is no such connection. One whose
// client calls it by the name goes before the one with the id, so that no client can hide behind another's id.
func (o *Operator) Evict(name string, id message.ConnectionID, reason string) message.ConnectionID {
	conn := o.connections.find(id)
	if name != "" {
		for _, named := range o.connections.byID {
			if named.Session == name {
				conn = named
			}
		}
	}
	if conn == nil {
		return 0
	}
	o.tell(conn.edge, link.Event{Kind: link.Evicted, ID: uint64(conn.id), Data: []byte(reason)})
	return conn.id
}

// Resolve commits or rolls back a prepared XA branch. It is for home's leader to call.
func (o *Operator) Resolve(xid link.XID, commit bool) *link.Error {
	if _, _, _, err := xid.Parts(); err != nil {
		return invalid(err)
	}
	return o.branches.resolveByHand(xid, commit)
}
