package replica

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"time"

	"go.etcd.io/raft/v3"

	"github.com/sluicemq/sluice/engine/internal/transport"
)

const snapshotRetry = time.Second

var errTooSlow = errors.New("it kept too much space from being freed here: the link is too slow for the traffic, or this disk too full")

// snapshotSender streams snapshots to followers in the background. Its maps belong to Run's goroutine. They outlast
// the machine's leadership, since a new leader may have to send a snapshot before it can commit anything.
type snapshotSender struct {
	disk    *disk
	upkeep  *upkeep
	auditor auditor
	loop    *loop
	clock   Clock
	log     *slog.Logger

	transfers map[uint64]*transfer // The snapshots under way, by follower.
	refused   map[uint64]bool      // The followers that had no room for their last snapshot.
}

// transfer is a snapshot on its way to a follower.
type transfer struct {
	meter
	segment uint32 // The checkpoint had reached this one when the transfer began.
	cancel  context.CancelCauseFunc
}

func newSnapshotSender(c Config, disk *disk, upkeep *upkeep, auditor auditor, loop *loop) *snapshotSender {
	return &snapshotSender{
		disk: disk, upkeep: upkeep, auditor: auditor, loop: loop, clock: c.Clock, log: c.Log,
		transfers: map[uint64]*transfer{}, refused: map[uint64]bool{},
	}
}

// send streams the newest checkpoint, which Raft allows to be newer than the one that it asked for. It calls report
// on Run's goroutine. After a failure, Raft asks again at the next heartbeat.
func (s *snapshotSender) send(port *transport.Port, to, term uint64, report func(raft.SnapshotStatus)) {
	g, saved := s.disk.current, s.upkeep.saved
	if _, known := saved.members.find(to); !known || s.transfers[to] != nil {
		report(raft.SnapshotFailure)
		return
	}
	ctx, cancel := context.WithCancelCause(s.loop.alive)
	t := &transfer{segment: saved.Mark.Next.Segment(), cancel: cancel}
	s.transfers[to] = t
	s.upkeep.hold()
	refusedBefore := s.refused[to]
	s.loop.background.Go(func() {
		defer cancel(nil)
		status := raft.SnapshotFinish
		err := s.stream(ctx, port, to, g, saved, term, &t.meter)
		_, refused := errors.AsType[refusalError](err)
		_ = s.loop.do(s.loop.alive, func() {
			s.upkeep.release()
			s.refused[to] = refused
		})
		if err != nil {
			status = raft.SnapshotFailure
			if errors.Is(context.Cause(ctx), errTooSlow) {
				ctx, err = s.loop.alive, errTooSlow // The pause before the next try is when the space is freed.
			}
			if !refused || !refusedBefore {
				s.log.Warn("snapshot not delivered", "member", to, "cause", err)
			}
			select {
			case <-s.clock.After(snapshotRetry):
			case <-ctx.Done():
			}
		}
		_ = s.loop.do(s.loop.alive, func() {
			delete(s.transfers, to)
			report(status)
		})
	})
}

// stream asks a follower what it lacks, checks that for damage, and sends it.
func (s *snapshotSender) stream(ctx context.Context, port *transport.Port, to uint64, g *generation, saved note, term uint64, sent *meter) error {
	whole := g.manifest(saved, term)
	var lacking manifest
	err := port.Stream(ctx, to, func(stream io.ReadWriter) (err error) {
		lacking, err = negotiate(stream, whole, onlyAsking)
		return err
	})
	if err != nil {
		return err
	}
	s.log.Info("sending a snapshot", "member", to, "bytes", lacking.size(), "of", whole.size())
	if err := s.auditor.checkSnapshot(ctx, g, saved.Mark, lacking); err != nil {
		return err
	}
	return port.Stream(ctx, to, func(stream io.ReadWriter) error {
		return s.disk.writeSnapshot(io.MultiWriter(stream, sent), g, term, func(m manifest) (manifest, error) {
			m, err := negotiate(stream, m, filesFollow)
			sent.total.Store(m.size())
			return m, err
		})
	})
}

func (s *snapshotSender) wasRefusedBy(follower uint64) bool { return s.refused[follower] }

func (s *snapshotSender) progress(follower uint64) Progress {
	if t := s.transfers[follower]; t != nil {
		return t.progress()
	}
	return Progress{}
}

func (s *snapshotSender) cancel(follower uint64) {
	if t := s.transfers[follower]; t != nil {
		t.cancel(nil)
	}
}

// reset cancels every transfer and forgets the refusals, for a replica that does not lead.
func (s *snapshotSender) reset() {
	for _, t := range s.transfers {
		t.cancel(nil)
	}
	clear(s.refused)
}
