package engine

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
	"time"

	"github.com/sluicemq/sluice/engine/admin"
	"github.com/sluicemq/sluice/engine/internal/cluster"
	"github.com/sluicemq/sluice/engine/internal/ledger"
	"github.com/sluicemq/sluice/engine/policy"
	"github.com/sluicemq/sluice/internal/access"
	"github.com/sluicemq/sluice/internal/audit"
)

const proposeAgainAfter = 10 * time.Millisecond

// Source is where a node has read a section of its settings.
type Source struct {
	File    string // It is the path of the node's config file, if there is one.
	Profile string // It is empty unless the section comes from a profile.
}

// ProposePolicies has the cluster apply what has been edited in this node's policies since it last proposed them.
// They are nil if its settings have no such section.
func (n *Node) ProposePolicies(from Source, set *policy.Set) {
	n.policies.propose(&proposal{from, set == nil, func(l *ledger.Ledger, f ledger.File) (ledger.Effect, error) { return l.ReadPolicies(f, set) }})
}

// ProposeUsers is ProposePolicies for users.
func (n *Node) ProposeUsers(from Source, seeds *[]access.Seed) {
	n.users.propose(&proposal{from, seeds == nil, func(l *ledger.Ledger, f ledger.File) (ledger.Effect, error) { return l.ReadUsers(f, seeds) }})
}

type proposal struct {
	from   Source
	absent bool // There is no such section, so clients need not wait for it.
	read   func(*ledger.Ledger, ledger.File) (ledger.Effect, error)
}

// proposer brings a section of this process's settings to the leader, trying until it is committed or refused.
type proposer struct {
	section  string
	command  string // This command lists what is in force.
	log      *slog.Logger
	pending  atomic.Pointer[proposal]
	accepted atomic.Bool // Some proposal of this process's has been committed.
	changed  chan struct{}
}

func newProposer(section, command string, log *slog.Logger) *proposer {
	return &proposer{section: section, command: command, log: log, changed: make(chan struct{}, 1)}
}

func (p *proposer) propose(next *proposal) {
	p.pending.Store(next)
	select {
	case p.changed <- struct{}{}:
	default:
	}
}

func (p *proposer) ready() error {
	if pending := p.pending.Load(); pending != nil && !pending.absent && !p.accepted.Load() {
		return fmt.Errorf("the configured %s are not in force yet", p.section)
	}
	return nil
}

func (p *proposer) run(ctx context.Context, node *cluster.Node) error {
	var retry <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-p.changed:
		case <-retry:
		}
		next := p.pending.Load()
		if next == nil {
			continue
		}
		var effect ledger.Effect
		var record audit.Record
		_, err := node.EditLedger(audit.With(ctx, &record), func(l *ledger.Ledger) (err error) {
			file := node.ConfigFile(next.from.File, next.from.Profile)
			effect, err = next.read(l, file)
			record = audit.Record{}
			if len(effect.Applied) > 0 {
				record = *audit.Begin(string(file.Origin.Source), "apply_"+p.section, file.Origin.By)
				record.Arguments = map[string]string{"entries": strings.Join(effect.Applied, ", ")}
				record.Count = int64(len(effect.Applied))
				record.Outcome = audit.Done // It is written only along with the change.
			}
			return err
		})
		switch {
		case errors.Is(err, admin.ErrUnavailable):
			retry = time.After(proposeAgainAfter)
		case err != nil:
			p.log.Error("the configured "+p.section+" are refused", "reason", err)
		default:
			p.accepted.Store(true)
			p.pending.CompareAndSwap(next, nil)
			p.report(next, effect)
		}
	}
}

func (p *proposer) report(done *proposal, effect ledger.Effect) {
	if len(effect.Overruled) > 0 {
		p.log.Warn("the configured "+p.section+" differ from those in force, since only a new edit to an entry is applied: see `"+p.command+"`", "entries", effect.Overruled)
	}
	if !done.absent {
		p.log.Info("the configured "+p.section+" have been read", "applied", effect.Applied)
	}
}
