package dispatch

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/packed"
	"github.com/sluicemq/sluice/engine/policy"
)

// bytesLikeAQueue is the backlog that weighs as much as one more queue when a shard is picked.
const bytesLikeAQueue = 64 << 20

// ShardLoad is what home needs to know of another shard in order to give it queues.
type ShardLoad struct {
	ID    link.ShardID
	Bytes int64
	// Shunned says that it should get no new queue, for it has no leader or little room.
	Shunned bool
}

// placement is home's view of the other shards. Home has a destination for every queue, wherever that is: it
// holds the queue's registrations, and passes on what is published to it here.
type placement struct {
	shards   []ShardLoad
	hosted   map[link.ShardID]int // queues
	together map[string]*gathering
	interest map[message.Address]int // patterns that may cover advisory topics
	briefed  bool                    // the other shards have been sent the present settings
}

// gathering is the queues that a policy keeps together.
type gathering struct {
	shard  link.ShardID
	queues int
}

func (l *Leader) atHome() bool { return l.Shard == link.Home }

// SetShards tells home of the other shards. One that it has heard of is never forgotten.
func (l *Leader) SetShards(loads []ShardLoad) {
	known := len(l.shards)
	for _, load := range loads {
		if i := slices.IndexFunc(l.shards, func(s ShardLoad) bool { return s.ID == load.ID }); i >= 0 {
			l.shards[i] = load
		} else if load.ID != link.Home {
			l.shards = append(l.shards, load)
			l.courierTo(load.ID)
		}
	}
	if len(l.shards) == known {
		return
	}
	l.briefed = false
	if l.broker.Sharded {
		return
	}
	l.broker.Sharded = true
	l.log.Set(catalogKey(keyBroker), link.Encode(l.broker))
	l.tellChanged()
}

// place picks the shard of a new queue.
func (l *Leader) place(address message.Address) link.ShardID {
	if len(l.shards) == 0 || address.Scheme() != message.Queue {
		return link.Home
	}
	rules := l.policies.For(address)
	if g := l.together[rules.Together]; g != nil {
		return g.shard
	}
	if _, virtual := address.VirtualSource(); virtual && turnsAway(rules) {
		return link.Home // where its topic's producers can be held back
	}
	weight := func(s ShardLoad) int64 { return int64(l.hosted[s.ID])*bytesLikeAQueue + s.Bytes }
	return slices.MinFunc(l.shards, func(a, b ShardLoad) int {
		return cmp.Or(cmp.Compare(number(l.shunned(a)), number(l.shunned(b))), cmp.Compare(weight(a), weight(b)))
	}).ID
}

func (l *Leader) shunned(s ShardLoad) bool { return s.Shunned || !l.couriers[s.ID].welcomed }

func turnsAway(r *policy.Rules) bool {
	return (r.MaxLength > 0 || r.MaxBytes > 0) && r.Overflow != policy.DropOldest
}

// countPlaced counts a queue in, or out, where it is or is going.
func (l *Leader) countPlaced(d *queue, n int) {
	if !l.atHome() || d.role != asDestination || d.address.Scheme() != message.Queue {
		return
	}
	put(&l.hosted, d.bound(), l.hosted[d.bound()]+n)
	if name := d.rules.Together; name != "" {
		g := cmp.Or(l.together[name], &gathering{})
		g.queues += n
		if n > 0 {
			g.shard = d.bound()
		}
		put(&l.together, name, g)
		if g.queues == 0 {
			delete(l.together, name)
		}
	}
}

// locate makes a producer carry the targets that this shard takes messages for, and says where the rest are.
func (l *Leader) locate(p *producer, c *link.Command) {
	var places link.Placement
	var carried []message.Address
	for _, address := range p.addresses {
		place := link.Nowhere
		switch d := l.destinations[address]; {
		case !l.atHome():
			if d != nil && d.accepts() {
				place = l.Shard
			}
		case p.statistics || address.IsTemporary():
			place = link.Home
		default:
			d, _ = l.destination(address, p.connection)
			if d.accepts() {
				place = link.Home
			} else if d.phase != sealed {
				place = d.host
			}
		}
		places = append(places, place)
		if place == l.Shard {
			carried = append(carried, address)
		}
	}
	l.carry(p, carried)
	l.answer(p.connection.edge, c, 0, link.Encode(places))
}

func (l *Leader) carry(p *producer, addresses []message.Address) {
	if p.unsecured {
		l.secure(p.connection)
	}
	if !slices.Equal(p.carried, addresses) {
		p.carried, p.targetedAt, p.blocked = addresses, 0, false // the edge keeps what was turned away in order
		p.payload = link.Encode(link.Producer{Connection: p.connection.id, Targets: p.addresses, Routed: true, Carried: addresses})
		l.log.Set(p.key(), p.encode(0))
		l.wakeMoving()
	}
}

// dismissCarriers asks the producers that send to a queue through this shard to locate it again, and reports
// whether there were any.
func (l *Leader) dismissCarriers(d *queue) (found bool) {
	if l.senders[d.address] == 0 {
		return false
	}
	for _, e := range l.edges {
		var ids []uint64
		for id, p := range e.producers {
			if slices.Contains(p.carried, d.address) {
				ids = append(ids, id)
			}
		}
		slices.Sort(ids)
		for _, id := range ids {
			found = true
			if l.now >= d.dismissedAt+tickEvery {
				l.tell(e, link.Event{Kind: link.Elsewhere, ID: id})
			}
		}
	}
	if found && l.now >= d.dismissedAt+tickEvery {
		d.dismissedAt = l.now
	}
	return found
}

// refer tells a consumer at home where a queue that it taps will deliver from.
func (l *Leader) refer(t *tap) {
	if q := t.queue; l.atHome() && q.role == asDestination && q.bound() != link.Home && (!t.consumer.Browser || t.consumer.browsing) {
		l.tell(t.consumer.edge, link.Event{Kind: link.Elsewhere, ID: t.consumer.id, Count: uint64(q.bound())})
	}
}

// noteInterest follows the subscriptions that the other shards should send advisories for.
func (l *Leader) noteInterest(pattern message.Address, n int) {
	if pattern.IsAdvisory() || pattern.IsPattern() && (pattern.Name()[0] == '*' || pattern.Name()[0] == '>' || strings.HasPrefix(pattern.Name(), "ActiveMQ.")) {
		before := len(l.interest)
		put(&l.interest, pattern, l.interest[pattern])
		tally(l.interest, pattern, n)
		if len(l.interest) != before {
			l.briefed = false
		}
	}
}

// brief sends the other shards what they need from the catalogue.
func (l *Leader) brief() {
	if l.briefed || !l.atHome() {
		return
	}
	l.briefed = true
	w := packed.Writer(nil).Bytes(link.Encode(l.broker)).Bytes(l.policies.Encode())
	for _, pattern := range slices.Sorted(maps.Keys(l.interest)) {
		w = w.String(string(pattern))
	}
	for _, s := range l.shards {
		l.post(s.ID, "", errandSettings, w)
	}
}

func (l *Leader) adoptSettings(data []byte) (err error) {
	in := packed.NewReader(data)
	l.broker, err = link.Decode[link.Broker](in.Bytes())
	if err != nil {
		return err
	}
	set, err := policy.Decode(in.Bytes())
	if err != nil {
		return err
	}
	l.adoptPolicies(set)
	for l.subscribers = (message.Trie[*queue]{}); in.More(); {
		l.subscribers.Add(message.Address(in.String()), nil) // so that heard is true
	}
	return nil
}
