package dispatch

import (
	"cmp"
	"slices"

	"github.com/sluicemq/sluice/advisory"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/message/trace"
	"github.com/sluicemq/sluice/engine/packed"
)

const (
	// A batch is published after traceDelay milliseconds, or when it is traceBatch bytes long.
	traceDelay = 250
	traceBatch = 128 << 10
	// traceBacklog bounds the bytes that wait for a home shard that is away.
	traceBacklog = 64 << 20
)

// unpublishedKey has a time, and then the steps since that time, as far as they are logged but not published.
var unpublishedKey = recordKey("trace")

// tracer gathers the steps of messages into batches, and publishes those on trace.Topic. steps.go has what the other
// parts tell it.
//
// Each entry takes along the steps since the last one, under unpublishedKey. A step is thus committed with the change
// that it tells of, and the next leader publishes it if this one fails. A step that changes nothing, such as a delivery,
// makes no entry and may be lost. So the key is there for as long as steps keep coming, and whoever inherits it notes a gap.
type tracer struct {
	*term
	advisor  *advisor
	auditor  *auditor
	cache    *cache
	couriers *couriers
	disk     *diskGuard
	settings *settings
	site     site
	topics   *topics

	meter  trace.Meter
	batch  trace.Writer
	places map[*queue]int      // their numbers in the batch
	actors map[*connection]int // the same
	sealed [][]byte            // full batches
	logged int                 // how many bytes of sealed and batch are under unpublishedKey
	steps  uint64
	since  int64 // when the steps that are yet to be published began, or zero while there is no unpublishedKey

	wasWanted bool

	decoded message.Message
	report  trace.Batch
	caller  *connection // It stands for the latest operator.
}

// start takes over the steps that the last leader had logged, and notes a gap for the others.
func (tr *tracer) start() {
	tr.wasWanted = tr.topics.traced()
	left := tr.log.Catalog[unpublishedKey]
	if left == nil {
		return
	}
	in := packed.NewReader(left)
	tr.since = min(in.Int(), tr.now)
	loggedUntil := tr.since
	if steps := left[in.Offset():]; len(steps) > 0 && tr.report.Read(steps, func(*trace.Entry) {}) == nil {
		tr.sealed = [][]byte{steps}
		tr.logged = len(steps)
		loggedUntil = max(loggedUntil, tr.report.Last)
	}
	tr.gap(trace.Gap{Began: loggedUntil, Ended: max(tr.now, loggedUntil),
		Reason: "a leader failed, and with it the last steps that needed no sync: deliveries, and those of transient messages"})
}

// follows reports whether a message is traced at all.
func (tr *tracer) follows(number trace.Number) bool { return tr.topics.traced() && number != 0 }

// admits reports whether some steps of a message in a queue are to be kept. It is on the path of every message.
func (tr *tracer) admits(q *queue, number trace.Number, event trace.Event, steps int64) bool {
	if !tr.follows(number) || q.rules.Untraced {
		return false
	}
	admitted := tr.meter.Admit(&q.traced, string(q.address), event, steps, tr.now)
	if len(tr.meter.Gaps) > 0 {
		tr.takeGaps()
	}
	return admitted
}

func (tr *tracer) takeGaps() {
	for _, gap := range tr.meter.Gaps {
		tr.gap(gap)
	}
	tr.meter.Gaps = tr.meter.Gaps[:0]
}

func (tr *tracer) gap(gap trace.Gap) {
	tr.makeRoom()
	tr.batch.Gap(gap)
}

// makeRoom comes before each step, which may thus begin a batch.
func (tr *tracer) makeRoom() {
	if len(tr.batch.Bytes()) >= traceBatch {
		tr.seal()
	}
	if len(tr.batch.Bytes()) == 0 {
		tr.batch.Head(trace.KeyOf(tr.settings.identity().TraceSecret), tr.steps)
	}
	if tr.since == 0 {
		tr.begin()
	}
}

// begin starts the wait for the next steps.
func (tr *tracer) begin() {
	tr.logged = 0
	tr.since = tr.now
	tr.log.Set(unpublishedKey, packed.Writer(nil).Int(tr.now))
}

// logChanges adds the new steps to an entry that is about to be cut.
func (tr *tracer) logChanges() {
	if tr.since == 0 || tr.disk.isFull() {
		return
	}
	end := 0
	extend := func(batch []byte) {
		end += len(batch)
		if end > tr.logged {
			tr.log.Extend(unpublishedKey, batch[len(batch)-(end-tr.logged):])
			tr.logged = end
		}
	}
	for _, batch := range tr.sealed {
		extend(batch)
	}
	extend(tr.batch.Bytes())
}

func (tr *tracer) seal() {
	if len(tr.batch.Bytes()) == 0 {
		return
	}
	tr.sealed = append(tr.sealed, slices.Clone(tr.batch.Bytes()))
	tr.batch.Reset()
	clear(tr.places)
	clear(tr.actors)
}

// add adds a step that has been admitted. The client may be nil.
func (tr *tracer) add(q *queue, client *connection, s trace.Step) {
	tr.makeRoom()
	s.Place = tr.placeOf(q)
	s.Actor = tr.actorOf(client)
	tr.write(&s)
}

func (tr *tracer) write(s *trace.Step) {
	s.Time = cmp.Or(s.Time, tr.now)
	tr.batch.Step(s)
	tr.steps++
}

func (tr *tracer) placeOf(q *queue) int {
	number := tr.places[q]
	if number == 0 {
		number = tr.batch.Place(trace.Place{Destination: string(q.address), Subscription: q.subscriptionLabel()})
		put(&tr.places, q, number)
	}
	return number
}

func (tr *tracer) actorOf(client *connection) int {
	number := tr.actors[client]
	if number == 0 && client != nil {
		number = tr.batch.Actor(client.actor())
		put(&tr.actors, client, number)
	}
	return number
}

// publishIfDue must not be called while another message is being published.
func (tr *tracer) publishIfDue() {
	wanted := tr.topics.traced()
	if wanted && !tr.wasWanted && tr.atHome() {
		tr.gap(trace.Gap{Ended: tr.now, Reason: "no collector had a subscription"}) // The collector knows since when.
	}
	tr.wasWanted = wanted
	if tr.since == 0 || len(tr.sealed) == 0 && tr.now-tr.since < traceDelay {
		return
	}
	if idle := len(tr.sealed) == 0 && len(tr.batch.Bytes()) == 0; idle {
		tr.secure()
	} else {
		tr.publish()
		tr.begin()
	}
}

// secure publishes all the steps, and so leaves the next leader nothing to take over.
func (tr *tracer) secure() {
	if tr.since != 0 {
		tr.publish()
		tr.log.Unset(unpublishedKey)
		tr.since = 0
	}
}

// publish passes on the steps so far. If there is no room for them, a gap takes their place.
func (tr *tracer) publish() {
	tr.seal()
	if len(tr.sealed) > 0 && !tr.hasDisk() {
		tr.sealed = nil
		tr.gap(trace.Gap{Began: tr.since - link.WitnessEvery, Ended: tr.now, Reason: "the broker had no room for steps"})
		tr.seal()
	}
	batches := tr.sealed
	tr.sealed = nil
	if len(batches) == 0 || !tr.topics.traced() {
		return
	}
	head := appendHeaders(nil, advisory.HeaderBrokerID, tr.settings.identity().ID, advisory.HeaderBrokerName, tr.settings.identity().Name)
	for _, batch := range batches {
		tr.site.publishAtHome(tr.advisor.wrapOwn(&message.Message{Kind: message.Bytes, To: trace.Topic, Head: slices.Clip(head), Body: batch}))
	}
}

func (tr *tracer) hasDisk() bool {
	return !tr.disk.isFull() && (tr.atHome() || tr.couriers.toHomeBytes() < traceBacklog)
}
