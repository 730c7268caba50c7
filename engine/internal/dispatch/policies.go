package dispatch

import (
	"bytes"

	"github.com/sluicemq/sluice/engine/policy"
)

// setPolicies replaces the cluster's policies, if they differ.
func (cfg *settings) setPolicies(set policy.Set) {
	encoded := set.Encode()
	if bytes.Equal(encoded, cfg.policies.Encode()) {
		return
	}
	cfg.Log.Info("the cluster's policies have changed")
	cfg.log.Set(catalogKey(keyPolicies), encoded)
	cfg.adoptPolicies(set)
}

func (cfg *settings) adoptPolicies(set policy.Set) {
	if bytes.Equal(set.Encode(), cfg.policies.Encode()) {
		return
	}
	cfg.policies = set
	cfg.policyChanges++
	cfg.outdated = cfg.store.all()
	cfg.undeclared = set.Declared()
	cfg.updateRules()
}

// updateRules makes the destinations that the present policies declare, and brings the queues under those policies,
// for one turn.
func (cfg *settings) updateRules() {
	for len(cfg.undeclared) > 0 && cfg.hasRoom() {
		cfg.site.declare(cfg.undeclared[0], nil)
		cfg.undeclared = dropFirst(cfg.undeclared, 1)
	}
	for len(cfg.outdated) > 0 && cfg.turns.step() {
		q := cfg.outdated[0]
		cfg.outdated = dropFirst(cfg.outdated, 1)
		if !q.gone {
			cfg.site.countPlaced(q, -1)
			cfg.applyRules(q)
			cfg.agenda.wake(q)
			cfg.topics.invalidate()
		}
	}
}

func (cfg *settings) applyRules(q *queue) {
	q.rules = noRules
	q.route = nil
	if q.role == asDestination || q.filter != nil {
		q.rules = cfg.policies.For(q.address)
	}
	cfg.site.countPlaced(q, 1)
	cfg.reaper.track(q)
}
