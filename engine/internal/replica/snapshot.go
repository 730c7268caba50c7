package replica

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"sync/atomic"
	"time"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"

	"github.com/sluicemq/sluice/engine/internal/checkpoint"
	"github.com/sluicemq/sluice/engine/internal/seglog"
	"github.com/sluicemq/sluice/engine/internal/transport"
	"github.com/sluicemq/sluice/engine/internal/vfs"
	"github.com/sluicemq/sluice/engine/packed"
)

// A snapshot is a manifest, the checkpoint file, and the log files that the checkpoint refers to.
const (
	maxManifest   = 16 << 20
	copyBuffer    = 256 << 10
	snapshotRetry = time.Second
)

type manifest struct {
	term       uint64 // of the leader that sends it
	checkpoint int64
	files      []seglog.File
}

func (m manifest) encode() []byte {
	w := packed.Writer{}.Uint(m.term).Int(m.checkpoint).Uint(uint64(len(m.files)))
	for _, f := range m.files {
		w = w.String(f.Name).Int(f.Size)
	}
	return transport.AppendFrame(nil, w)
}

func readManifest(from io.Reader) (manifest, error) {
	r, err := transport.ReadFrame(from, maxManifest)
	if err != nil {
		return manifest{}, err
	}
	m := manifest{term: r.Uint(), checkpoint: r.Int()}
	for range r.Count() {
		f := seglog.File{Name: r.String(), Size: r.Int()}
		if !seglog.IsFileName(f.Name) {
			return manifest{}, fmt.Errorf("%q is not the name of a log file", f.Name)
		}
		m.files = append(m.files, f)
	}
	if r.Failed() {
		return manifest{}, errors.New("the manifest is cut short")
	}
	return m, nil
}

// meter counts the bytes of a snapshot that are written to it.
type meter struct{ done, total atomic.Int64 }

func (m *meter) start(of manifest) {
	total := of.checkpoint
	for _, f := range of.files {
		total += f.Size
	}
	m.total.Store(total)
}

func (m *meter) Write(b []byte) (int, error) {
	m.done.Add(int64(len(b)))
	return len(b), nil
}

func (m *meter) progress() Progress { return Progress{m.done.Load(), m.total.Load()} }

// transfer is a snapshot on its way to a follower.
type transfer struct {
	meter
	cancel context.CancelFunc
}

// sendSnapshot streams the newest checkpoint, which Raft allows to be newer than the one that it asked for.
func (r *Replica) sendSnapshot(to, term uint64) {
	g, saved := r.disk.current, r.upkeep.saved
	if _, known := saved.members.find(to); !known || r.transfers[to] != nil {
		r.raft.ReportSnapshot(to, raft.SnapshotFailure) // Raft asks again at the next heartbeat
		return
	}
	ctx, cancel := context.WithCancel(r.alive)
	t := &transfer{cancel: cancel}
	r.transfers[to] = t
	r.upkeep.streams++
	r.log.Info("sending a snapshot", "member", to)
	r.background.Go(func() {
		defer cancel()
		status := raft.SnapshotFinish
		err := r.auditSnapshot(ctx, g, saved)
		if err == nil {
			err = r.port.Stream(ctx, to, func(w io.Writer) error { return r.writeSnapshot(w, g, term, &t.meter) })
		}
		_ = r.post(r.alive, func() error { r.upkeep.streams--; return nil })
		if err != nil {
			status = raft.SnapshotFailure
			r.log.Warn("snapshot not delivered", "member", to, "cause", err)
			select {
			case <-r.clock.After(snapshotRetry):
			case <-ctx.Done():
			}
		}
		_ = r.post(r.alive, func() error {
			if delete(r.transfers, to); r.election.vote.term == term {
				r.raft.ReportSnapshot(to, status)
			}
			return nil
		})
	})
}

func (r *Replica) cancelTransfers() {
	for _, t := range r.transfers {
		t.cancel()
	}
}

func (r *Replica) writeSnapshot(w io.Writer, g *generation, term uint64, sent *meter) error {
	var files []seglog.File
	counted := io.MultiWriter(w, sent)
	err := g.store.Scan(func(v *checkpoint.View) error {
		n, err := decodeNote(v.Note())
		if err != nil {
			return err
		}
		files = g.log.Files(n.Checkpoint)
		m := manifest{term, v.Size(), files}
		sent.start(m)
		if _, err := w.Write(m.encode()); err != nil {
			return err
		}
		_, err = v.WriteTo(counted)
		return err
	})
	if err != nil {
		return err
	}
	for _, f := range files {
		file, err := r.disk.fs.Open(filepath.Join(g.dir, f.Name))
		if err != nil {
			return err
		}
		if err := errors.Join(copyFile(counted, io.NewSectionReader(file, 0, f.Size), f), file.Close()); err != nil {
			return err
		}
	}
	return nil
}

func copyFile(to io.Writer, from io.Reader, f seglog.File) error {
	n, err := io.CopyBuffer(to, io.LimitReader(from, f.Size), make([]byte, copyBuffer))
	if err == nil && n < f.Size {
		return fmt.Errorf("%s ends after %d of %d bytes", f.Name, n, f.Size)
	}
	return err
}

// Receive stores a snapshot as the next generation, beside the one in use, and offers it to Raft.
func (h handler) Receive(ctx context.Context, leader uint64, stream io.Reader) (err error) {
	r := h.r
	r.receiving.Lock()
	defer r.receiving.Unlock()
	m, err := readManifest(stream)
	if err != nil {
		return err
	}
	received := &meter{}
	received.start(m)
	r.board.incoming.Store(received)
	defer r.board.incoming.Store(nil)

	// Only an offer replaces the generation, and we hold the lock on offers.
	old := r.disk.current.number
	g, err := r.disk.receive(old+1, m, io.TeeReader(stream, received))
	if err != nil {
		return errors.Join(err, r.disk.sweep(old))
	}
	outcome := make(result, 1)
	err = r.post(ctx, func() (err error) {
		defer func() { outcome.set(err) }()
		defer catchFatal(&err)
		return r.offer(g, leader, m.term)
	})
	var failure error
	if err == nil {
		failure = <-outcome
	}
	if r.disk.current != g {
		err = errors.Join(err, g.close())
	}
	if failure != nil {
		return failure // the state file may name either generation, so both stay
	}
	return errors.Join(err, r.disk.sweep(r.disk.current.number))
}

func (d *disk) receive(number uint64, m manifest, from io.Reader) (*generation, error) {
	dir, err := d.makeGeneration(number)
	if err != nil {
		return nil, err
	}
	if err := checkpoint.Import(filepath.Join(dir, checkpointName), from, m.checkpoint); err != nil {
		return nil, err
	}
	for _, f := range m.files {
		err := vfs.Replace(d.fs, filepath.Join(dir, f.Name), func(file vfs.File) error {
			return copyFile(&vfs.Writer{File: file}, from, f)
		})
		if err != nil {
			return nil, err
		}
	}
	return openGeneration(d.fs, dir, number)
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
	r.cancelTransfers()
	for r.writer.busy() {
		if err := r.written(<-r.writer.done); err != nil {
			return err
		}
	}
	if err := errors.Join(r.resignIfDeposed(), r.upkeep.saving.wait(), r.upkeep.reclaiming.abort()); err != nil {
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
