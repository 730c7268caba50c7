package client

import (
	"bytes"
	"fmt"
	"math"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/sluicemq/sluice/advisory"
	"github.com/sluicemq/sluice/engine/message"
)

// flatBody writes a map or a list as JSON. A map is written as a STOMP broker would write it if the transformation asks
// for that. The result does not point into the message.
func flatBody(m *message.Message, transformation string) []byte {
	var content message.Content
	content.Open(m, math.MaxInt32)
	entries, isMap := content.Value.(message.Entries)
	switch {
	case isMap && transformation == advisory.MapJSON:
		var all advisory.Map
		for _, entry := range entries {
			all = append(all, advisory.Entry{Key: fmt.Sprint(entry.Key), Value: entry.Value})
		}
		return all.JSON()
	case content.Value != nil:
		return message.AppendJSON(nil, content.Value)
	}
	return bytes.Clone(content.Next(m.Body))
}

// spellSchedule returns a message whose schedule is in the properties that the broker reads.
func (c *Conn) spellSchedule(m *Message) *Message {
	if m.Model == nil || m.Model.Schedule == nil || m.Model.Schedule.Job != (message.ID{}) || m.Stored && c.HasStoredForm() {
		return m
	}
	spelled, model, s := *m, *m.Model, *m.Model.Schedule
	spelled.Model, model.Schedule = &model, nil
	var settings []message.Setting
	set := func(name string, value message.Scalar) {
		settings = append(settings, message.Setting{Name: name, Value: value})
	}
	switch {
	case s.At != 0 && c.product == Sluice:
		set("AMQ_SCHEDULED_TIME", message.IntScalar(s.At))
	case s.At != 0:
		set(message.ScheduledDelay, message.IntScalar(max(s.At-time.Now().UnixMilli(), 1)))
	case s.Delay != 0:
		set(message.ScheduledDelay, message.IntScalar(s.Delay))
	}
	if s.Period != 0 {
		set(message.ScheduledPeriod, message.IntScalar(s.Period))
	}
	if s.Repeat != 0 { // ActiveMQ wants an int or a text.
		set(message.ScheduledRepeat, message.StringScalar(strconv.FormatInt(s.Repeat, 10)))
	}
	if s.Cron != "" {
		set(message.ScheduledCron, message.StringScalar(s.Cron))
	}
	model.Amend(nil, settings...)
	return &spelled
}

// model makes a Model of the headers and the body, for sending at the time now. The reply-to stays as it is written.
func (m *Message) model(now int64) *message.Message {
	out := &message.Message{Format: message.Lines, Kind: message.Bytes, Body: m.Body, Persistent: m.Persistent, Priority: m.priority()}
	if utf8.Valid(m.Body) {
		out.Kind = message.Text
	}
	if m.TTL > 0 {
		out.Expires = now + m.TTL.Milliseconds()
	}
	for name := range m.Headers {
		switch name {
		case "reply-to":
			out.ReplyTo = message.Address(m.Get(name))
		case "JMSXGroupID":
			out.Group = m.Get(name)
		default:
			out.Head = message.AppendHeader(out.Head, name, m.Get(name))
		}
	}
	return out
}
