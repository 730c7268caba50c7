package profile

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/sluicemq/sluice/advisory"
	"github.com/sluicemq/sluice/engine/admin"
	"github.com/sluicemq/sluice/engine/internal/dispatch"
)

const registryRecord = "processes"

// Registration is what a process says about itself with each ping.
type Registration struct {
	admin.Process
	// Each side pings at the Interval, and gives the other up after a silence of Timeout.
	Interval, Timeout time.Duration
	// ReconnectWait is the process's pause before it tries again.
	ReconnectWait time.Duration
}

// registry is the processes as one leadership knows them. It belongs to the replica's goroutine.
type registry struct {
	*dispatch.Leader
	registered map[string]Registration
	heard      map[string]time.Time
}

// openRegistry gives each process that the last leader knew its whole time-out to find this one.
func openRegistry(l *dispatch.Leader) (registry, error) {
	r := registry{l, map[string]Registration{}, map[string]time.Time{}}
	err := load(l, registryRecord, &r.registered)
	for id, p := range r.registered {
		r.heard[id] = time.Now().Add(p.ReconnectWait)
	}
	return r, err
}

func (r registry) hear(p Registration) {
	old, known := r.registered[p.ID]
	r.heard[p.ID] = time.Now()
	if reflect.DeepEqual(old, p) {
		return
	}
	r.registered[p.ID] = p
	store(r.Leader, registryRecord, r.registered)
	if !known {
		r.advise(advisory.ProcessRegistered, p, "")
	}
	if len(p.RestartRequired) > 0 && !slices.Equal(old.RestartRequired, p.RestartRequired) {
		r.advise(advisory.RestartRequired, p, "")
	}
}

func (r registry) deregister(id, reason string) {
	p, known := r.registered[id]
	if !known {
		return
	}
	delete(r.registered, id)
	delete(r.heard, id)
	store(r.Leader, registryRecord, r.registered)
	r.advise(advisory.ProcessDeregistered, p, reason)
}

func (r registry) deregisterSilent() {
	for id, p := range r.registered {
		if time.Since(r.heard[id]) > p.Timeout {
			r.Log.Warn("deregistered a process that has missed its pings", "process", p.Name, "profile", p.Profile, "for", p.Timeout)
			r.deregister(id, fmt.Sprintf("it missed its pings for %v", p.Timeout))
		}
	}
}

func (r registry) advise(event advisory.Kind, p Registration, reason string) {
	r.AdviseProfile(advisory.ProfileInfo{
		Event: event, Profile: p.Profile, Version: int64(p.Version),
		Process: p.Name, Command: p.Command, Keys: strings.Join(p.RestartRequired, ","), Reason: reason,
	})
}

func (r registry) processes() (list []admin.Process) {
	for p := range maps.Values(r.registered) {
		list = append(list, p.Process)
	}
	slices.SortFunc(list, func(a, b admin.Process) int {
		return cmp.Or(cmp.Compare(a.Profile, b.Profile), cmp.Compare(a.Name, b.Name), cmp.Compare(a.ID, b.ID))
	})
	return list
}
