package dispatch_test

import (
	"cmp"
	"log/slog"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/sluicemq/sluice/engine/internal/dispatch"
	"github.com/sluicemq/sluice/engine/internal/seglog"
	"github.com/sluicemq/sluice/engine/internal/state"
	"github.com/sluicemq/sluice/engine/internal/state/statetest"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/policy"
)

// tester is what testing.T and rapid.T have in common.
type tester interface {
	Helper()
	Fatalf(format string, args ...any)
}

// rig drives a leader and one follower step by step, with its own clock. Like a real log, it keeps only
// what a checkpoint says is alive, so a body that is counted wrongly goes missing.
type rig struct {
	t      tester
	now    int64
	term   uint64
	leader *dispatch.Leader
	edges  []*edge
	loads  []*dispatch.Load

	ahead, follower         *state.State
	aheadDisk, followerDisk statetest.Store
	next                    seglog.Pos
	uncommitted, committed  []entry
	kept                    map[seglog.Pos][]byte
	logged, loaded, trips   int
	unfinished              bool
	// stormy has the leader die after every step that a test takes.
	stormy    bool
	diskFull  string
	exhausted bool
	keyMemory int64
	// Each look at the stopwatch finds that pace more has elapsed.
	pace, elapsed time.Duration
}

type entry struct {
	pos  seglog.Pos
	data []byte
}

const rigSegmentSize = 16 << 10

func newRig(t tester) *rig {
	r := &rig{t: t, now: time.Date(2027, 1, 1, 0, 0, 30, 0, time.UTC).UnixMilli(), next: seglog.At(1, 32),
		follower: state.New(), followerDisk: statetest.Store{}}
	r.elect()
	return r
}

// slowPace ends a turn after a few steps.
const slowPace = 600 * time.Microsecond

// inAnyWeather runs a scenario three times: undisturbed, with a new leader, whose memory is cold, at each step, and
// with a leader so slow that all its work is cut into pieces.
func inAnyWeather(t *testing.T, scenario func(r *rig)) {
	t.Helper()
	t.Parallel()
	for _, weather := range []string{"calm", "failovers", "slow"} {
		t.Run(weather, func(t *testing.T) {
			r := newRig(t)
			r.stormy = weather == "failovers"
			if weather == "slow" {
				r.pace = slowPace
			}
			scenario(r)
			r.checkpoint()
		})
	}
}

func (r *rig) check(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatalf("%v", err)
	}
}

func (r *rig) stopwatch() time.Duration {
	r.elapsed += r.pace
	return r.elapsed
}

func (r *rig) Load(load *dispatch.Load) { r.loads = append(r.loads, load) }

func (r *rig) Dial(link.ShardID) {}

// elect throws away what is not committed, and starts a leader from the follower's checkpoint.
func (r *rig) elect() {
	r.followerDisk.Save(r.follower)
	r.aheadDisk, r.uncommitted, r.loads = maps.Clone(r.followerDisk), nil, nil
	r.term++
	r.next = seglog.At(r.next.Segment()+1, 32)
	var err error
	r.ahead, err = state.Restore(r.aheadDisk)
	r.check(err)
	r.leader, err = dispatch.New(dispatch.Config{Term: r.term, Node: "n", Random: r.term, Loader: r, Dialer: r,
		Limits: dispatch.Limits{DiskFull: func() string { return r.diskFull }, DiskExhausted: func() bool { return r.exhausted },
			KeyMemory: func() int64 { return cmp.Or(r.keyMemory, 64<<20) }, MaxBranches: 4},
		Stopwatch: r.stopwatch, DiskBytes: func() int64 { return 0 }, Log: slog.New(slog.DiscardHandler)}, r.ahead, r.now, r.next)
	r.check(err)
}

func (r *rig) failover() {
	r.elect()
	for _, e := range r.edges {
		e.attach()
	}
	r.settle()
}

// work reports whether the leader wrote an entry.
func (r *rig) work() bool {
	r.t.Helper()
	r.leader.Begin(r.now, r.next)
	for _, e := range r.edges {
		e.submit()
	}
	r.check(r.leader.Work())
	r.unfinished = r.leader.Unfinished()
	return r.cut()
}

func (r *rig) cut() bool {
	data := r.leader.Cut()
	if data == nil {
		return false
	}
	r.uncommitted, r.logged = append(r.uncommitted, entry{r.next, data}), r.logged+len(data)
	r.next += seglog.Pos(len(data) + 32)
	if r.next.Offset() > rigSegmentSize {
		r.next = seglog.At(r.next.Segment()+1, 32)
	}
	r.leader.Begin(r.now, r.next)
	return true
}

// replicate commits the oldest entry without telling the leader.
func (r *rig) replicate() {
	e := r.uncommitted[0]
	r.uncommitted, r.committed = r.uncommitted[1:], append(r.committed, e)
	r.check(r.follower.Apply(e.data))
}

func (r *rig) commit() {
	for len(r.uncommitted) > 0 {
		r.replicate()
	}
	r.leader.Commit(r.next)
}

func (r *rig) finishLoads() {
	loads := r.loads
	r.loads = nil
	for _, load := range loads {
		for _, key := range load.Keys {
			load.Results = append(load.Results, r.aheadDisk.Get(key))
		}
		for _, at := range load.Extents {
			stored := r.read(at)
			body, intact := state.Unseal(stored)
			if stored != nil && !intact {
				r.t.Fatalf("extent %+v is not a body", at)
			}
			load.Results = append(load.Results, body)
		}
		r.loaded, r.trips = r.loaded+len(load.Extents), r.trips+1
		r.leader.Loaded(load)
	}
}

func (r *rig) read(at seglog.Extent) []byte {
	i, _ := slices.BinarySearchFunc(r.committed, at.Pos, func(e entry, pos seglog.Pos) int {
		return int(int64(e.pos) + int64(len(e.data)) - 1 - int64(pos))
	})
	if i < len(r.committed) && r.committed[i].pos <= at.Pos {
		return r.committed[i].data[at.Pos-r.committed[i].pos:][:at.Len]
	}
	return r.kept[at.Pos]
}

// settle runs until nothing more happens without time passing.
func (r *rig) settle() {
	r.t.Helper()
	for range 100_000 {
		if r.ahead.Overladen() {
			r.checkpoint()
		}
		wrote := r.work()
		busy := wrote || r.unfinished || len(r.loads) > 0 || len(r.uncommitted) > 0
		r.commit()
		r.finishLoads()
		if !busy && !slices.ContainsFunc(r.edges, func(e *edge) bool { return len(e.outgoing) > 0 }) {
			return
		}
	}
	r.t.Fatalf("the leader never comes to rest")
}

// step ends each thing that a test does.
func (r *rig) step() {
	r.t.Helper()
	r.settle()
	if r.stormy {
		r.leader.Secure()
		r.settle()
		r.checkpoint()
		r.failover()
	}
}

func (r *rig) sleep(d time.Duration) {
	r.t.Helper()
	r.now += d.Milliseconds()
	r.step()
}

// checkpoint saves both replicas, checks that they agree, and reclaims every byte that they do not refer to.
func (r *rig) checkpoint() {
	r.t.Helper()
	for wrote := true; wrote; {
		r.work()
		r.leader.Secure()
		wrote = r.cut() || len(r.uncommitted) > 0
		r.commit()
	}
	live, followerLive := r.aheadDisk.Save(r.ahead), r.followerDisk.Save(r.follower)
	if a, b := r.aheadDisk.String(), r.followerDisk.String(); a != b || !maps.Equal(live, followerLive) {
		r.t.Fatalf("the replicas differ:\nleader %v\n%s\nfollower %v\n%s", live, a, followerLive, b)
	}
	segments, found, kept := map[uint32]bool{}, map[uint32]int64{}, map[seglog.Pos][]byte{}
	for s := range r.next.Segment() + 1 {
		segments[s] = true
	}
	r.check(state.Survivors(r.followerDisk, segments, func(at seglog.Extent) {
		found[at.Pos.Segment()] += int64(at.Len)
		kept[at.Pos] = r.read(at)
	}))
	if !maps.Equal(live, found) {
		r.t.Fatalf("live bytes are counted as %v, but the references add up to %v", live, found)
	}
	r.committed, r.kept = nil, kept
}

// stored is the number of bodies that the log has to keep.
func (r *rig) stored() int {
	r.checkpoint()
	return len(r.kept)
}

// policy sets the one policy, from keys and values in turn.
func (r *rig) policy(pattern message.Address, settings ...string) {
	p, err := policy.New(pattern)
	r.check(err)
	for pair := range slices.Chunk(settings, 2) {
		r.check(p.Set(pair[0], pair[1]))
	}
	set, err := policy.Set{}.With(p)
	r.check(err)
	r.leader.SetPolicies(set)
	r.step()
}

func (r *rig) queues() (loads []dispatch.QueueLoad) {
	for next := r.leader.Queues(&loads); !next(); {
		r.leader.Begin(r.now, r.next)
	}
	return loads
}
