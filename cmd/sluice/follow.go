package main

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/sluicemq/sluice/engine"
	"github.com/sluicemq/sluice/engine/admin"
	"github.com/sluicemq/sluice/engine/policy"
	"github.com/sluicemq/sluice/internal/config"
	"github.com/sluicemq/sluice/internal/lifecycle"
)

// current is a process's settings as they are written now. It runs with those that it started with, but for the
// few that apply live.
type current struct {
	mu     sync.Mutex
	config *config.Config
	// self is how the process is registered under its profile, if it has one.
	self admin.Process
	text string // of the profile
	// unconfirmed marks a text that may be out of date. Its policies wait, for they would bind the whole cluster.
	unconfirmed bool
}

// fetchProfile completes the settings with those of the process's profile, if it has one.
func (p *process) fetchProfile(ctx context.Context) error {
	c, now := p.config, &p.current
	now.config = c
	if c.Profile == "" || !p.kind.Uses("profile") {
		return nil
	}
	now.self = admin.Process{ID: rand.Text(), Command: p.command.Name(), Profile: c.Profile, Once: c.ProfileOnce}
	fetched, err := p.fetch(ctx)
	if _, held := errors.AsType[*engine.HeldError](err); held && !c.SharedStore || ctx.Err() != nil {
		return cmp.Or(ctx.Err(), err)
	}
	if err == nil {
		if err := p.startOn(fetched.Text); err != nil {
			return err
		}
		now.self.Version = fetched.Version
		p.keepCopy()
		p.log.Info("running on a profile", "profile", c.Profile, "version", fetched.Version)
		return nil
	}
	kept, copyErr := os.ReadFile(p.copyPath())
	if errors.Is(copyErr, fs.ErrNotExist) {
		return fmt.Errorf("cannot get the profile %q, and there is no local copy at %s: %w", c.Profile, p.copyPath(), err)
	} else if copyErr != nil {
		return fmt.Errorf("cannot get the profile %q (%w), nor read its local copy: %w", c.Profile, err, copyErr)
	}
	p.log.Warn("using the local copy of the profile", "profile", c.Profile, "file", p.copyPath(), "reason", err)
	now.unconfirmed = !errors.Is(err, admin.ErrNoProfile)
	return p.startOn(string(kept))
}

func (p *process) fetch(ctx context.Context) (admin.Profile, error) {
	switch c := p.config; {
	case p.kind != config.Gateway:
		own := engine.Config{Dir: c.Data, Name: c.Name, Peers: c.Peers, Join: c.Join, Secret: c.Secret, SharedStore: p.kind == config.Node && c.SharedStore}
		return engine.FetchNodeProfile(ctx, own, c.Profile)
	case len(c.Nodes) == 0:
		return admin.Profile{}, errors.New("this gateway has no --nodes to ask")
	default:
		return engine.FetchProfile(ctx, engine.RemoteConfig{Nodes: c.Nodes, Secret: c.Secret}, c.Profile)
	}
}

// startOn makes a profile's text part of the settings that the process starts with.
func (p *process) startOn(text string) error {
	c, err := p.config.WithProfile(text)
	if err == nil {
		p.config, p.current.config, p.current.text = c, c, text
		p.level.Set(c.LogLevel)
	}
	return err
}

// refreshProfile is for a standby that takes over, perhaps long after it fetched its profile. The active node
// has kept their local copy up to date. The standby's addresses are fixed by now.
func (p *process) refreshProfile() {
	if p.config.Profile == "" {
		return
	}
	p.current.unconfirmed, p.current.self.Version = true, 0
	kept, err := os.ReadFile(p.copyPath())
	if err != nil {
		return
	}
	isListener := func(key string) bool {
		return slices.Contains([]string{"stomp", "amqp", "http", "cluster", "proxy-protocol"}, key)
	}
	if next, err := p.config.WithProfile(string(kept)); err == nil && !slices.ContainsFunc(p.config.Changed(next, p.kind), isListener) {
		_ = p.startOn(string(kept)) // it has just been read
	}
}

// proposeSections brings the users and policies that a node starts with to its cluster. It comes before the edge,
// which waits for them only if they have been proposed. A standby reads them again, for it may have started long ago.
func (p *process) proposeSections() error {
	c, seeds := p.config, p.seeds
	if p.standby != nil {
		var err error
		c, err = p.reread()
		if err == nil {
			seeds, err = c.Seeds()
		}
		if err != nil {
			p.log.Error("the users and policies stay as they were: " + err.Error())
			return nil
		}
	}
	p.seedUsers(seeds)
	if !p.current.unconfirmed || c.Policies != nil && !c.PoliciesFromProfile {
		p.proposePolicies(c, c.Policies)
	}
	return nil
}

func (p *process) proposePolicies(c *config.Config, set *policy.Set) {
	from := engine.Source{File: c.File()}
	if c.PoliciesFromProfile {
		from.Profile = c.Profile
	}
	if p.node != nil {
		p.node.ProposePolicies(from, set)
	}
}

func (p *process) copyPath() string {
	return filepath.Join(p.config.Data, "profiles", p.config.Profile+".yaml")
}

func (p *process) keepCopy() {
	if err := replaceFile(p.copyPath(), []byte(p.current.text)); err != nil {
		p.log.Warn("cannot keep a local copy of the profile, so this process cannot start while the cluster is away", "reason", err)
	}
}

// replaceFile leaves a private file whole, even if several processes write it at once.
func replaceFile(path string, content []byte) error {
	if old, err := os.ReadFile(path); err == nil && bytes.Equal(old, content) {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	temp, err := os.CreateTemp(filepath.Dir(path), ".new-")
	if err != nil {
		return err
	}
	defer os.Remove(temp.Name())
	_, err = temp.Write(content)
	err = errors.Join(err, temp.Sync(), temp.Close())
	if err != nil {
		return err
	}
	return os.Rename(temp.Name(), path)
}

// addProfile serves the profiles' API, and keeps a process that has a profile registered under it.
func (p *process) addProfile() error {
	p.routes.Profiles = admin.ProfileHandler{Cluster: p.cluster, Check: config.CheckProfile, Hide: config.HideSecrets}.Handler()
	if p.config.Profile != "" {
		p.parts = append(p.parts, lifecycle.Part{Name: "profile", Run: func(ctx context.Context) error {
			p.cluster.Follow(ctx, p)
			return nil
		}})
	}
	return nil
}

// Registration says how the process is, for each ping.
func (p *process) Registration() engine.Registration {
	p.current.mu.Lock()
	defer p.current.mu.Unlock()
	c, self := p.current.config, p.current.self
	self.Name = p.config.Name
	return engine.Registration{Process: self, Interval: min(c.PingInterval, c.PingTimeout/2), Timeout: c.PingTimeout, ReconnectWait: c.ReconnectWait}
}

// Take applies the cluster's version of the profile, which is nil if it has none.
func (p *process) Take(profile *admin.Profile) {
	now := &p.current
	now.mu.Lock()
	defer now.mu.Unlock()
	before, problem := now.config, ""
	switch {
	case now.self.Once && !now.unconfirmed:
		return
	case profile == nil:
		problem = "the cluster lacks the profile"
	case profile.Text != now.text:
		next, err := before.WithProfile(profile.Text)
		if err != nil {
			problem = fmt.Sprintf("version %d is refused: %v", profile.Version, err)
			break
		}
		p.log.Info("the profile has changed", "profile", profile.Name, "version", profile.Version)
		now.text = profile.Text
		p.adopt(next)
		if p.collector != nil {
			p.collector.SetAlerts(next.Alerts)
		}
		fallthrough
	default:
		now.self.Version = profile.Version
		p.keepCopy()
	}
	if problem != now.self.Problem && problem != "" {
		p.log.Warn("staying on the local copy of the profile", "profile", now.self.Profile, "reason", problem)
	}
	if before.Policies != nil && now.config.Policies == nil {
		p.proposePolicies(now.config, &policy.Set{}) // those that the profile has dropped go, so that a rollback undoes them
	} else if before != now.config || now.unconfirmed {
		p.proposePolicies(now.config, now.config.Policies)
	}
	now.self.Problem, now.unconfirmed = problem, false
}

// reread reads the config file again, and adopts the result.
func (p *process) reread() (*config.Config, error) {
	p.current.mu.Lock()
	defer p.current.mu.Unlock()
	next, err := p.current.config.Reload()
	if err == nil {
		p.adopt(next)
	}
	return next, err
}

// adopt applies the settings that can change live, and reports the others that differ from those in use.
func (p *process) adopt(next *config.Config) {
	keys := p.config.Changed(next, p.kind)
	if len(keys) > 0 {
		p.log.Warn("restart required", "settings", keys)
	} else if len(p.current.self.RestartRequired) > 0 {
		p.log.Info("a restart is no longer required")
	}
	p.current.config, p.current.self.RestartRequired = next, keys
	p.level.Set(next.LogLevel)
}
