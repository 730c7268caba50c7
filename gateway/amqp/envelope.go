package amqp

import (
	"cmp"
	"errors"
	"fmt"
	"math"

	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/message/amqptype"
)

// The message annotations that mean something to us.
const (
	jmsType        = message.JMSTypeAnnotation
	jmsDestination = "x-opt-jms-dest"
	jmsReplyTo     = "x-opt-jms-reply-to"
	deliveryTime   = "x-opt-delivery-time"
	deliveryDelay  = "x-opt-delivery-delay"
	deliveryPeriod = "x-opt-delivery-period"
	deliveryRepeat = "x-opt-delivery-repeat"
	deliveryCron   = "x-opt-delivery-cron"
)

// readFront fills in the envelope from the sections before the body, which frontLen has found in order.
func (in *intake) readFront(front []byte) *fault {
	m := &in.message
	m.Format, m.Priority = message.AMQP, message.DefaultPriority
	replyScheme, headStart, headEnd := message.Queue, 0, 0
	for r := amqptype.NewReader(front); r.More(); {
		start := len(front) - len(r.Rest())
		section, content := r.Described()
		end := len(front) - len(r.Rest())
		r.Fail(in.checkSection(section, content, front[start:end]))
		if r.Err() != nil {
			return malformed(section, r.Err())
		}
		items := content.Items()
		switch section {
		case amqptype.Header:
			in.readHeader(&items)
		case amqptype.MessageAnnotations:
			replyScheme = in.readAnnotations(&items)
		case amqptype.Properties:
			in.readProperties(&items, replyScheme)
		case amqptype.ApplicationProperties:
			in.readApplicationProperties(&items)
		case amqptype.Footer:
			in.earlyFooter, end = front[start:end], start
		}
		if items.Err() != nil {
			return malformed(section, items.Err())
		}
		headEnd = end
		if section <= amqptype.DeliveryAnnotations {
			headStart = end
		}
	}
	m.Head = front[headStart:headEnd]
	in.explainReplyTo()
	if in.amendment != nil {
		m.Head = in.amendment.append(nil, m.Head)
	}
	return nil
}

// checkSection checks a section's type and, if it is passed on, everything inside it.
func (in *intake) checkSection(section amqptype.Descriptor, content amqptype.Value, encoded []byte) error {
	fits := content.Code.IsMap()
	if section == amqptype.Header || section == amqptype.Properties {
		fits = content.Code.IsList()
	}
	switch {
	case !fits && content.Code != amqptype.Null:
		return fmt.Errorf("it holds a %v", content.Code)
	case section <= amqptype.DeliveryAnnotations:
		return nil
	}
	return in.body.Checker.Check(encoded)
}

func (in *intake) readHeader(r *amqptype.Reader) {
	m := &in.message
	m.Persistent = r.Bool()
	if !r.More() {
		return
	}
	m.SetPriority(int64(r.UintOr(message.DefaultPriority)))
	if ttl := r.UintOr(0); ttl > 0 {
		m.Expires = in.conn.Now() + int64(ttl)
	}
}

// readAnnotations returns the scheme of a bare reply-to.
func (in *intake) readAnnotations(r *amqptype.Reader) message.Scheme {
	var schedule message.Schedule
	var replyScheme message.Scheme
	for r.More() {
		key, _ := r.Next().Text()
		switch value := r.Next(); key {
		case jmsDestination:
			in.toScheme = jmsScheme(value)
		case jmsReplyTo:
			replyScheme, in.hasReplyKind = jmsScheme(value), true
		case deliveryTime:
			schedule.At = number(r, key, value, 0)
		case deliveryDelay:
			schedule.Delay = max(number(r, key, value, math.MinInt64), 0)
		case deliveryPeriod:
			schedule.Period = number(r, key, value, 0)
		case deliveryRepeat:
			schedule.Repeat = number(r, key, value, -1)
		case deliveryCron:
			var ok bool
			schedule.Cron, ok = value.Text()
			if !ok {
				r.Fail(errors.New(deliveryCron + " must be a string"))
			}
		}
	}
	if schedule.At != 0 {
		schedule.Delay = 0 // as in ActiveMQ, the time wins
		if schedule.At <= in.conn.Now() {
			schedule.At = 0
		}
	}
	if schedule != (message.Schedule{}) {
		in.message.Schedule = new(schedule)
	}
	return cmp.Or(replyScheme, message.Queue)
}

// number reads an annotation, which may be null.
func number(r *amqptype.Reader, key string, value amqptype.Value, least int64) int64 {
	if value.Code == amqptype.Null {
		return 0
	}
	n, err := message.ScalarOf(value).Whole(least)
	if err != nil {
		r.Fail(fmt.Errorf("%s %w", key, err))
	}
	return n
}

func jmsScheme(value amqptype.Value) message.Scheme {
	if n, ok := value.Int(); ok && n >= 0 && n < int64(len(jmsSchemes)) {
		return jmsSchemes[n]
	}
	return ""
}

func (in *intake) readProperties(r *amqptype.Reader, replyScheme message.Scheme) {
	m := &in.message
	r.Next() // message-id
	in.vouchFor(r.Binary())
	in.to = r.Text()
	r.Text() // subject
	m.ReplyTo = message.Address(in.conn.qualify(&in.replyTo, r.Text(), replyScheme))
	r.Next() // correlation-id
	r.Text() // content-type
	r.Text() // content-encoding
	if expires := r.Timestamp(); expires > 0 && (m.Expires == 0 || expires < m.Expires) {
		m.Expires = expires
	}
	m.Timestamp, m.Group = r.Timestamp(), r.Text()
	m.EndsGroup = int32(r.UintOr(0)) < 0 // JMS closes a group with sequence -1
}
