package stomp

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/sluicemq/sluice/advisory"
	"github.com/sluicemq/sluice/engine/dialect"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/gateway/session"
	"github.com/sluicemq/sluice/gateway/stomp/frame"
)

// send passes on a SEND. Its body is in the frame or, if it was streamed, in long.
func (c *connection) send(f *frame.Frame, long *longSend) error {
	w := &c.composer
	defer w.release()
	if err := cmp.Or(w.compose(f, c.Now()), c.sendAsToRabbitMQ(f)); err != nil {
		return err
	}
	if !w.has(forDestination) {
		_, err := required(f, "destination")
		return err
	}
	var tx *session.Tx
	var err error
	if w.has(forTransaction) {
		tx, err = c.transaction(w.value(forTransaction))
		if err != nil {
			return err
		}
	}
	var producer *session.Producer
	var upload *session.Upload
	if long != nil {
		producer, upload = long.producer, long.upload
	} else {
		producer, err = c.producerFor(w.value(forDestination), f, w.has(forHint))
	}
	switch {
	case err != nil:
		return err
	case w.has(forStored):
		return c.sendStored(f, long, producer, tx)
	case long != nil && long.mustBeBytes():
		w.message.Kind = message.Bytes
	}
	if w.has(forBroker) {
		w.nameJob(f)
	}
	w.message.ReplyTo = c.replyAddress(w.value(forReplyTo), w.value(forDestination), &w.replyTo)
	producer.Send(&w.message, upload, tx, c.receipt(f))
	return nil
}

// producerFor looks for Artemis's destination-type only if the frame may have it.
func (c *connection) producerFor(destination string, f *frame.Frame, hinted bool) (*session.Producer, error) {
	if hinted {
		scheme, _ := routingScheme(f.Get("destination-type")) // any other value is the user's own
		if kind, _, _ := c.names.Split(destination, dialect.Kind{}); scheme == message.Topic && kind.Scheme == "" {
			destination = string(scheme.Address(destination))
		}
	}
	return c.relay.Producer(destination)
}

const (
	momentMillis = 100
	// leastTime is a time in 2001. An expiry before it was meant as a duration.
	leastTime = 1e12
)

// sendAsToRabbitMQ applies the meanings that only RabbitMQ gives to a SEND's headers.
func (c *connection) sendAsToRabbitMQ(f *frame.Frame) error {
	if c.names.Dialect != dialect.RabbitMQ {
		return nil
	}
	if m := &c.composer.message; m.Kind == message.Text && !c.composer.has(forBodyType) {
		m.Kind = message.Bytes
	}
	if expires := c.composer.number(forExpires); expires > 0 && expires < leastTime {
		return fmt.Errorf("expires is %d, which as Unix milliseconds is long past: rename the header, or use expiration", expires)
	}
	if f.Get("expiration") == "0" { // it is for a consumer that is ready now, or for none
		c.composer.message.Expires = c.Now() + momentMillis
	}
	if claimed, found := f.Lookup("user-id"); found && c.User() != "" && claimed != c.User() {
		return fmt.Errorf("user-id is %.100q, but the connection's user is %q", claimed, c.User())
	}
	return checkQueueArguments(f)
}

// composer turns a SEND into a message, in buffers that it uses again.
type composer struct {
	message       message.Message
	head, replyTo []byte

	headers []frame.Header
	first   [roles]uint16 // where among the headers each role first comes, counted from 1
	err     error
}

func (w *composer) compose(f *frame.Frame, now int64) error {
	w.headers, w.first, w.err = f.Headers, [roles]uint16{}, nil
	m := &w.message
	w.sortHeaders(f)
	m.Format, m.Kind, m.Body = message.Lines, w.kind(), f.Body
	if m.Kind == message.Text && isMap(f) {
		w.dropHeader(advisory.HeaderTransformation) // each consumer gets its own
		m.Kind = message.TextMap
	}
	m.Persistent, m.Priority = isTrue(w.value(forPersistent)), message.DefaultPriority
	m.Timestamp, m.Expires = w.number(forTimestamp), max(w.number(forExpires), 0)
	if w.has(forPriority) {
		m.SetPriority(w.number(forPriority))
	}
	if w.has(forDirective) || w.has(forField) || w.has(forHint) {
		w.obeyJMS(f)
	}
	if w.has(forHint) {
		w.takeHints(f, now)
	}
	m.Head = w.head
	return w.err
}

// obeyJMS lets a header with a JMS name, such as JMSPriority, override STOMP's own, as ActiveMQ does. It goes
// backwards, so that the first of repeated headers counts.
func (w *composer) obeyJMS(f *frame.Frame) {
	var fields [len(message.Fields)]*string
	for i, h := range slices.Backward(f.Headers) {
		if directive := message.DirectiveOf(h.Name); directive != 0 {
			w.fail(h.Name, w.message.Obey(directive, message.HeaderScalar(h.Value)))
		} else if field, found := message.JMSFieldOf(h.Name); found && field.Header() != h.Name {
			fields[field] = &f.Headers[i].Value
		}
	}
	for field, value := range fields {
		if name := message.Field(field).Header(); value != nil {
			w.dropHeader(name)
			w.head = message.AppendHeader(w.head, name, *value)
		}
	}
}

func (w *composer) takeHints(f *frame.Frame, now int64) {
	m := &w.message
	m.EndsGroup = m.Group != "" && strings.HasPrefix(strings.TrimSpace(f.Get(message.GroupSequenceField.Header())), "-")
	// RabbitMQ's expiration is a time to live. Anything but a positive number is a header of the user's own.
	if text := f.Get("expiration"); text != "" && m.Expires == 0 {
		if life, err := message.HeaderScalar(text).Whole(1); err == nil {
			m.Expires = now + min(life, math.MaxInt64-now)
		}
	}
}

// isMap reports whether a text is to be a map message. As in ActiveMQ, one that cannot be read stays a text.
func isMap(f *frame.Frame) bool {
	t := f.Get(advisory.HeaderTransformation)
	return (t == advisory.MapJSON || t == advisory.MapXML) && advisory.IsFlatMap(f.Body)
}

func (w *composer) dropHeader(name string) {
	kept := w.head[:0]
	for line := range bytes.Lines(w.head) {
		if !bytes.HasPrefix(line, []byte(name+":")) {
			kept = append(kept, line...)
		}
	}
	w.head = kept
}

// nameJob keeps the scheduledJobId header of a request to the scheduler. Any other message loses that header, so that
// it cannot pass for a job.
func (w *composer) nameJob(f *frame.Frame) {
	kind, name, _ := dialect.ActiveMQ.Split(w.value(forDestination), dialect.Kind{})
	if id, found := f.Lookup(message.ScheduledJobID); found && kind.Scheme.Address(name) == message.SchedulerTopic {
		w.head = message.AppendHeader(w.head, message.ScheduledJobID, id)
		w.message.Head = w.head
	}
}

// release lets go of the input, and of a head that was unusually long.
func (w *composer) release() {
	w.message = (message.Message{})
	if cap(w.head) > inlineBody {
		w.head = nil
	}
}

// sortHeaders notes the headers that have a role and puts the user's into the head. Of repeats, the first counts.
func (w *composer) sortHeaders(f *frame.Frame) {
	const fewHeaders = 32
	var seen map[string]bool // only for so many headers that comparing each with all would be slow
	if len(f.Headers) > fewHeaders {
		seen = make(map[string]bool, len(f.Headers))
	}
	w.head = w.head[:0]
	for i, h := range f.Headers {
		role := roleOf(h.Name, h.Value)
		if !w.has(role) {
			w.first[role] = uint16(i + 1)
		}
		if role.passesOn() && !repeats(f.Headers[:i], h.Name, seen) {
			w.head = message.AppendHeader(w.head, h.Name, h.Value)
		}
	}
}

func repeats(earlier []frame.Header, name string, seen map[string]bool) (found bool) {
	if seen == nil {
		_, found = (&frame.Frame{Headers: earlier}).Lookup(name)
	} else {
		found, seen[name] = seen[name], true
	}
	return found
}

func (w *composer) kind() message.Kind {
	switch stated := w.value(forBodyType); {
	case strings.EqualFold(stated, "text"):
		return message.Text
	case strings.EqualFold(stated, "bytes"):
		return message.Bytes
	case stated != "":
		w.err = fmt.Errorf("amq-msg-type %.40q is neither text nor bytes", stated)
	case w.has(forLength):
		return message.Bytes
	}
	return message.Text
}

func (w *composer) has(r role) bool { return w.first[r] != 0 }

func (w *composer) value(r role) string {
	if !w.has(r) {
		return ""
	}
	return w.headers[w.first[r]-1].Value
}

// number is zero for a header that is not there.
func (w *composer) number(r role) int64 {
	if !w.has(r) {
		return 0
	}
	h := w.headers[w.first[r]-1]
	n, err := message.HeaderScalar(h.Value).Whole(math.MinInt64)
	w.fail(h.Name, err)
	return n
}

func (w *composer) fail(header string, err error) {
	if err != nil {
		w.err = fmt.Errorf("%s %w", header, err)
	}
}
