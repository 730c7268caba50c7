package cluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/sluicemq/sluice/engine/internal/placement"
	"github.com/sluicemq/sluice/engine/internal/wire"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/internal/backoff"
)

const (
	firstRedial = 5 * time.Millisecond
	lastRedial  = 200 * time.Millisecond

	// inProcess is the address under which a node sees itself.
	inProcess = ""
)

// What the streams on the cluster port are for.
const (
	forReports  wire.Purpose = "reports"
	forRaft     wire.Purpose = "raft"
	forLink     wire.Purpose = "link"
	forRequests wire.Purpose = "request"
)

var (
	errUntried    = errors.New("it has not answered yet")
	errSuperseded = errors.New("another node leads now")
)

// peer is what is known of one address.
type peer struct {
	report
	address  string
	fault    error     // It is nil while reports arrive.
	since    time.Time // The node last came up or became ready at this time.
	troubled time.Time // The node last said at this time that it cannot write.
	stop     context.CancelFunc
}

// dead tells a process that has ended from one that is only silent.
func (s peer) dead() bool { return errors.Is(s.fault, syscall.ECONNREFUSED) }

// leadership is the time for which one node is the last that was seen to lead a shard.
type leadership struct {
	node string // It joins the id and the address, since the nodes on a shared store have one id.
	// lasting ends once another node is known to lead.
	lasting context.Context
	end     context.CancelFunc
}

// watcher keeps a stream of reports open to every node.
type watcher struct {
	secret *wire.Secret
	seeds  []string
	self   placement.Member // It is zero in a gateway.
	log    *slog.Logger
	// changed fires for a new roster, a node that comes or goes, and a report that differs.
	changed notifier
	// certificate is this process's, if it has one.
	certificate atomic.Pointer[certificate]

	mu     sync.Mutex
	roster placement.Roster
	peers  map[string]*peer
	// callers has the addresses that nodes gave when they called, which may be newer than the roster's.
	callers     map[string]string
	lastSeen    map[string]time.Time // It says when each node was last seen, or else first heard of.
	leaderships map[link.ShardID]leadership
}

func newWatcher(secret *wire.Secret, seeds []string, self placement.Member, log *slog.Logger) *watcher {
	return &watcher{
		secret: secret, seeds: seeds, self: self, log: log,
		peers: map[string]*peer{}, callers: map[string]string{}, lastSeen: map[string]time.Time{},
		leaderships: map[link.ShardID]leadership{},
	}
}

// run keeps one goroutine on each address that is worth watching, until ctx ends.
func (w *watcher) run(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	for {
		news := w.changed.next()
		w.mu.Lock()
		wanted := w.addresses()
		for address, seen := range w.peers {
			if address != inProcess && !slices.Contains(wanted, address) {
				seen.stop()
				delete(w.peers, address)
			}
		}
		for _, address := range wanted {
			if address != inProcess && w.peers[address] == nil {
				watching, stop := context.WithCancel(ctx)
				seen := &peer{address: address, fault: errUntried, stop: stop}
				w.peers[address] = seen
				running.Go(func() { w.watch(watching, seen) })
			}
		}
		w.mu.Unlock()
		if !backoff.Sleep(ctx, time.Hour, news) {
			return
		}
	}
}

func (w *watcher) addresses() []string {
	all := slices.AppendSeq(slices.Clone(w.seeds), maps.Values(w.callers))
	for _, m := range w.roster.Members {
		if m.ID != w.self.ID {
			all = append(all, m.Address)
		}
	}
	return all
}

func (w *watcher) watch(ctx context.Context, seen *peer) {
	var began time.Time // The node has been out of reach since then.
	complaint := ""
	for retry := (backoff.Backoff{First: firstRedial, Max: lastRedial}); ; {
		err := w.listen(ctx, seen)
		if ctx.Err() != nil {
			return
		}
		if wasUp := w.lose(seen, err); wasUp || began.IsZero() {
			retry.Reset()
			began = time.Now()
			complaint = ""
		}
		if time.Since(began) > reportEvery && err.Error() != complaint {
			complaint = err.Error()
			w.log.Warn("cannot reach a node", "address", seen.address, "reason", err)
		}
		// Other news may mean that this node is back, and about to lead.
		if !backoff.Sleep(ctx, retry.Next(), w.changed.next()) {
			return
		}
	}
}

// listen takes a node's reports until they stop.
func (w *watcher) listen(ctx context.Context, seen *peer) error {
	conn, err := w.dial(ctx, seen.address, forReports)
	if err != nil {
		return plainly(err)
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	for told := (certificate{}); ; {
		if own := w.certificate.Load(); own != nil && *own != told && w.self.ID == "" { // A node's is in its reports.
			told = *own
			_ = conn.SetWriteDeadline(time.Now().Add(silence)) // If this fails, so does the write.
			_ = wire.Send(conn, told)                          // If this fails, so does the read.
		}
		var r report
		_ = conn.SetReadDeadline(time.Now().Add(silence)) // If this fails, so does the read.
		if err := wire.Receive(conn, &r); err != nil {
			return plainly(err)
		}
		if r.Roster != nil {
			if err := w.adopt(*r.Roster); err != nil {
				return err
			}
		}
		w.note(seen, r)
	}
}

// plainly words a network error for people, and without the port numbers that differ at each try.
func plainly(err error) error {
	failure, isNetwork := errors.AsType[*net.OpError](err)
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return fmt.Errorf("it has been silent for %v", silence)
	case errors.Is(err, io.EOF):
		return errors.New("it closed the connection")
	case isNetwork:
		return failure.Err
	}
	return err
}

func (w *watcher) dial(ctx context.Context, address string, purpose wire.Purpose) (net.Conn, error) {
	conn, err := wire.Dial(ctx, w.secret, address, wire.Greeting{
		Purpose: purpose, Cluster: w.currentRoster().Cluster, Node: w.self.ID, Address: w.self.Address,
	})
	switch {
	case !errors.Is(err, wire.ErrRestored):
		return conn, err
	case w.self.ID == "": // A gateway still has commands for the old cluster, which must not reach the new one.
		return nil, fmt.Errorf("%w: restart this process with --nodes %s", err, address)
	}
	return nil, fmt.Errorf("%w: start this node with an empty --data and --join %s", err, address)
}

func (w *watcher) currentRoster() placement.Roster {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.roster
}

// adopt takes a roster if it is newer. The first one settles which cluster this process belongs to.
func (w *watcher) adopt(r placement.Roster) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if err := wire.SameCluster(w.roster.Cluster, r.Cluster); err != nil || r.Version <= w.roster.Version {
		return err
	}
	w.roster = r
	maps.DeleteFunc(w.callers, func(node, _ string) bool { return r.Find(node) == nil })
	for _, m := range r.Members {
		if w.lastSeen[m.ID].IsZero() {
			w.lastSeen[m.ID] = time.Now()
		}
	}
	w.notice()
	return nil
}

// calledBy notes where a node says that it can be reached.
func (w *watcher) calledBy(caller wire.Greeting) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if caller.Node != w.self.ID && caller.Cluster != "" && w.callers[caller.Node] != caller.Address && !w.roster.HasRemoved(caller.Node) {
		w.callers[caller.Node] = caller.Address
		w.changed.notify()
	}
}

// noteSelf takes the report of the node in this process.
func (w *watcher) noteSelf(r report) {
	w.mu.Lock()
	if w.peers[inProcess] == nil {
		w.peers[inProcess] = &peer{}
	}
	seen := w.peers[inProcess]
	w.mu.Unlock()
	w.note(seen, r)
}

func (w *watcher) note(seen *peer, r report) {
	w.mu.Lock()
	defer w.mu.Unlock()
	news := seen.fault != nil || r.differs(seen.report)
	if seen.fault != nil || r.Ready != seen.Ready {
		seen.since = time.Now()
	}
	if r.Trouble != "" {
		seen.troubled = time.Now()
	}
	seen.report = r
	seen.fault = nil
	w.lastSeen[r.Node] = time.Now()
	if news {
		w.notice()
	}
}

func (w *watcher) lose(seen *peer, fault error) (wasUp bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	wasUp, wasDead := seen.fault == nil, seen.dead()
	seen.fault = fault
	if wasUp || seen.dead() && !wasDead {
		w.notice()
	}
	return wasUp
}

// notice follows each change of leader, and wakes those who wait.
func (w *watcher) notice() {
	p := w.viewLocked()
	for shard := range p.ShardIDs() {
		if old, leader := w.leaderships[shard], p.leader(shard); leader != nil && leader.Node+leader.Address != old.node {
			if old.end != nil {
				old.end()
			}
			lasting, end := context.WithCancel(context.Background())
			w.leaderships[shard] = leadership{leader.Node + leader.Address, lasting, end}
		}
	}
	w.changed.notify()
}

// view returns all that is known now.
func (w *watcher) view() view {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.viewLocked()
}

func (w *watcher) viewLocked() view {
	p := view{Roster: w.roster, leaderships: maps.Clone(w.leaderships), callers: maps.Clone(w.callers), lastSeen: maps.Clone(w.lastSeen)}
	for _, address := range slices.Sorted(maps.Keys(w.peers)) {
		p.peers = append(p.peers, *w.peers[address])
	}
	return p
}
