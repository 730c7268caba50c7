package dispatch

import (
	"container/list"
	"maps"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/packed"
)

// maxSequences bounds the sequences that a shard remembers. Past it, the one that has been idle longest is forgotten.
const maxSequences = 1 << 15

// senders recognises a message that a client sends again. For each sender key and destination, it knows the highest
// sequence number that has been taken. A message without a number never comes here.
//
// A sequence is logged once in each entry that changes it, however many messages that entry has. Those of a
// transaction are kept apart until it commits.
type senders struct {
	*term
	couriers *couriers
	store    *store

	byName  map[sequenceName]*sequence
	byAge   list.List              // the sequences outside transactions, with the most recently used last
	staged  map[uint64][]*sequence // by the queue of their transaction
	changed []*sequence            // those that have yet to be logged
}

type sequenceName struct {
	tx      uint64 // the queue of the transaction, or zero
	key     uint64
	address message.Address
}

func (n sequenceName) catalogKey() string {
	return catalogKey(keySequence, n.tx, n.key) + string(n.address)
}

// sequence says that the numbers above floor, up to highest, have been taken.
type sequence struct {
	sequenceName
	floor, highest uint64
	by             message.ConnectionID // the connection that sent the highest
	used           int64
	age            *list.Element
	changed        bool
}

func (s *sequence) has(n uint64) bool { return s != nil && s.floor < n && n <= s.highest }

func (s *sequence) append(w packed.Writer) packed.Writer {
	return w.Uint(s.floor).Uint(s.highest).Uint(uint64(s.by)).Int(s.used)
}

func (s *sequence) read(in *packed.Reader) {
	s.floor, s.highest, s.by, s.used = in.Uint(), in.Uint(), message.ConnectionID(in.Uint()), in.Int()
}

// senderKey tells apart the lists of destinations that one sender uses, since only the messages to the same list are
// sure to come in order.
func (p *producer) senderKey(c *link.Command) uint64 {
	key := c.Bytes
	if len(p.addresses) > 1 {
		for _, address := range p.addresses {
			key = key*31 + xxhash.Sum64String(string(address))
		}
	}
	return key
}

// isRepeat reports whether a Send has been taken before.
func (sn *senders) isRepeat(p *producer, c *link.Command) bool {
	key := p.senderKey(c)
	return slices.ContainsFunc(p.carried, func(address message.Address) bool { return sn.byName[sequenceName{0, key, address}].has(c.Count) })
}

// hasStaged reports whether a transaction has messages from the sender of a Send.
func (sn *senders) hasStaged(tx uint64, p *producer, c *link.Command) bool {
	return c.Count != 0 && slices.ContainsFunc(sn.staged[tx], func(s *sequence) bool { return s.key == p.senderKey(c) })
}

// noteTaken follows a Send that has been stored, in a transaction's queue unless tx is zero.
func (sn *senders) noteTaken(p *producer, c *link.Command, tx uint64) {
	key := p.senderKey(c)
	for _, address := range p.carried {
		sn.raise(sequenceName{tx, key, address}, c.Count-1, c.Count, p.connection.id)
	}
}

// noteRefused keeps a later message from making a refused one look as if it had been taken.
func (sn *senders) noteRefused(p *producer, c *link.Command) {
	key := p.senderKey(c)
	for _, address := range p.carried {
		if s := sn.byName[sequenceName{0, key, address}]; s != nil && s.floor < c.Count {
			s.floor = c.Count
			sn.touch(s)
		}
	}
}

// raise notes that the numbers above floor, up to highest, have been taken.
func (sn *senders) raise(name sequenceName, floor, highest uint64, by message.ConnectionID) {
	s := sn.byName[name]
	if s == nil {
		s = sn.add(name)
		s.floor = floor
	}
	if highest > s.highest {
		s.highest, s.by = highest, by
		s.floor = min(s.floor, floor) // A refused message may be taken when it comes again.
		sn.touch(s)
	}
	if sn.byAge.Len() > maxSequences {
		sn.remove(sn.byAge.Front().Value.(*sequence))
	}
}

func (sn *senders) add(name sequenceName) *sequence {
	name.address = name.address.Clone()
	s := &sequence{sequenceName: name}
	put(&sn.byName, name, s)
	if name.tx == 0 {
		s.age = sn.byAge.PushBack(s)
	} else {
		put(&sn.staged, name.tx, append(sn.staged[name.tx], s))
	}
	return s
}

func (sn *senders) touch(s *sequence) {
	s.used = sn.now
	if s.changed {
		return
	}
	s.changed = true
	sn.changed = append(sn.changed, s)
	if s.age != nil {
		sn.byAge.MoveToBack(s.age)
	}
}

func (sn *senders) remove(s *sequence) {
	delete(sn.byName, s.sequenceName)
	s.changed = false
	if s.age != nil {
		sn.byAge.Remove(s.age)
	}
	if key := s.catalogKey(); sn.log.Catalog[key] != nil {
		sn.log.Unset(key)
	}
}

// logChanges must be called before the open entry is closed, so that a sequence is committed with its messages.
func (sn *senders) logChanges() {
	for _, s := range sn.changed {
		if s.changed {
			s.changed = false
			sn.log.Set(s.catalogKey(), s.append(nil))
		}
	}
	sn.changed = dropFirst(sn.changed, len(sn.changed))
}

// commit makes a transaction's numbers count. It reports whether the client's last connection has committed the same
// messages since they were staged, which happens if that commit was still on its way when the client replayed them.
func (sn *senders) commit(tx uint64) (repeated bool) {
	for _, s := range sn.staged[tx] {
		name := sequenceName{0, s.key, s.address}
		if taken := sn.byName[name]; taken.has(s.floor+1) && taken.by != s.by {
			repeated = true
		}
		sn.raise(name, s.floor, s.highest, s.by)
	}
	return repeated
}

// forget is for a transaction that has ended.
func (sn *senders) forget(tx uint64) {
	for _, s := range sn.staged[tx] {
		sn.remove(s)
	}
	delete(sn.staged, tx)
}

// handOver sends the sequences of a queue that has moved to its new shard.
func (sn *senders) handOver(d *queue) {
	var w packed.Writer
	for e := sn.byAge.Front(); e != nil; e = e.Next() {
		if s := e.Value.(*sequence); s.address == d.address {
			w = s.append(w.Fixed(s.key))
		}
	}
	if len(w) > 0 {
		sn.couriers.post(d.host, d.address, opSequences, w)
	}
}

// takeOver reads what handOver has sent.
func (sn *senders) takeOver(address message.Address, data []byte) {
	for in := packed.NewReader(data); in.More(); {
		name := sequenceName{0, in.Fixed(), address}
		var theirs sequence
		theirs.read(&in)
		if old := sn.byName[name]; old != nil { // The queue has been here before.
			sn.remove(old)
		}
		sn.raise(name, theirs.floor, theirs.highest, theirs.by)
	}
}

func (sn *senders) recover(key string, value []byte) error {
	name := sequenceName{tx: keyNumber(key, 0), key: keyNumber(key, 1)}
	name.address = message.Address(key[len(name.catalogKey()):])
	if name.tx != 0 && sn.store.find(name.tx) == nil {
		return errDangling
	}
	in := packed.NewReader(value)
	sn.add(name).read(&in)
	return nil
}

// restoreOrder puts the inherited sequences in the order of their last use.
func (sn *senders) restoreOrder() {
	for _, s := range sortedBy(maps.Values(sn.byName), func(s *sequence) uint64 { return uint64(s.used) }) {
		if s.age != nil {
			sn.byAge.MoveToBack(s.age)
		}
	}
}
