package replica

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"path/filepath"
	"sync"

	"go.etcd.io/raft/v3/raftpb"

	"github.com/sluicemq/sluice/engine/internal/checkpoint"
	"github.com/sluicemq/sluice/engine/internal/vfs"
)

// snapshotReceiver takes in a leader's snapshots, one at a time, on the transport's goroutines.
type snapshotReceiver struct {
	disk   *disk
	upkeep *upkeep
	loop   *loop
	board  *board
	log    *slog.Logger
	// offer is called on Run's goroutine with a snapshot that has arrived whole.
	offer func(g *generation, leader, term uint64) error

	receiving sync.Mutex
}

// Receive stores a snapshot as the next generation, beside the one in use, and offers it to Raft.
func (r *snapshotReceiver) Receive(ctx context.Context, leader uint64, stream io.ReadWriter) (err error) {
	r.receiving.Lock()
	defer r.receiving.Unlock()
	m, err := readManifest(stream)
	if err != nil {
		return err
	}
	// The two generations share files, which must not be recycled before one of the two has been swept away.
	old, saved, unpin, err := r.upkeep.pin(ctx, 0)
	if err != nil {
		return err
	}
	defer unpin()
	g, err := r.download(old, saved, m, stream)
	if g == nil {
		return errors.Join(err, r.disk.sweep(old.number))
	}
	outcome := make(result, 1)
	err = r.loop.post(ctx, func() (err error) {
		defer func() { outcome.set(err) }()
		defer catchFatal(&err)
		return r.offer(g, leader, m.term)
	})
	var failure error
	if err == nil {
		failure = <-outcome
	}
	// Only an offer replaces the generation, and no other can be made while this one holds the lock.
	if r.disk.current != g {
		err = errors.Join(err, g.close())
	}
	if failure != nil {
		return failure // The state file may name either generation, so both stay.
	}
	return errors.Join(err, r.disk.sweep(r.disk.current.number))
}

// download answers a manifest, and makes the generation that follows old if the leader goes on to send it.
func (r *snapshotReceiver) download(old *generation, saved note, m manifest, stream io.ReadWriter) (*generation, error) {
	dir, err := r.disk.makeGeneration(old.number + 1)
	if err != nil {
		return nil, err
	}
	answer := reply{held: r.disk.share(old, saved, dir, m)}
	lacking := m.without(answer.held)
	claim, err := r.disk.budget.Claim(lacking.size())
	if err != nil {
		answer.refusal = fmt.Sprint("there is no room for the snapshot that it must have to catch up: ", err)
		old := r.board.shortage.Swap(&answer.refusal)
		if old == nil {
			r.log.Warn("this node's replica is out of date", "reason", answer.refusal)
		}
		return nil, answer.write(stream)
	}
	defer claim.Release()
	r.board.shortage.Store(nil)
	if err := answer.write(stream); err != nil {
		return nil, err
	}
	var verdict [1]byte
	if _, err := io.ReadFull(stream, verdict[:]); err != nil || verdict[0] != filesFollow {
		return nil, err
	}
	received := &meter{}
	received.total.Store(lacking.size())
	r.board.incoming.Store(received)
	defer r.board.incoming.Store(nil)
	return r.disk.receive(old.number+1, lacking, io.TeeReader(stream, io.MultiWriter(received, claim)))
}

// share links into dir those of a manifest's segments that the old generation has already, and returns a 1 for each.
//
// A segment before the old checkpoint's is committed, so it has the same bytes at the same positions as the leader's.
// Even if it has been packed, it has all that a later checkpoint can refer to. The manifest's newest segment is never
// shared, since the log may go on in it.
func (d *disk) share(old *generation, saved note, dir string, m manifest) (held []byte) {
	var newest uint32
	for _, f := range m.files {
		newest = max(newest, f.Segment())
	}
	ours := map[uint32]string{}
	for _, f := range old.log.Files(saved.Checkpoint) {
		if f.Segment() < min(newest, saved.Mark.Next.Segment()) {
			ours[f.Segment()] = f.Name
		}
	}
	held = make([]byte, len(m.files))
	for i, f := range m.files {
		if name, ok := ours[f.Segment()]; ok && d.fs.Link(filepath.Join(old.dir, name), filepath.Join(dir, name)) == nil {
			held[i] = 1
		}
	}
	return held
}

// receive fills a generation's directory with what a manifest lists, and opens it.
func (d *disk) receive(number uint64, m manifest, from io.Reader) (*generation, error) {
	dir := d.path(number)
	// bbolt knows only the real file system.
	if err := checkpoint.Import(d.copying.FS(vfs.OS{}), filepath.Join(dir, checkpointName), from, m.checkpoint); err != nil {
		return nil, err
	}
	for _, f := range m.files {
		err := vfs.Replace(d.copyFS, filepath.Join(dir, f.Name), func(file vfs.File) error {
			return copyFile(&vfs.Writer{File: file}, from, f)
		})
		if err != nil {
			return nil, err
		}
	}
	return d.openGeneration(number)
}

// offer lets Raft decide whether a snapshot is still wanted. If it is, install is called.
func (r *Replica) offer(g *generation, leader, term uint64) error {
	r.offered = g
	defer func() { r.offered = nil }()
	_ = r.raft.Step(&raftpb.Message{
		Type: raftpb.MsgSnap.Enum(), From: &leader, To: &r.id, Term: &term, Snapshot: g.opened.snapshot(),
	})
	return r.drainRaft()
}

// install turns to the offered generation. Replacing the state file is the one step that decides.
func (r *Replica) install() error {
	r.sender.reset()
	if err := r.writer.drain(); err != nil {
		return err
	}
	if err := errors.Join(r.resignIfDeposed(), r.upkeep.halt()); err != nil {
		return err
	}
	if err := r.disk.saveState(r.offered.number, r.election.vote); err != nil {
		return err
	}
	if err := r.disk.swap(r.offered); err != nil {
		return err
	}
	r.log.Info("installed a snapshot", "index", r.offered.opened.Mark.Index)
	defer r.publish()
	return r.adopt(r.offered)
}
