package dispatch

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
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
		q, err := l.store.adopt(stored)
		if err != nil {
			return unusable{queue: stored, error: fmt.Errorf("queue %d: %w", stored.ID, err)}
		}
		l.sweeper.recover(q)
		l.mover.followPhase(q)
	}
	if err := l.recoverKeys(keys[afterQueues:]); err != nil {
		return err
	}
	l.connections.recoverTemporaries()
	l.senders.restoreOrder()
	l.site.start()
	if l.scheduler.jobs() == nil {
		l.store.create(spec{role: asSchedule})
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

func (l *Leader) recoverKey(key string, value []byte) error {
	switch key[0] {
	case keyBroker, keyPolicies, keyUsers, keySettings:
		return l.settings.recover(key[0], value)
	case keyReason, keyRoster, keyRecord: // These are read when they are needed.
		return nil
	case keyAudit:
		l.auditLog.recover(key)
		return nil
	case keyEdge:
		l.edges.recover(keyNumber(key, 0), value)
		return nil
	case keySpan, keyParked:
		return l.cohorts.recover(key, value)
	case keyTarget, keyRun:
		return l.transactions.recover(key, value)
	case keySequence:
		return l.senders.recover(key, value)
	case keyUndoMark:
		l.undo.recover(key, value)
		return nil
	case keyDuplicates:
		return l.duplicates.recover(key, value)
	case keyBranch:
		return l.branches.recover(key, value)
	}
	e := l.edges.find(keyNumber(key, 0))
	if e == nil {
		return errDangling
	}
	switch key[0] {
	case keyProgress:
		l.edges.recoverProgress(e, value)
	case keyAnswer:
		e.answers = append(e.answers, answer{seq: keyNumber(key, 1), code: link.Code(value[0]), data: value[1:]})
	case keyConnection:
		return l.connections.recover(e, message.ConnectionID(keyNumber(key, 1)), value)
	case keyProducer:
		return l.producers.recover(keyNumber(key, 1), value)
	case keyConsumer:
		return l.consumers.recover(keyNumber(key, 1), value)
	default:
		return errors.New("this release does not know that kind")
	}
	return nil
}
