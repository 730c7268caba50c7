package bridge

import (
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/packed"
	"github.com/sluicemq/sluice/internal/client"
)

const (
	// hopsProperty holds a token for each place that a bridge has taken the message from.
	hopsProperty = "sluiceBridged"
	tokenLen     = 8
	longestHops  = 16 * tokenLen
)

// loopGuard keeps messages from going round in circles. A token stands for an item of a broker, so a message that an
// application passes on to another queue starts afresh.
//
// A running bridge leaves what has come from its target, and what it has moved before. A drain is the way back, so it
// leaves only what this very run has moved.
type loopGuard struct {
	own, target string
	restarts    bool
}

func token(parts ...string) string {
	return fmt.Sprintf("%0*X", tokenLen, uint32(xxhash.Sum64String(strings.Join(parts, "\n"))))
}

func (b *bridge) loopGuardOf(s Stock) loopGuard {
	g := loopGuard{own: token(b.source.name(), s.String()), target: token(b.target.name(), s.String())}
	if s.into != "" {
		g.target = token(b.target.name(), string(s.into))
	}
	if b.Drain && !s.isTopic() { // Another selector would empty the bridge's own subscription to a topic.
		g.target, g.own, g.restarts = b.run, g.own+b.run, true
	}
	return g
}

// selector picks the messages that the bridge may take.
func (g loopGuard) selector() string {
	return fmt.Sprintf("%[1]s IS NULL OR (%[1]s NOT LIKE '%%%[2]s%%' AND %[1]s NOT LIKE '%%%[3]s%%')", hopsProperty, g.own, g.target)
}

func hopsOf(m *message.Message) string { return m.Property(hopsProperty).String() }

// circled and returns are for a source that cannot be given the selector.
func (g loopGuard) circled(m *message.Message) bool { return strings.Contains(hopsOf(m), g.own) }
func (g loopGuard) returns(m *message.Message) bool { return strings.Contains(hopsOf(m), g.target) }

// extended is the hops of a message that the bridge moves, with this one added.
func (g loopGuard) extended(m *message.Message) message.Setting {
	text := g.own
	if old := hopsOf(m); old != "" && !g.restarts {
		text = old[max(len(old)-longestHops, 0):] + g.own
	}
	return message.Setting{Name: hopsProperty, Value: message.StringScalar(text)}
}

// key is the text by which the target knows a message that it has had before.
func key(a, b uint64) message.Scalar {
	var room [16]byte
	binary.BigEndian.PutUint64(room[:], a)
	binary.BigEndian.PutUint64(room[8:], b)
	return message.StringScalar(packed.Text(base64.RawURLEncoding.AppendEncode(make([]byte, 0, 22), room[:])))
}

// placeKey is the key of a message that its broker can tell from all others. Brokers that merely number their messages
// may have the same numbers, so the content counts too.
func placeKey(m *client.Message, item uint64) message.Scalar {
	return key(m.Place^item, xxhash.Sum64(m.Model.Body)^uint64(m.Model.Timestamp))
}

// jobKey is the key of a job, and of the message that it becomes if it falls due at the source after all.
func jobKey(id string, to message.Address) message.Scalar {
	return key(xxhash.Sum64String(id), xxhash.Sum64String(string(to)))
}

// onlyCopy returns the id of the ActiveMQ job that has become this message and will become no other, or "". Such a
// message still has the producer that the job is named after, whereas a repeat has the scheduler's.
func onlyCopy(m *message.Message) string {
	job := m.Property(message.ScheduledJobID).String()
	if job == "" || m.Format != message.OpenWire || m.Death != nil {
		return ""
	}
	if head := m.OpenWireHead(); !strings.HasPrefix(job, fmt.Sprintf("%s:%d:%d:", head.Connection, head.Session, head.Producer)) {
		return ""
	}
	return job
}

// keyProperty is where a target looks for the key. Sluice takes its own off the message, and leaves the producer's.
func keyProperty(target *client.Conn) string {
	if target.IsSluice() {
		return message.HiddenKey
	}
	return message.DuplicateKey
}

// isTransient picks the properties that describe one delivery, or that would schedule a message once more.
func isTransient(name string) bool {
	return name == "JMSXDeliveryCount" || name == "x-delivery-count" || name == "x-acquired-count" || message.DirectiveOf(name).Schedules()
}

// fingerprint is the same for two messages only if no consumer could tell them apart. It leaves out the expiry, which
// some brokers give as the time that is left.
func fingerprint(m *client.Message) uint64 {
	model := m.Model
	w := packed.Writer(nil).String(m.ID).Int(model.Timestamp).Byte(model.Priority).String(model.Group).String(string(model.ReplyTo))
	for _, field := range message.Fields {
		w = w.String(model.Field(field).String())
	}
	var properties uint64 // Their order may change.
	for name, value := range model.Properties {
		if !isTransient(name) {
			properties += xxhash.Sum64String(name + "\n" + value.String())
		}
	}
	return xxhash.Sum64(w.Fixed(properties).Fixed(xxhash.Sum64(model.Body)))
}
