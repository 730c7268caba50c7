package index

import (
	"errors"
	"maps"
	"slices"

	"github.com/sluicemq/sluice/engine/internal/seglog"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message/trace"
	"github.com/sluicemq/sluice/engine/packed"
)

var errMalformed = errors.New("malformed index page")

// Append writes a reference as its difference from another, which may be the zero Ref.
func (r *Ref) Append(w packed.Writer, from *Ref) packed.Writer {
	w = w.Int(int64(r.Pos - from.Pos)).Int(r.Due - from.Due).Int(r.Time - from.Time).
		Uint(uint64(r.Len)).Uint(uint64(r.Size - r.Len)).Uint(r.Group).Uint(uint64(r.Note))
	if r.Trace == 0 {
		return w.Byte(byte(r.Flags))
	}
	return w.Byte(byte(r.Flags | numbered)).Int(int64(r.Trace - from.Trace))
}

// Read replaces a reference by the one that was written as a difference from it.
func (r *Ref) Read(in *packed.Reader) {
	r.Pos += seglog.Pos(in.Int())
	r.Due += in.Int()
	r.Time += in.Int()
	r.Len = uint32(in.Uint())
	r.Size = r.Len + uint32(in.Uint())
	r.Group = in.Uint()
	r.Note = Note(in.Uint())
	r.Flags = Flags(in.Byte())
	if r.Flags&numbered == 0 {
		r.Trace = 0
		return
	}
	r.Flags &^= numbered
	r.Trace += trace.Number(in.Int())
}

// Append writes a mark.
func (m Mark) Append(w packed.Writer) packed.Writer {
	return w.Uint(uint64(m.Deliveries)).Uint(uint64(m.Failures)).Int(m.NotBefore)
}

// ReadMark reads what Mark.Append wrote.
func ReadMark(in *packed.Reader) Mark {
	return Mark{Attempts: link.Attempts{Deliveries: uint32(in.Uint()), Failures: uint32(in.Uint())}, NotBefore: in.Int()}
}

// SetMark records the history of a live key.
func (p *Page) SetMark(k Key, m Mark) {
	if p.Marks == nil {
		p.Marks = map[Key]Mark{}
	}
	p.Marks[k] = m
}

// AppendSummary writes the part of a page that is always in memory.
func (p *Page) AppendSummary(w packed.Writer) packed.Writer {
	w = appendBitmap(w, p.Logged())
	w = w.Int(p.Due).Int(p.Time).Uint(uint64(p.LowSegment)).Uint(uint64(p.HighSegment)).Uint(uint64(len(p.Marks)))
	if len(p.Marks) == 0 {
		return w
	}
	for _, k := range slices.Sorted(maps.Keys(p.Marks)) {
		w = p.Marks[k].Append(w.Byte(byte(k)))
	}
	return w
}

// DecodeSummary returns a cold page.
func DecodeSummary(base Key, data []byte) (*Page, error) {
	in := packed.NewReader(data)
	p := &Page{Base: base, Live: readBitmap(&in), Due: in.Int(), Time: in.Int(),
		LowSegment: uint32(in.Uint()), HighSegment: uint32(in.Uint()), Stored: Stored{Exists: true}}
	for range in.Count() {
		p.SetMark(base+Key(in.Byte()), ReadMark(&in))
	}
	if in.Failed() || p.Live.Empty() {
		return nil, errMalformed
	}
	return p, nil
}

// EncodeRefs writes the references of the logged keys, and perhaps of some that have gone. The result must not
// be changed.
func (p *Page) EncodeRefs() []byte {
	if p.packed != nil {
		return p.packed
	}
	logged := p.Logged()
	w := appendBitmap(make(packed.Writer, 0, 18*PageSize), logged)
	previous := &Ref{}
	for k := range p.Keys(logged) {
		if amendment := p.Amendment(k); amendment == nil {
			w = p.Ref(k).Append(w, previous)
		} else {
			flagged := *p.Ref(k)
			flagged.Flags |= amended
			w = flagged.Append(w, previous).Bytes(amendment)
		}
		previous = p.Ref(k)
	}
	return slices.Clone(w)
}

// StoredKeys returns the keys whose references EncodeRefs wrote.
func StoredKeys(refs []byte) Bitmap {
	in := packed.NewReader(refs)
	return readBitmap(&in)
}

// Keep gives a cold page the references that EncodeRefs wrote, to be unpacked when they are needed.
func (p *Page) Keep(data []byte) error {
	in := packed.NewReader(data)
	stored := readBitmap(&in)
	if missing := p.Live.Without(&stored); in.Failed() || !missing.Empty() {
		return errMalformed
	}
	p.packed = data
	return nil
}

// Unpack warms a packed page. It uses room, which may be nil, if that is large enough.
func (p *Page) Unpack(room []Ref) error {
	in := packed.NewReader(p.packed)
	stored := readBitmap(&in)
	var ref Ref
	refs := slices.Grow(room[:0], stored.Count())
	for k := range p.Keys(stored) {
		if len(refs) == 0 {
			p.first = k
		}
		for len(refs) < int(k-p.first) {
			refs = append(refs, Ref{})
		}
		ref.Read(&in)
		if ref.Flags&amended != 0 {
			ref.Flags &^= amended
			p.Amend(k, in.Bytes())
		}
		refs = append(refs, ref)
	}
	if in.Failed() {
		return errMalformed
	}
	p.refs = refs
	return nil
}

// Warm is Keep and Unpack in one. It keeps a hold on data only for amendments.
func (p *Page) Warm(data []byte) error {
	err := p.Keep(data)
	if err == nil {
		err = p.Unpack(nil)
	}
	p.packed = nil
	return err
}

func appendBitmap(w packed.Writer, b Bitmap) packed.Writer {
	for _, word := range b {
		w = w.Fixed(word)
	}
	return w
}

func readBitmap(in *packed.Reader) (b Bitmap) {
	for i := range b {
		b[i] = in.Fixed()
	}
	return b
}
