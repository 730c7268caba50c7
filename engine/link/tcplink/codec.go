package tcplink

import (
	"errors"
	"fmt"
	"strings"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/packed"
)

// version is the first field of a hello, and changes with any of the forms below.
const version = 2

var errMalformed = errors.New("malformed link frame")

func appendHello(w packed.Writer, hello link.Hello) packed.Writer {
	return w.Uint(version).Fixed(hello.Edge).Byte(flag(hello.Resume)).String(hello.Seat).String(hello.Name).
		Uint(uint64(hello.Shard)).Byte(flag(hello.Courier))
}

func readHello(payload []byte) (link.Hello, error) {
	r := packed.NewReader(payload)
	if theirs := r.Uint(); theirs != version {
		return link.Hello{}, fmt.Errorf("the edge speaks link version %d and this node %d: upgrade the older of the two", theirs, version)
	}
	hello := link.Hello{Edge: r.Fixed(), Resume: r.Byte() != 0, Seat: strings.Clone(r.String()), Name: strings.Clone(r.String()),
		Shard: link.ShardID(r.Uint()), Courier: r.Byte() != 0}
	if r.Failed() {
		return link.Hello{}, errMalformed
	}
	return hello, nil
}

func appendCommand(w packed.Writer, c *link.Command) packed.Writer {
	return w.Byte(byte(c.Op)).Byte(byte(c.Flags)).Byte(byte(c.Outcome)).Uint(c.Seq).Fixed(c.From).Uint(c.ID).Uint(c.Tx).Uint(c.Upload).
		Uint(c.Tag.Queue).Uint(c.Tag.Key).Uint(c.Count).Uint(c.Bytes).Bytes(c.Data)
}

func readCommand(r *packed.Reader, c *link.Command) (ok bool) {
	c.Op, c.Flags, c.Outcome = link.Op(r.Byte()), link.Flags(r.Byte()), link.Outcome(r.Byte())
	c.Seq, c.From, c.ID, c.Tx, c.Upload = r.Uint(), r.Fixed(), r.Uint(), r.Uint(), r.Uint()
	c.Tag.Queue, c.Tag.Key, c.Count, c.Bytes = r.Uint(), r.Uint(), r.Uint(), r.Uint()
	c.Data = readData(r)
	return !r.Failed() && c.Op != 0 && c.Op.Numbered() == (c.Seq != 0)
}

func appendEvent(w packed.Writer, e *link.Event) packed.Writer {
	return w.Byte(byte(e.Kind)).Byte(byte(e.Code)).Byte(flag(e.Redelivered)).Uint(e.ID).Uint(e.Count).
		Uint(e.Tag.Queue).Uint(e.Tag.Key).String(string(e.From)).Bytes(e.Data)
}

func readEvent(r *packed.Reader, e *link.Event) (ok bool) {
	e.Kind, e.Code, e.Redelivered = link.Kind(r.Byte()), link.Code(r.Byte()), r.Byte() != 0
	e.ID, e.Count, e.Tag.Queue, e.Tag.Key = r.Uint(), r.Uint(), r.Uint(), r.Uint()
	e.From, e.Data = message.Address(packed.Text(readData(r))), readData(r)
	return !r.Failed() && e.Kind != 0
}

// readData returns nil for no bytes, where an empty slice would keep the whole frame alive.
func readData(r *packed.Reader) []byte {
	if data := r.Bytes(); len(data) > 0 {
		return data
	}
	return nil
}

// readAll appends a frame's items to dst. Their Data points into the payload.
func readAll[T any](dst []T, payload []byte, read func(*packed.Reader, *T) bool) ([]T, error) {
	var zero T
	for r := packed.NewReader(payload); r.More(); {
		dst = append(dst, zero)
		if !read(&r, &dst[len(dst)-1]) {
			return nil, errMalformed
		}
	}
	return dst, nil
}

func flag(set bool) byte {
	if set {
		return 1
	}
	return 0
}
