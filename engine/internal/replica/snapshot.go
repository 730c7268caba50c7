package replica

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"sync/atomic"

	"github.com/sluicemq/sluice/engine/internal/checkpoint"
	"github.com/sluicemq/sluice/engine/internal/seglog"
	"github.com/sluicemq/sluice/engine/internal/transport"
	"github.com/sluicemq/sluice/engine/packed"
)

// A snapshot is a manifest, the checkpoint file, and the log files that the checkpoint refers to. A follower replies to
// the manifest with the files that it holds already, or says that it has no room for the others. The leader's next
// byte tells whether they follow: it first only asks, because checking what it is to send takes long.
const (
	onlyAsking, filesFollow = 0, 1

	maxManifest = 16 << 20
	copyBuffer  = 256 << 10
)

type manifest struct {
	term       uint64 // The term of the leader that sends it.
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

func (m manifest) size() int64 {
	total := m.checkpoint
	for _, f := range m.files {
		total += f.Size
	}
	return total
}

func (m manifest) without(held []byte) manifest {
	all := m.files
	m.files = nil
	for i, f := range all {
		if held[i] == 0 {
			m.files = append(m.files, f)
		}
	}
	return m
}

// reply is a follower's answer to a manifest.
type reply struct {
	refusal string
	held    []byte // It has a byte for each file, which is 1 if the file need not be sent.
}

func (a reply) write(to io.Writer) error {
	_, err := to.Write(transport.AppendFrame(nil, packed.Writer{}.String(a.refusal).Bytes(a.held)))
	return err
}

// refusalError is a follower's reason for not taking a snapshot.
type refusalError struct{ error }

// negotiate shows a follower a manifest, and returns the part that it lacks.
func negotiate(stream io.ReadWriter, m manifest, verdict byte) (manifest, error) {
	if _, err := stream.Write(m.encode()); err != nil {
		return m, err
	}
	r, err := transport.ReadFrame(stream, maxManifest)
	if err != nil {
		return m, err
	}
	switch answer := (reply{r.String(), r.Bytes()}); {
	case r.Failed() || len(answer.held) != len(m.files):
		return m, errors.New("the reply does not match the manifest")
	case answer.refusal != "":
		return m, refusalError{errors.New(answer.refusal)}
	default:
		_, err = stream.Write([]byte{verdict})
		return m.without(answer.held), err
	}
}

// meter counts the bytes of a snapshot that are written to it.
type meter struct{ done, total atomic.Int64 }

func (m *meter) Write(b []byte) (int, error) {
	m.done.Add(int64(len(b)))
	return len(b), nil
}

func (m *meter) progress() Progress { return Progress{m.done.Load(), m.total.Load()} }

// manifest describes the snapshot of a checkpoint, but for the exact size of the checkpoint's own file.
func (g *generation) manifest(of note, term uint64) manifest {
	return manifest{term, g.store.Size(), g.log.Files(of.Checkpoint)}
}

// writeSnapshot has announce send the manifest, and writes the part of it that announce returns.
func (d *disk) writeSnapshot(w io.Writer, g *generation, term uint64, announce func(manifest) (manifest, error)) error {
	var wanted manifest
	err := g.store.Scan(func(v *checkpoint.View) error {
		n, err := decodeNote(v.Note())
		if err != nil {
			return err
		}
		wanted, err = announce(manifest{term, v.Size(), g.log.Files(n.Checkpoint)})
		if err != nil {
			return err
		}
		_, err = v.WriteTo(w)
		return err
	})
	if err != nil {
		return err
	}
	for _, f := range wanted.files {
		file, err := d.fs.Open(filepath.Join(g.dir, f.Name))
		if err != nil {
			return err
		}
		if err := errors.Join(copyFile(w, io.NewSectionReader(file, 0, f.Size), f), file.Close()); err != nil {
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
