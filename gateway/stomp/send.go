package stomp

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"

	"github.com/sluicemq/sluice/advisory"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/gateway/session"
	"github.com/sluicemq/sluice/gateway/stomp/frame"
)

// send passes on a SEND whose body is in the frame, or else in long.
func (c *connection) send(f *frame.Frame, long *longSend) error {
	w := &c.composer
	defer w.release()
	if err := w.compose(f); err != nil {
		return err
	}
	if !w.has(forDestination) {
		_, err := required(f, "destination")
		return err
	}
	var tx *session.Tx
	var err error
	if w.has(forTransaction) {
		if tx, err = c.transaction(w.value(forTransaction)); err != nil {
			return err
		}
	}
	if w.has(forBroker) {
		w.nameJob(f)
	}
	w.message.ReplyTo = c.replyAddress(w.value(forReplyTo), w.value(forDestination), &w.replyTo)
	if long != nil {
		if long.mustBeBytes() {
			w.message.Kind = message.Bytes
		}
		long.producer.Send(&w.message, long.upload, tx, c.receipt(f))
		return nil
	}
	producer, err := c.relay.Producer(w.value(forDestination))
	if err == nil {
		producer.Send(&w.message, nil, tx, c.receipt(f))
	}
	return err
}

// composer turns a SEND into a message, in buffers that it uses again.
type composer struct {
	message       message.Message
	head, replyTo []byte

	headers []frame.Header
	first   [roles]uint16 // where among the headers each role first comes, counted from 1
	err     error
}

func (w *composer) compose(f *frame.Frame) error {
	w.headers, w.first, w.err = f.Headers, [roles]uint16{}, nil
	m := &w.message
	w.sortHeaders(f)
	m.Format, m.Kind, m.Head, m.Body = message.Lines, w.kind(), w.head, f.Body
	if m.Kind == message.Text && isMap(f) {
		w.dropTransformation()
		m.Kind, m.Head = message.TextMap, w.head
	}
	m.Persistent, m.Group = isTrue(w.value(forPersistent)), w.value(forGroup)
	m.Timestamp, m.Expires = w.number(forTimestamp), max(w.number(forExpires), 0)
	if m.Priority = message.DefaultPriority; w.has(forPriority) {
		m.Priority = uint8(min(max(w.number(forPriority), 0), message.MaxPriority))
	}
	if m.Group != "" {
		m.EndsGroup = strings.HasPrefix(f.Get(message.GroupSequenceField.Header()), "-")
	}
	if w.has(forDelay) || w.has(forPeriod) || w.has(forRepeat) || w.has(forCron) {
		m.Schedule = &message.Schedule{
			Delay: w.atLeast(0, forDelay), Period: w.atLeast(0, forPeriod), Repeat: w.atLeast(-1, forRepeat), Cron: w.value(forCron),
		}
	}
	return w.err
}

// isMap reports whether a text is to be a map message. As in ActiveMQ, one that cannot be read stays a text.
func isMap(f *frame.Frame) bool {
	t := f.Get(advisory.HeaderTransformation)
	return (t == advisory.MapJSON || t == advisory.MapXML) && advisory.IsFlatMap(f.Body)
}

// dropTransformation takes that line out of the head, for each consumer gets its own.
func (w *composer) dropTransformation() {
	kept := w.head[:0]
	for line := range bytes.Lines(w.head) {
		if !bytes.HasPrefix(line, []byte(advisory.HeaderTransformation+":")) {
			kept = append(kept, line...)
		}
	}
	w.head = kept
}

// nameJob passes on the job that a request to the scheduler is about, which no other message may claim to be.
func (w *composer) nameJob(f *frame.Frame) {
	kind, name := split(w.value(forDestination), spellings[0])
	if id, found := f.Lookup(message.ScheduledJobID); found && kind.scheme.Address(name) == message.SchedulerTopic {
		w.head = message.AppendHeader(w.head, message.ScheduledJobID, id)
		w.message.Head = w.head
	}
}

// release lets go of the input, and of a head that was unusually long.
func (w *composer) release() {
	if w.message = (message.Message{}); cap(w.head) > inlineBody {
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
		if role := roleOf(h.Name, h.Value); role != forUser {
			if !w.has(role) {
				w.first[role] = uint16(i + 1)
			}
		} else if !repeats(f.Headers[:i], h.Name, seen) {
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
	n, err := wholeNumber(w.headers[w.first[r]-1])
	if err != nil {
		w.err = err
	}
	return n
}

func (w *composer) atLeast(least int64, r role) int64 {
	n := w.number(r)
	if n < least {
		w.err = fmt.Errorf("%s is %d, but must be at least %d", w.headers[w.first[r]-1].Name, n, least)
	}
	return n
}

func wholeNumber(h frame.Header) (int64, error) {
	n, err := strconv.ParseInt(strings.TrimSpace(h.Value), 10, 64)
	if err != nil {
		return 0, fmt.Errorf("%s %.40q is not a whole number", h.Name, h.Value)
	}
	return n, nil
}
