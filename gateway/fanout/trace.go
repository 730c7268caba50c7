package fanout

import (
	"bytes"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/message/trace"
)

const (
	// reportBytes is the length at which a subscriber's steps go to the leader without waiting for KeepUp.
	reportBytes = 4 << 10
	// maxTallies bounds the topics that the meter keeps an account of.
	maxTallies = 4096

	subscriberLeft = "the subscriber left"
)

// traceMeter decides which messages of the feed are traced. Only the edge knows how many steps one makes.
type traceMeter struct {
	trace.Meter
	tallies map[message.Address]*trace.Tally
	topic   message.Address // the last one, whose account is tally
	tally   *trace.Tally
}

// admits reports whether to trace a message of a topic, which some subscribers will each be delivered and acknowledge.
func (t *traceMeter) admits(topic message.Address, subscribers int, now int64) bool {
	if topic != t.topic {
		if t.tallies == nil || len(t.tallies) > maxTallies {
			t.tallies = map[message.Address]*trace.Tally{}
		}
		if t.tallies[topic] == nil {
			t.tallies[topic] = &trace.Tally{}
		}
		t.topic, t.tally = topic, t.tallies[topic]
	}
	return t.Admit(t.tally, string(topic), trace.Delivered, 2*int64(subscribers), now)
}

// appendGaps adds the command that tells the leader of new gaps, if there are any.
func (t *traceMeter) appendGaps(commands []link.Command) []link.Command {
	if len(t.Gaps) == 0 {
		return commands
	}
	var report trace.Writer
	for _, gap := range t.Gaps {
		report.Gap(gap)
	}
	t.Gaps = t.Gaps[:0]
	return append(commands, witness(link.Feed, report.Bytes()))
}

func witness(consumer uint64, report []byte) link.Command {
	return link.Command{Op: link.Witness, ID: consumer, Data: report, Flags: link.Deferrable}
}

// note adds a step of a message, if that is traced.
func (s *Subscriber) note(m *Message, event trace.Event, reason string) {
	if m.traced {
		s.addStep(m, event, reason)
	}
}

func (s *Subscriber) addStep(m *Message, event trace.Event, reason string) {
	if s.steps == nil {
		s.steps = &trace.Writer{}
	}
	s.steps.Step(&trace.Step{Time: s.client.conn.Now(), Message: trace.NumberOf(m.ID), Event: event, Reason: reason})
	if len(s.steps.Bytes()) >= reportBytes || s.left.Load() {
		s.reportSteps()
	}
}

func (s *Subscriber) reportSteps() {
	if s.steps != nil && len(s.steps.Bytes()) > 0 {
		s.client.conn.Issue(witness(s.terms.ID, bytes.Clone(s.steps.Bytes())))
		s.steps.Reset()
	}
}
