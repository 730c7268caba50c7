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

// survey watches every node.
type survey struct {
	secret *wire.Secret
	seeds  []string
	self   placement.Member // It is zero in a gateway.
	log    *slog.Logger
	// changed fires for a new roster, a node that comes or goes, and a report that differs.
	changed notifier

	mu     sync.Mutex
	roster placement.Roster
	peers  map[string]*peer
	// callers has the addresses that nodes gave when they called, which may be newer than the roster's.
	callers     map[string]string
	lastSeen    map[string]time.Time // It says when each node was last seen, or else first heard of.
	leaderships map[link.ShardID]leadership
}

func newSurvey(secret *wire.Secret, seeds []string, self placement.Member, log *slog.Logger) *survey {
	return &survey{
		secret: secret, seeds: seeds, self: self, log: log,
		peers: map[string]*peer{}, callers: map[string]string{}, lastSeen: map[string]time.Time{},
		leaderships: map[link.ShardID]leadership{},
	}
}

// run keeps one watcher on each address that is worth watching, until ctx ends.
func (s *survey) run(ctx context.Context) {
	var watchers sync.WaitGroup
	defer watchers.Wait()
	for {
		news := s.changed.next()
		s.mu.Lock()
		wanted := s.addresses()
		for address, seen := range s.peers {
			if address != inProcess && !slices.Contains(wanted, address) {
				seen.stop()
				delete(s.peers, address)
			}
		}
		for _, address := range wanted {
			if address != inProcess && s.peers[address] == nil {
				watching, stop := context.WithCancel(ctx)
				seen := &peer{address: address, fault: errUntried, stop: stop}
				s.peers[address] = seen
				watchers.Go(func() { s.watch(watching, seen) })
			}
		}
		s.mu.Unlock()
		if !backoff.Sleep(ctx, time.Hour, news) {
			return
		}
	}
}

func (s *survey) addresses() []string {
	all := slices.AppendSeq(slices.Clone(s.seeds), maps.Values(s.callers))
	for _, m := range s.roster.Members {
		if m.ID != s.self.ID {
			all = append(all, m.Address)
		}
	}
	return all
}

func (s *survey) watch(ctx context.Context, seen *peer) {
	var began time.Time // The node has been out of reach since then.
	complaint := ""
	for retry := (backoff.Backoff{First: firstRedial, Max: lastRedial}); ; {
		err := s.listen(ctx, seen)
		if ctx.Err() != nil {
			return
		}
		if wasUp := s.lose(seen, err); wasUp || began.IsZero() {
			retry.Reset()
			began = time.Now()
			complaint = ""
		}
		if time.Since(began) > reportEvery && err.Error() != complaint {
			complaint = err.Error()
			s.log.Warn("cannot reach a node", "address", seen.address, "reason", err)
		}
		// Other news may mean that this node is back, and about to lead.
		if !backoff.Sleep(ctx, retry.Next(), s.changed.next()) {
			return
		}
	}
}

// listen takes a node's reports until they stop.
func (s *survey) listen(ctx context.Context, seen *peer) error {
	conn, err := s.dial(ctx, seen.address, forReports)
	if err != nil {
		return plainly(err)
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	for {
		var r report
		_ = conn.SetReadDeadline(time.Now().Add(silence)) // If this fails, so does the read.
		if err := wire.Receive(conn, &r); err != nil {
			return plainly(err)
		}
		if r.Roster != nil {
			if err := s.adopt(*r.Roster); err != nil {
				return err
			}
		}
		s.note(seen, r)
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

func (s *survey) dial(ctx context.Context, address string, purpose wire.Purpose) (net.Conn, error) {
	return wire.Dial(ctx, s.secret, address, wire.Greeting{
		Purpose: purpose, Cluster: s.currentRoster().Cluster, Node: s.self.ID, Address: s.self.Address,
	})
}

func (s *survey) currentRoster() placement.Roster {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.roster
}

// adopt takes a roster if it is newer. The first one settles which cluster this process belongs to.
func (s *survey) adopt(r placement.Roster) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := wire.SameCluster(s.roster.Cluster, r.Cluster); err != nil || r.Version <= s.roster.Version {
		return err
	}
	s.roster = r
	maps.DeleteFunc(s.callers, func(node, _ string) bool { return r.Find(node) == nil })
	for _, m := range r.Members {
		if s.lastSeen[m.ID].IsZero() {
			s.lastSeen[m.ID] = time.Now()
		}
	}
	s.notice()
	return nil
}

// calledBy notes where a node says that it can be reached.
func (s *survey) calledBy(caller wire.Greeting) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if caller.Node != s.self.ID && caller.Cluster != "" && s.callers[caller.Node] != caller.Address && !s.roster.HasRemoved(caller.Node) {
		s.callers[caller.Node] = caller.Address
		s.changed.notify()
	}
}

// noteSelf takes the report of the node in this process.
func (s *survey) noteSelf(r report) {
	s.mu.Lock()
	if s.peers[inProcess] == nil {
		s.peers[inProcess] = &peer{}
	}
	seen := s.peers[inProcess]
	s.mu.Unlock()
	s.note(seen, r)
}

func (s *survey) note(seen *peer, r report) {
	s.mu.Lock()
	defer s.mu.Unlock()
	news := seen.fault != nil || r.differs(seen.report)
	if seen.fault != nil || r.Ready != seen.Ready {
		seen.since = time.Now()
	}
	if r.Trouble != "" {
		seen.troubled = time.Now()
	}
	seen.report = r
	seen.fault = nil
	s.lastSeen[r.Node] = time.Now()
	if news {
		s.notice()
	}
}

func (s *survey) lose(seen *peer, fault error) (wasUp bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	wasUp, wasDead := seen.fault == nil, seen.dead()
	seen.fault = fault
	if wasUp || seen.dead() && !wasDead {
		s.notice()
	}
	return wasUp
}

// notice follows each change of leader, and wakes those who wait.
func (s *survey) notice() {
	p := s.picture()
	for shard := range p.ShardIDs() {
		if old, leader := s.leaderships[shard], p.leader(shard); leader != nil && leader.Node+leader.Address != old.node {
			if old.end != nil {
				old.end()
			}
			lasting, end := context.WithCancel(context.Background())
			s.leaderships[shard] = leadership{leader.Node + leader.Address, lasting, end}
		}
	}
	s.changed.notify()
}

// look returns all that is known now.
func (s *survey) look() picture {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.picture()
}

func (s *survey) picture() picture {
	p := picture{Roster: s.roster, leaderships: maps.Clone(s.leaderships), callers: maps.Clone(s.callers), lastSeen: maps.Clone(s.lastSeen)}
	for _, address := range slices.Sorted(maps.Keys(s.peers)) {
		p.peers = append(p.peers, *s.peers[address])
	}
	return p
}
