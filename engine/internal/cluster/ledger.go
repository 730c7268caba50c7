package cluster

import (
	"context"

	"github.com/sluicemq/sluice/engine/admin"
	"github.com/sluicemq/sluice/engine/internal/dispatch"
	"github.com/sluicemq/sluice/engine/internal/ledger"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/policy"
	"github.com/sluicemq/sluice/internal/access"
)

// ledgerSwap replaces the ledger if that still has a version. The answer has the ledger as it is then, so an empty
// one only reads it.
type ledgerSwap struct {
	Version string
	Next    ledger.Stored
}

// EditLedger returns the ledger once what edit has made of it is committed. edit runs in this process, and again
// if another change gets in between.
func (c *Client) EditLedger(ctx context.Context, edit func(*ledger.Ledger) error) (*ledger.Ledger, error) {
	a, err := c.exchange(ctx, request{Ledger: &ledgerSwap{}})
	for err == nil {
		var l *ledger.Ledger
		l, err = a.Ledger.Open()
		if err == nil {
			err = edit(l)
		}
		if err != nil {
			break
		}
		swap := ledgerSwap{Version: a.Ledger.Version(), Next: l.Stored()}
		next := swap.Next.Version()
		if next != swap.Version {
			a, err = c.exchange(ctx, request{Ledger: &swap})
		}
		if err == nil && a.Ledger.Version() == next {
			return l, nil
		}
	}
	return nil, err
}

func (n *Node) swapLedger(ctx context.Context, swap ledgerSwap) response {
	var a response
	err := n.slots.all()[link.Home].transact(ctx, func(l *dispatch.Leader) {
		a.Ledger = ledger.Load(l)
		if swap.Version == "" || swap.Version != a.Ledger.Version() {
			return
		}
		if err := swap.Next.Save(l); err != nil {
			a.Refusal = err.Error()
		}
		a.Ledger = ledger.Load(l)
	})
	if err != nil {
		return response{Failure: err.Error()}
	}
	return a
}

// EditUsers implements admin.Users.
func (c *Client) EditUsers(ctx context.Context, edit func(access.Users) error) (access.Users, error) {
	l, err := c.EditLedger(ctx, func(l *ledger.Ledger) error { return edit(l.Users) })
	if err != nil {
		return nil, err
	}
	return l.Users, nil
}

// EditPolicies implements admin.Policies.
func (c *Client) EditPolicies(ctx context.Context, from admin.Origin, edit func(policy.Written) error) (admin.InForce, error) {
	l, err := c.EditLedger(ctx, func(l *ledger.Ledger) error { return l.EditPolicies(from, edit) })
	if err != nil {
		return admin.InForce{}, err
	}
	return l.Policies(), nil
}

// ConfigFile describes this node's config file to the ledger. A profile, unless empty, is where the section in
// question came from instead.
func (n *Node) ConfigFile(path, profile string) ledger.File {
	f := ledger.File{ID: n.self.ID, Origin: admin.Origin{Source: admin.FromFile, By: n.self.Name + ":" + path}}
	f.Shared = n.config.Fence != nil
	if f.Shared {
		f.ID += " " + f.Origin.By // The nodes on a shared store have one id, but each has its own file.
	} else if r := n.watcher.currentRoster(); len(r.Members) == 1 && len(r.Removed) == 0 {
		f.Only = r.Members[0].ID == n.self.ID
	}
	if profile != "" {
		f.Origin = admin.Origin{Source: admin.FromProfile, By: profile}
	}
	return f
}
