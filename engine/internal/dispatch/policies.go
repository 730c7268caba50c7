package dispatch

import (
	"bytes"

	"github.com/sluicemq/sluice/engine/policy"
)

// LedgerRecord names the record of what the nodes' config files have said. Package ledger reads and writes it.
const LedgerRecord = "ledger"

// Policies returns the cluster's policies.
func (l *Leader) Policies() policy.Set { return l.policies }

// SetPolicies replaces the cluster's policies, if they differ.
func (l *Leader) SetPolicies(set policy.Set) {
	encoded := set.Encode()
	if bytes.Equal(encoded, l.policies.Encode()) {
		return
	}
	l.Log.Info("the cluster's policies have changed")
	l.log.Set(catalogKey(keyPolicies), encoded)
	l.adoptPolicies(set)
}

func (l *Leader) adoptPolicies(set policy.Set) {
	if bytes.Equal(set.Encode(), l.policies.Encode()) {
		return
	}
	l.policies, l.briefed = set, false
	l.outdated = sortedValues(l.queues)
	l.updateRules()
}

// updateRules brings the queues under the present policies, for one turn.
func (l *Leader) updateRules() {
	for len(l.outdated) > 0 && l.turns.step() {
		q := l.outdated[0]
		l.outdated = dropFirst(l.outdated, 1)
		if !q.gone {
			l.countPlaced(q, -1)
			l.applyRules(q)
			l.wake(q)
			l.version++
		}
	}
}

func (l *Leader) applyRules(q *queue) {
	q.rules = noRules
	if q.role == asDestination || q.filter != nil {
		q.rules = l.policies.For(q.address)
	}
	l.countPlaced(q, 1)
	l.followMortality(q)
}
