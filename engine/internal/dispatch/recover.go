package dispatch

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/packed"
	"github.com/sluicemq/sluice/engine/policy"
)

var errDangling = errors.New("it belongs to something that is not there")

// recover builds the leader's view of the state that it inherits. Every edge starts out away.
func (l *Leader) recover() error {
	keys := slices.Sorted(maps.Keys(l.log.Catalog))
	afterQueues, _ := slices.BinarySearch(keys, string(keyConnection))
	if err := l.recoverKeys(keys[:afterQueues]); err != nil {
		return err
	}
	for _, stored := range sortedValues(l.log.Queues) {
		if err := l.recoverQueue(l.adopt(stored, decodeSpec(stored.Spec))); err != nil {
			return unusable{queue: stored, error: fmt.Errorf("queue %d: %w", stored.ID, err)}
		}
	}
	if err := l.recoverKeys(keys[afterQueues:]); err != nil {
		return err
	}
	for _, d := range l.destinations {
		if owner := l.connections[d.creator]; owner != nil && d.address.IsTemporary() {
			put(&owner.temporaries, d.ID, d)
		}
	}
	if l.broker.ID == "" && l.atHome() {
		l.broker = link.Broker{ID: message.ConnectionID(l.Random).String(), Name: l.Node}
		l.log.Set(catalogKey(keyBroker), link.Encode(l.broker))
		l.SetRecord(LedgerRecord, []byte("{}")) // a cluster that lacks one was founded by an earlier release
	}
	if l.schedule == nil {
		l.create(spec{role: asSchedule})
	}
	for _, c := range sortedValues(l.couriers) {
		if l.atHome() {
			l.shards = append(l.shards, ShardLoad{ID: c.to})
		}
	}
	return nil
}

func (l *Leader) recoverKeys(keys []string) error {
	for _, key := range keys {
		if err := l.recoverKey(key, l.log.Catalog[key]); err != nil {
			return unusable{key: key, error: fmt.Errorf("catalogue key %q: %w", key, err)}
		}
	}
	return nil
}

func (l *Leader) recoverKey(key string, value []byte) (err error) {
	in := packed.NewReader(value)
	switch key[0] {
	case keyBroker:
		l.broker, err = link.Decode[link.Broker](value)
	case keyPolicies:
		l.policies, err = policy.Decode(value)
	case keyUsers:
		err = l.adoptUsers(string(value))
	case keySettings:
		err = l.adoptSettings(value)
	case keyReason, keyRoster, keyRecord: // read when it is asked for
	case keyEdge:
		e := l.addEdge(keyNumber(key, 0), in.String(), in.String())
		e.courier, e.resuming, e.deadline = in.Uint() != 0, true, l.now+cmp.Or(l.ReconnectTimeout, graceAfterElection)
		if in.More() {
			e.farewell = in.String()
		}
	case keySpan, keyParked:
		return l.recoverCohort(key, value)
	case keyTarget, keyRun:
		q := l.queues[keyNumber(key, 0)]
		if q == nil || q.transaction == nil {
			return errDangling
		}
		l.recoverWork(q.transaction, key, value)
	default:
		e := l.findEdge(keyNumber(key, 0))
		if e == nil {
			return errDangling
		}
		return l.recoverOnEdge(e, key, value)
	}
	return err
}

func (l *Leader) recoverOnEdge(e *edge, key string, value []byte) error {
	switch key[0] {
	case keyProgress:
		in := packed.NewReader(value)
		e.seq, e.aim = in.Uint(), message.Address(in.String())
		for in.More() {
			l.addLaggard(e, in.Uint(), in.Uint())
		}
	case keyAnswer:
		e.answers = append(e.answers, answer{seq: keyNumber(key, 1), code: link.Code(value[0]), data: value[1:]})
	case keyConnection:
		r, _, info, err := decodeRegistration[link.Connection](l, value)
		l.addConnection(e, message.ConnectionID(keyNumber(key, 1)), r, info)
		return err
	case keyProducer:
		r, blocked, info, err := decodeRegistration[link.Producer](l, value)
		if err != nil || l.connections[info.Connection] == nil {
			return errors.Join(err, errDangling)
		}
		l.addProducer(l.connections[info.Connection], keyNumber(key, 1), r, info).blocked = blocked != 0
	case keyConsumer:
		r, queue, info, err := decodeRegistration[link.Subscription](l, value)
		if err != nil || l.connections[info.Connection] == nil {
			return errors.Join(err, errDangling)
		}
		filter, err := newFilter(info)
		l.tapWildcards(l.addConsumer(l.connections[info.Connection], keyNumber(key, 1), r, filter, l.queues[queue]))
		return err
	default:
		return errors.New("this release does not know that kind")
	}
	return nil
}

// recoverQueue finds what in a queue is waiting for its time.
func (l *Leader) recoverQueue(q *queue) error {
	for _, lane := range q.Lanes {
		for _, p := range lane.Pages {
			l.watch(q, p, p.Due)
			for k, mark := range p.Marks {
				if mark.NotBefore > l.now {
					l.rest(q, p, k, mark.NotBefore)
				}
			}
		}
	}
	q.moving = moving{backlog: q.Bytes()}
	l.followPhase(q)
	return q.broken
}
