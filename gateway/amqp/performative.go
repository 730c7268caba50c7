package amqp

import (
	"fmt"
	"math"

	"github.com/sluicemq/sluice/engine/message/amqptype"
)

// Each read method takes a performative's fields in the order of the specification, and leaves any error
// in the reader. Strings and bytes point into the frame.

// The values of a role field.
const (
	roleSender   = false
	roleReceiver = true
)

// The settle modes.
const (
	sendUnsettled = 0
	sendSettled   = 1
	sendMixed     = 2

	settleFirst  = 0
	settleSecond = 1
)

func skip(r *amqptype.Reader, fields int) {
	for range fields {
		r.Next()
	}
}

type open struct {
	container, hostname   string
	maxFrameSize, idleFor uint32
	desired               []string
}

func (o *open) read(r *amqptype.Reader) {
	o.container, o.hostname = r.Text(), r.Text()
	o.maxFrameSize = r.UintOr(math.MaxUint32)
	skip(r, 1) // channel-max: we answer on the client's own channels
	o.idleFor = r.UintOr(0)
	skip(r, 3) // locales and offered capabilities
	o.desired = r.Symbols()
}

type begin struct {
	answers              bool
	nextOutgoing, window uint32
}

func (b *begin) read(r *amqptype.Reader) {
	_, b.answers = r.Uint()
	b.nextOutgoing, b.window = r.Required("next-outgoing-id"), r.Required("incoming-window")
}

type attach struct {
	name               string
	handle             uint32
	receives           bool // the client's role
	sendMode, recvMode uint32
	source, target     terminus
	deliveryCount      uint32
	maxMessageSize     uint64
	desired            []string
}

func (a *attach) read(r *amqptype.Reader) {
	a.name, a.handle, a.receives = r.Text(), r.Required("handle"), r.Bool()
	a.sendMode, a.recvMode = r.UintOr(sendMixed), r.UintOr(settleFirst)
	if a.sendMode > sendMixed || a.recvMode > settleSecond {
		r.Fail(fmt.Errorf("there are no settle modes %d and %d", a.sendMode, a.recvMode))
	}
	r.Fail(a.source.read(r.Raw()))
	r.Fail(a.target.read(r.Raw()))
	skip(r, 2) // the unsettled map: links are not resumed
	a.deliveryCount, a.maxMessageSize = r.UintOr(0), r.Ulong()
	skip(r, 1) // offered capabilities
	a.desired = r.Symbols()
}

type flow struct {
	nextIncoming, window          uint32
	handle, deliveryCount, credit uint32
	hasHandle, hasCredit          bool
	drain, echo, transactional    bool
}

func (f *flow) read(r *amqptype.Reader) {
	f.nextIncoming, f.window = r.UintOr(0), r.Required("incoming-window")
	skip(r, 2) // the client's outgoing side
	f.handle, f.hasHandle = r.Uint()
	f.deliveryCount = r.UintOr(0)
	f.credit, f.hasCredit = r.Uint()
	if r.More() {
		skip(r, 1) // available
		f.drain, f.echo = r.Bool(), r.Bool()
		f.transactional = r.Map().Lookup("txn-id").Code != amqptype.Null
	}
}

type transfer struct {
	handle, id, format     uint32
	hasID                  bool
	settled, more, aborted bool
	settleFirst            bool // whatever the link's mode
	state                  state
}

func (t *transfer) read(r *amqptype.Reader) {
	t.handle = r.Required("handle")
	t.id, t.hasID = r.Uint()
	r.Next() // the tag
	t.format, t.settled, t.more = r.UintOr(0), r.Bool(), r.Bool()
	if r.More() {
		t.settleFirst = r.UintOr(settleSecond) == settleFirst
		t.state.read(r)
		skip(r, 1) // resume
		t.aborted = r.Bool()
	}
}

type disposition struct {
	fromReceiver, settled bool
	first, last           uint32
	state                 state
}

func (d *disposition) read(r *amqptype.Reader) {
	d.fromReceiver, d.first = r.Bool(), r.Required("first")
	d.last, d.settled = r.UintOr(d.first), r.Bool()
	d.state.read(r)
}

type detach struct {
	handle         uint32
	closed, failed bool
}

func (d *detach) read(r *amqptype.Reader) {
	d.handle, d.closed, d.failed = r.Required("handle"), r.Bool(), r.Next().Code != amqptype.Null
}
