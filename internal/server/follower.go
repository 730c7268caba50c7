package server

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/sluicemq/sluice/engine"
	"github.com/sluicemq/sluice/engine/admin"
	"github.com/sluicemq/sluice/engine/policy"
	"github.com/sluicemq/sluice/internal/config"
)

// liveSettings takes the sections of the settings that apply without a restart.
type liveSettings interface {
	proposePolicies(*config.Config, *policy.Set)
	setAlerts(*config.Config)
}

// follower keeps a process's settings in step with its config file and its profile, if it has one. It applies
// those that can change live, and reports the others as needing a restart. It keeps a local copy of the profile,
// from which the process can start while the cluster is away.
type follower struct {
	kind  config.Command
	live  liveSettings
	log   *slog.Logger
	level *slog.LevelVar

	mu      sync.Mutex
	started *config.Config // The settings that the process runs with.
	written *config.Config // The settings as they are written now.
	self    admin.Process  // How the process is registered under its profile.
	text    string         // The profile's text.
	// unconfirmed marks a text that may be out of date. Its policies wait, for they would bind the whole cluster.
	unconfirmed bool
}

func newFollower(kind config.Command, c *config.Config, live liveSettings, log *slog.Logger, level *slog.LevelVar) *follower {
	return &follower{kind: kind, live: live, log: log, level: level, started: c, written: c}
}

// start completes the settings with the profile that fetch returns, or else with the local copy.
func (f *follower) start(ctx context.Context, command string, fetch func(context.Context) (admin.Profile, error)) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	c := f.started
	if c.Profile == "" || !f.kind.Uses("profile") {
		return nil
	}
	f.self = admin.Process{ID: rand.Text(), Command: command, Profile: c.Profile, Once: c.ProfileOnce}
	fetched, err := fetch(ctx)
	if _, held := errors.AsType[*engine.HeldError](err); held && !c.SharedStore || ctx.Err() != nil {
		return cmp.Or(ctx.Err(), err)
	}
	if err != nil {
		return f.startOnCopy(err)
	}
	if err := f.startOn(fetched.Text); err != nil {
		return err
	}
	f.self.Version = fetched.Version
	f.keepCopy()
	f.log.Info("running on a profile", "profile", c.Profile, "version", fetched.Version)
	return nil
}

func (f *follower) startOnCopy(fetchErr error) error {
	name := f.started.Profile
	kept, err := os.ReadFile(f.copyPath())
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("cannot get the profile %q, and there is no local copy at %s: %w", name, f.copyPath(), fetchErr)
	} else if err != nil {
		return fmt.Errorf("cannot get the profile %q (%w), nor read its local copy: %w", name, fetchErr, err)
	}
	f.log.Warn("using the local copy of the profile", "profile", name, "file", f.copyPath(), "reason", fetchErr)
	f.unconfirmed = !errors.Is(fetchErr, admin.ErrNoProfile)
	return f.startOn(string(kept))
}

// startOn makes a profile's text part of the settings that the process starts with.
func (f *follower) startOn(text string) error {
	c, err := f.started.WithProfile(text)
	if err != nil {
		return err
	}
	f.started, f.written = c, c
	f.text = text
	f.level.Set(c.LogLevel)
	return nil
}

// restartOnCopy is for a standby that takes over, perhaps long after it fetched its profile. The active node has
// kept the local copy up to date. A copy that moves a listener is passed over, since the listeners are bound by now.
func (f *follower) restartOnCopy() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.started.Profile == "" {
		return
	}
	f.unconfirmed = true
	f.self.Version = 0
	kept, err := os.ReadFile(f.copyPath())
	if err != nil {
		return
	}
	if next, err := f.started.WithProfile(string(kept)); err == nil && !slices.ContainsFunc(f.started.Changed(next, f.kind), shapesListeners) {
		_ = f.startOn(string(kept)) // The same text has just been read without a fault.
	}
}

// inUse returns the settings that the process is to start its parts with.
func (f *follower) inUse() *config.Config {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.started
}

// mayPropose reports whether c's policies are known to be up to date.
func (f *follower) mayPropose(c *config.Config) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return !f.unconfirmed || c.Policies != nil && !c.PoliciesFromProfile
}

// Registration says how the process is, for each ping.
func (f *follower) Registration() engine.Registration {
	f.mu.Lock()
	defer f.mu.Unlock()
	c, self := f.written, f.self
	self.Name = f.started.Name
	return engine.Registration{Process: self, Interval: min(c.PingInterval, c.PingTimeout/2), Timeout: c.PingTimeout, ReconnectWait: c.ReconnectWait}
}

// Take applies the cluster's version of the profile, which is nil if it has none.
func (f *follower) Take(profile *admin.Profile) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.self.Once && !f.unconfirmed {
		return
	}
	before := f.written
	problem := f.apply(profile)
	if problem != f.self.Problem && problem != "" {
		f.log.Warn("staying on the local copy of the profile", "profile", f.self.Profile, "reason", problem)
	}
	if before.Policies != nil && f.written.Policies == nil {
		f.live.proposePolicies(f.written, &policy.Set{}) // Policies that the profile has dropped go, so that a rollback undoes them.
	} else if before != f.written || f.unconfirmed {
		f.live.proposePolicies(f.written, f.written.Policies)
	}
	f.self.Problem = problem
	f.unconfirmed = false
}

// apply adopts a version of the profile, or says why it cannot.
func (f *follower) apply(profile *admin.Profile) (problem string) {
	if profile == nil {
		return "the cluster lacks the profile"
	}
	if profile.Text != f.text {
		next, err := f.written.WithProfile(profile.Text)
		if err != nil {
			return fmt.Sprintf("version %d is refused: %v", profile.Version, err)
		}
		f.log.Info("the profile has changed", "profile", profile.Name, "version", profile.Version)
		f.text = profile.Text
		f.adopt(next)
		f.live.setAlerts(next)
	}
	f.self.Version = profile.Version
	f.keepCopy()
	return ""
}

// reread reads the config file again, and adopts the result.
func (f *follower) reread() (*config.Config, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	next, err := f.written.Reload()
	if err == nil {
		f.adopt(next)
	}
	return next, err
}

// adopt applies the settings that can change live, and reports the others that differ from those in use.
func (f *follower) adopt(next *config.Config) {
	keys := f.started.Changed(next, f.kind)
	if len(keys) > 0 {
		f.log.Warn("restart required", "settings", keys)
	} else if len(f.self.RestartRequired) > 0 {
		f.log.Info("a restart is no longer required")
	}
	f.written = next
	f.self.RestartRequired = keys
	f.level.Set(next.LogLevel)
}

func (f *follower) copyPath() string {
	return filepath.Join(f.started.Data, "profiles", f.started.Profile+".yaml")
}

func (f *follower) keepCopy() {
	if err := replaceFile(f.copyPath(), []byte(f.text)); err != nil {
		f.log.Warn("cannot keep a local copy of the profile, so this process cannot start while the cluster is away", "reason", err)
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
