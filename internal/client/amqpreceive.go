package client

import (
	"cmp"
	"context"
	"errors"
	"math"
	"strings"
	"time"

	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/message/amqptype"
	gateway "github.com/sluicemq/sluice/gateway/amqp"
)

// subscribe always waits for the broker, since a temporary queue has no address until then.
func (a *amqp) subscribe(to *Subscription, _ bool) (Confirm, error) {
	if to.Ack != AckEach {
		return nil, errors.New("over AMQP, each message is acknowledged by itself")
	}
	l := &amqpLink{name: to.Name, to: to}
	to.handle = l
	_, attached := a.attach(l, a.source(to), terminus(amqptype.Target, ""))
	if err := attached(context.Background()); err != nil {
		return nil, err
	}
	return func(context.Context) error { return nil }, nil
}

func (a *amqp) source(to *Subscription) amqptype.Writer {
	var w amqptype.Writer
	if strings.HasPrefix(to.From, privatePrefix) {
		return nulls(nulls(w, 4).Bool(true), 5).Symbols("temporary-queue").Composite(0, amqptype.Source)
	}
	address, capability := a.address(to.From)
	w = w.String(address + a.sourceOptions(to))
	if to.Name != "" {
		const unsettledState = 2
		w = w.Uint(unsettledState).Symbol("never")
	} else {
		w = nulls(w, 2)
	}
	w = nulls(w, 3)
	if to.Browse {
		w = w.Symbol("copy")
	} else {
		w = w.Null()
	}
	w = nulls(appendFilters(w, to), 2)
	if capability != "" {
		w = w.Symbols(capability)
	}
	return w.Composite(0, amqptype.Source)
}

func appendFilters(w amqptype.Writer, to *Subscription) amqptype.Writer {
	start := len(w)
	if to.Selector != "" {
		w = w.Symbol("jms-selector").Describe(amqptype.SelectorFilter).String(to.Selector)
	}
	if to.NoLocal {
		w = w.Symbol("no-local")
		w = w.Composite(len(w), amqptype.NoLocalFilter)
	}
	if len(w) == start {
		return w.Null()
	}
	return w.Map(start)
}

func (a *amqp) unsubscribe(from *Subscription, forget bool) Confirm {
	return a.detach(from.handle.(*amqpLink), forget || from.Name == "")
}

// grant gives as much credit as the prefetch and the limit allow. A browser drains it, to learn where its queue ends.
func (a *amqp) grant(l *amqpLink) {
	to := l.to
	credit := min(to.acked+to.Prefetch, cmp.Or(to.Limit, math.MaxInt)) - to.arrived
	if credit > 0 && !l.leaving {
		a.perform(amqptype.Flow, a.flow().Uint(l.handle).Uint(l.deliveryCount).Uint(uint32(credit)).Null().Bool(to.Browse))
	}
}

// onTransfer returns a message once it is whole.
func (a *amqp) onTransfer(r *amqptype.Reader, payload []byte) (*Message, error) {
	a.nextIncoming++
	l := a.links.attached[r.Required("handle")]
	if l == nil || l.to == nil {
		return nil, errors.New("the broker sent a message on a link that does not receive")
	}
	if id, given := r.Uint(); given {
		l.id = id
	}
	skip(r, 3)
	more := r.Bool()
	skip(r, 3)
	aborted := r.Bool()
	l.partial = append(l.partial, payload...)
	if more && !aborted {
		return nil, nil
	}
	sections := l.partial
	l.partial = nil
	l.deliveryCount++
	if aborted || l.leaving {
		a.grant(l)
		return nil, nil
	}
	l.to.arrived++
	return fromAMQP(sections, l)
}

func fromAMQP(sections []byte, l *amqpLink) (*Message, error) {
	m := &Message{Subscription: l.to, tag: l.id}
	for r := amqptype.NewReader(sections); r.More(); {
		switch section, content := r.Described(); section {
		case amqptype.Header:
			fields := content.Items()
			skip(&fields, 3)
			m.Fresh = fields.Bool()
			m.Failures = int(fields.UintOr(0))
		case amqptype.DeliveryAnnotations:
			m.Place, _ = content.Lookup(gateway.PlaceAnnotation).Uint()
		}
	}
	model, err := gateway.Import(sections, time.Now().UnixMilli())
	switch {
	case err != nil && !l.to.Whole:
		return nil, err
	case err != nil:
		m.Fault = err
	case l.to.Whole:
		if to, _ := model.AMQPField(message.AMQPTo).Text(); message.Address(to).Scheme() != "" {
			model.To = message.Address(to)
		}
		m.Model, m.ID = &model, model.ChosenID().String()
	default:
		m.Headers, m.Body = amqpHeaders(&model), flatBody(&model, l.to.Transformation)
	}
	return m, nil
}

// amqpPlaces gives the place in the properties section of what are headers in STOMP.
var amqpPlaces = map[string]int{
	"message-id": message.AMQPMessageID, "correlation-id": message.AMQPCorrelationID, "reply-to": message.AMQPReplyTo,
	"type": message.AMQPSubject, "content-type": message.AMQPContentType, "JMSXGroupID": message.AMQPGroupID,
}

func amqpHeaders(m *message.Message) map[string]any {
	headers := map[string]any{}
	for name, value := range m.Properties {
		headers[name] = value.Value()
	}
	for name, place := range amqpPlaces {
		if value := message.ScalarOf(m.AMQPField(place)); !value.IsNull() {
			headers[name] = value.Value()
		}
	}
	return headers
}

func (a *amqp) ack(messages []*Message) error {
	return a.settle(messages, amqptype.Writer{}.Composite(0, amqptype.Accepted))
}

func (a *amqp) nack(m *Message, reason string) error {
	var w amqptype.Writer
	if reason == "" {
		return a.settle([]*Message{m}, w.Bool(true).Composite(0, amqptype.Modified))
	}
	return a.settle([]*Message{m}, w.Symbol("amqp:decode-error").String(reason).Composite(0, amqptype.Error).Composite(0, amqptype.Rejected))
}

// settle sends one disposition for each run of consecutive deliveries, and then credit for as many more.
func (a *amqp) settle(messages []*Message, outcome amqptype.Writer) error {
	a.state.Lock()
	defer a.state.Unlock()
	for len(messages) > 0 {
		from, first, count := messages[0].Subscription, messages[0].tag.(uint32), 1
		for count < len(messages) && messages[count].Subscription == from && messages[count].tag.(uint32) == first+uint32(count) {
			count++
		}
		messages = messages[count:]
		a.perform(amqptype.Disposition, amqptype.Writer{}.Bool(true).Uint(first).Uint(first+uint32(count)-1).Bool(true).Raw(outcome))
		from.acked += count
		if len(messages) == 0 || messages[0].Subscription != from {
			a.grant(from.handle.(*amqpLink))
		}
	}
	return context.Cause(a.life)
}
