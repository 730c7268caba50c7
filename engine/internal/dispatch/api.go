package dispatch

import (
	"github.com/sluicemq/sluice/advisory"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/policy"
	"github.com/sluicemq/sluice/internal/audit"
)

// LedgerRecord names the record of what the nodes' config files have said. Package ledger reads and writes it.
const LedgerRecord = "ledger"

// RosterKey is where the catalogue has the cluster's members, which a restored backup must not know.
const RosterKey = string(keyRoster)

// Attach starts or resumes an edge's session.
func (l *Leader) Attach(hello link.Hello, sink link.Sink) *Port { return l.edges.attach(hello, sink) }

// Detach says that an attachment has ended. The edge keeps its session for a moment.
func (l *Leader) Detach(p *Port) { l.edges.detach(p) }

// Vacate says that the process on a seat has surely ended, so that its edge, if it is away, is not waited for.
func (l *Leader) Vacate(seat string) { l.edges.vacate(seat) }

// Submit adds to an edge's input. It takes the slice, and returns one that the caller may use again.
func (l *Leader) Submit(p *Port, commands []link.Command) (spare []link.Command) {
	return l.intake.submit(p, commands)
}

// Loaded takes the results of a Load.
func (l *Leader) Loaded(load *Load) { l.loader.loaded(load) }

// Reached says that there is a new attachment to another shard or, with nil, that there is none.
func (l *Leader) Reached(shard link.ShardID, attachment link.Attachment) {
	l.couriers.reached(shard, attachment)
}

// Heard takes the events of the attachment to another shard.
func (l *Leader) Heard(shard link.ShardID, events []link.Event) { l.couriers.heard(shard, events) }

// SetShards tells home of the other shards. It never forgets one that it has heard of.
func (l *Leader) SetShards(loads []ShardLoad) { l.home.setShards(loads) }

// Move starts to move a queue or a topic to another shard. It is for home's leader to call.
func (l *Leader) Move(address message.Address, to link.ShardID) error {
	return l.home.move(address, to)
}

// Queues adds to a list the queues that this shard has, or is still handing over.
func (l *Leader) Queues(loads *[]QueueLoad) Walk { return l.mover.queues(loads) }

// Operator returns the part that answers operators' requests.
func (l *Leader) Operator() *Operator { return &l.operator }

// Audited runs work for a request. If that changes anything, the record, unless it is nil, goes into the same entry.
func (l *Leader) Audited(r *audit.Record, work func()) { l.auditor.serve(r, work) }

// Policies returns the cluster's policies.
func (l *Leader) Policies() policy.Set { return l.settings.policySet() }

// SetPolicies replaces the cluster's policies, if they differ.
func (l *Leader) SetPolicies(set policy.Set) { l.settings.setPolicies(set) }

// Users returns the users, encoded.
func (l *Leader) Users() string { return l.settings.encodedUsers() }

// SetUsers replaces the users and tells the edges, which close the connections that have lost a right they use.
func (l *Leader) SetUsers(encoded string) error { return l.settings.setUsers(encoded) }

// Record returns a named value of the catalogue, or nil. Only the package that set it knows what it says.
func (l *Leader) Record(name string) []byte { return l.log.Catalog[recordKey(name)] }

// SetRecord replaces a record, or removes it if value is empty.
func (l *Leader) SetRecord(name string, value []byte) {
	if len(value) == 0 {
		l.log.Unset(recordKey(name))
	} else {
		l.log.Set(recordKey(name), value)
	}
}

// Roster returns the list of the cluster's members, or nil. Only package cluster knows what it says.
func (l *Leader) Roster() []byte { return l.log.Catalog[RosterKey] }

// SetRoster replaces that list.
func (l *Leader) SetRoster(roster []byte) { l.log.Set(RosterKey, roster) }

// AdviseProfile publishes news of a profile, or of a process on it.
func (l *Leader) AdviseProfile(info advisory.ProfileInfo) {
	l.advisor.advise(notice{topic: advisory.ProfileTopic, body: info,
		headers: []string{advisory.HeaderProfile, info.Profile, advisory.HeaderEvent, string(info.Event)}})
}

// KeepStill stops taking input until GoOn, or at most for some milliseconds.
func (l *Leader) KeepStill(patience int64) Stillness { return l.intake.pause(patience) }

// GoOn takes input again, and reports whether the pause has lasted until now.
func (l *Leader) GoOn(s Stillness) bool { return l.intake.resume(s) }
