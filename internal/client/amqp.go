package client

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"github.com/Azure/go-amqp"
)

// amqpSession speaks AMQP 1.0, with one session, and one link for each destination that it sends to.
type amqpSession struct {
	*Conn
	conn      *amqp.Conn
	session   *amqp.Session
	senders   map[string]*amqp.Sender
	receivers map[*Subscription]*amqpReceiver
	closing   atomic.Bool
}

type amqpReceiver struct {
	*amqp.Receiver
	uncredited int // It counts the messages within the subscription's limit for which no credit has been given yet.
}

// Mechanism is the SASL mechanism that suits the login.
func (s Server) Mechanism() string {
	switch {
	case s.User != "":
		return "PLAIN"
	case s.HasCertificate():
		return "EXTERNAL"
	}
	return "ANONYMOUS"
}

func openAMQP(c *Conn) (protocol, error) {
	s := c.server
	conn, err := amqp.NewConn(c.life, c.socket, &amqp.ConnOptions{ContainerID: c.options.ClientID, HostName: s.Host(), SASLType: map[string]amqp.SASLType{
		"PLAIN": amqp.SASLTypePlain(s.User, s.Password), "EXTERNAL": amqp.SASLTypeExternal(""), "ANONYMOUS": amqp.SASLTypeAnonymous(),
	}[s.Mechanism()]})
	a := &amqpSession{Conn: c, conn: conn, senders: map[string]*amqp.Sender{}, receivers: map[*Subscription]*amqpReceiver{}}
	if err == nil {
		a.session, err = conn.NewSession(c.life, nil)
	}
	return a, a.explain(err)
}

// explain replaces the library's wrapping of an error by what the broker said, or by why the connection was ended.
func (a *amqpSession) explain(err error) error {
	if said, ok := errors.AsType[*amqp.Error](err); ok && said != nil {
		return Refusal(cmp.Or(said.Description, string(said.Condition)))
	} else if err != nil && a.life.Err() != nil {
		return context.Cause(a.life)
	}
	return err
}

func amqpName(destination string) string {
	return respell(destination, "/queue/", "", "/topic/", "topic://")
}

func (a *amqpSession) send(m *Message, confirmed bool) (_ Confirm, err error) {
	if a.senders[m.To] == nil {
		a.senders[m.To], err = a.session.NewSender(a.life, amqpName(m.To), nil)
		if err != nil {
			return nil, a.explain(err)
		}
	}
	if !confirmed {
		return nil, a.explain(a.senders[m.To].Send(a.life, toAMQP(m), nil))
	}
	receipt, err := a.senders[m.To].SendWithReceipt(a.life, toAMQP(m), nil)
	return func(ctx context.Context) error { return a.explain(accepted(receipt.Wait(ctx))) }, a.explain(err)
}

func accepted(state amqp.DeliveryState, err error) error {
	if _, ok := state.(*amqp.StateAccepted); ok || err != nil {
		return err
	} else if rejected, ok := state.(*amqp.StateRejected); ok && rejected.Error != nil {
		return rejected.Error
	}
	return errors.New("the broker did not accept a message")
}

func toAMQP(m *Message) *amqp.Message {
	out := &amqp.Message{Header: &amqp.MessageHeader{Durable: m.Persistent, Priority: m.priority(), TTL: m.TTL},
		Properties: &amqp.MessageProperties{}, ApplicationProperties: map[string]any{}}
	if utf8.Valid(m.Body) {
		out.Value = string(m.Body)
	} else {
		out.Data = [][]byte{m.Body}
	}
	for name, value := range m.Headers {
		if field := textFields(out.Properties)[name]; field != nil {
			*field = new(m.Get(name))
		} else if name == "correlation-id" {
			out.Properties.CorrelationID = value
		} else {
			out.ApplicationProperties[name] = value
		}
	}
	return out
}

// textFields returns the properties that are headers in STOMP, by the names that they have there.
func textFields(p *amqp.MessageProperties) map[string]**string {
	return map[string]**string{"reply-to": &p.ReplyTo, "type": &p.Subject, "content-type": &p.ContentType, "JMSXGroupID": &p.GroupID}
}

func (a *amqpSession) subscribe(to *Subscription) error {
	if to.Ack != AckEach {
		return errors.New("over AMQP, each message is acknowledged by itself")
	}
	options := &amqp.ReceiverOptions{Credit: int32(to.Prefetch)}
	if to.Limit > 0 {
		options.Credit = -1 // The library then leaves the giving of credit to us.
	}
	if to.Selector != "" {
		options.Filters = []amqp.LinkFilter{amqp.NewSelectorFilter(to.Selector)}
	}
	receiver, err := a.session.NewReceiver(a.life, amqpName(to.From), options)
	if err != nil {
		return a.explain(err)
	}
	a.receivers[to] = &amqpReceiver{receiver, to.Limit}
	go func() {
		m, err := receiver.Receive(a.life, nil)
		for ; err == nil; m, err = receiver.Receive(a.life, nil) {
			a.deliver(fromAMQP(m, to))
		}
		if !a.closing.Load() {
			a.fail(a.explain(err))
		}
	}()
	return a.explain(a.receivers[to].credit(to.Prefetch))
}

// credit lets the broker send more messages of a subscription that has a limit.
func (r *amqpReceiver) credit(most int) error {
	count := min(most, r.uncredited)
	if count == 0 {
		return nil
	}
	r.uncredited -= count
	return r.IssueCredit(uint32(count))
}

func fromAMQP(m *amqp.Message, from *Subscription) *Message {
	out := &Message{Headers: map[string]any{}, Body: bytes.Join(m.Data, nil), Subscription: from, tag: m}
	if data, ok := m.Value.([]byte); ok {
		out.Body = data
	} else if m.Value != nil {
		out.Body = fmt.Append(nil, m.Value)
	} else if m.Sequence != nil {
		out.Body = fmt.Append(nil, m.Sequence)
	}
	for name, value := range m.ApplicationProperties {
		if t, ok := value.(time.Time); ok {
			value = t.UnixMilli()
		}
		out.Headers[name] = value
	}
	if m.Header != nil {
		out.Failures = int(m.Header.DeliveryCount)
	}
	p := cmp.Or(m.Properties, &amqp.MessageProperties{})
	for name, field := range textFields(p) {
		if *field != nil {
			out.Headers[name] = **field
		}
	}
	for name, id := range map[string]any{"message-id": p.MessageID, "correlation-id": p.CorrelationID} {
		if id != nil {
			out.Headers[name] = id
		}
	}
	return out
}

func (a *amqpSession) ack(messages []*Message) error {
	for _, m := range messages {
		if err := a.receivers[m.Subscription].AcceptMessage(a.life, m.tag.(*amqp.Message)); err != nil {
			return a.explain(err)
		} else if err := a.receivers[m.Subscription].credit(1); err != nil {
			return a.explain(err)
		}
	}
	return nil
}

func (a *amqpSession) nack(m *Message, reason string) error {
	receiver, delivered := a.receivers[m.Subscription], m.tag.(*amqp.Message)
	if reason == "" {
		return a.explain(receiver.ModifyMessage(a.life, delivered, &amqp.ModifyMessageOptions{DeliveryFailed: true}))
	}
	return a.explain(receiver.RejectMessage(a.life, delivered, &amqp.Error{Condition: amqp.ErrCondDecodeError, Description: reason}))
}

// disconnect closes the receivers first, since the library waits for the broker's answer to that.
func (a *amqpSession) disconnect() (err error) {
	a.closing.Store(true)
	for _, receiver := range a.receivers {
		err = cmp.Or(err, a.explain(receiver.Close(a.life)))
	}
	_ = a.conn.Close() // Each send has had its own confirm.
	return err
}
