package messenger

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"time"
	"unicode/utf8"

	"github.com/Azure/go-amqp"
)

type amqpClient struct {
	conn    *amqp.Conn
	session *amqp.Session
}

func openAMQP(ctx context.Context, socket net.Conn, s Server) (Client, error) {
	options := &amqp.ConnOptions{HostName: s.Host(), SASLType: map[string]amqp.SASLType{
		"PLAIN": amqp.SASLTypePlain(s.User, s.Password), "EXTERNAL": amqp.SASLTypeExternal(""), "ANONYMOUS": amqp.SASLTypeAnonymous(),
	}[s.Mechanism()]}
	conn, err := amqp.NewConn(ctx, socket, options)
	if err != nil {
		return nil, plainly(err)
	}
	session, err := conn.NewSession(ctx, nil)
	return amqpClient{conn, session}, plainly(err)
}

// plainly is what a broker has said, without the library's wrapping.
func plainly(err error) error {
	if said, ok := errors.AsType[*amqp.Error](err); ok && said != nil {
		return fmt.Errorf("the broker says: %s", cmp.Or(said.Description, string(said.Condition)))
	}
	return err
}

func amqpName(destination string) string {
	return respell(destination, "/queue/", "", "/topic/", "topic://")
}

func (c amqpClient) Send(ctx context.Context, how Sending, feed func(*Outbox) error) (int, error) {
	sender, err := c.session.NewSender(ctx, amqpName(how.To), nil)
	if err != nil {
		return 0, plainly(err)
	}
	var receipts []amqp.SendReceipt
	var out Outbox
	out.write = func(m Message) error {
		receipt, err := sender.SendWithReceipt(ctx, amqpMessage(how, m), nil)
		receipts = append(receipts, receipt)
		return err
	}
	out.confirm = func() error {
		oldest := receipts[0]
		receipts = receipts[1:]
		return accepted(oldest.Wait(ctx))
	}
	confirmed, err := out.drain(feed)
	return confirmed, plainly(err)
}

func accepted(state amqp.DeliveryState, err error) error {
	if _, ok := state.(*amqp.StateAccepted); ok || err != nil {
		return err
	} else if rejected, ok := state.(*amqp.StateRejected); ok && rejected.Error != nil {
		return rejected.Error
	}
	return errors.New("the broker did not accept a message")
}

func amqpMessage(how Sending, m Message) *amqp.Message {
	out := &amqp.Message{Header: &amqp.MessageHeader{Durable: !how.Transient, Priority: how.Priority, TTL: how.TTL},
		Properties: &amqp.MessageProperties{}, ApplicationProperties: map[string]any{}}
	if utf8.Valid(m.Body) {
		out.Value = string(m.Body)
	} else {
		out.Data = [][]byte{m.Body}
	}
	for name, value := range m.Headers {
		if field := textFields(out.Properties)[name]; field != nil {
			*field = &value
		} else if name == "correlation-id" {
			out.Properties.CorrelationID = value
		} else {
			out.ApplicationProperties[name] = value
		}
	}
	return out
}

// textFields has the properties that are headers in STOMP, by those names.
func textFields(p *amqp.MessageProperties) map[string]**string {
	return map[string]**string{"reply-to": &p.ReplyTo, "type": &p.Subject, "content-type": &p.ContentType, "JMSXGroupID": &p.GroupID}
}

func (c amqpClient) Receive(ctx context.Context, how Receiving, show func([]Message) error) (count int, err error) {
	options := &amqp.ReceiverOptions{Credit: window}
	if how.Count > 0 {
		options.Credit = -1 // given below, for messages past the count would go back marked as redelivered
	}
	if how.Selector != "" {
		options.Filters = []amqp.LinkFilter{amqp.NewSelectorFilter(how.Selector)}
	}
	receiver, err := c.session.NewReceiver(ctx, amqpName(how.From), options)
	if err != nil {
		return 0, plainly(err)
	}
	for credited, taken := 0, 1; taken > 0 && err == nil && how.most(count) > 0; count += taken {
		if how.Count > 0 && credited == count {
			credited += how.most(count)
			err = receiver.IssueCredit(uint32(credited - count))
			if err != nil {
				break
			}
		}
		taken, err = take(ctx, receiver, how.Wait, show)
	}
	leaving, cancel := context.WithTimeout(context.WithoutCancel(ctx), patience)
	defer cancel()
	return count, plainly(cmp.Or(err, receiver.Close(leaving)))
}

// take waits for a message, and shows and accepts it with those that have come with it.
func take(ctx context.Context, receiver *amqp.Receiver, wait time.Duration, show func([]Message) error) (int, error) {
	waiting, cancel := waitFor(ctx, wait)
	defer cancel()
	m, err := receiver.Receive(waiting, nil)
	if err != nil && waiting.Err() != nil {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	var taken []*amqp.Message
	var messages []Message
	for ; m != nil; m = receiver.Prefetched() { // no more than the credit, which only accepting renews
		taken, messages = append(taken, m), append(messages, plainMessage(m))
	}
	if err := show(messages); err != nil {
		return 0, err
	}
	for _, m := range taken {
		err = cmp.Or(err, receiver.AcceptMessage(context.WithoutCancel(ctx), m))
	}
	return len(taken), err
}

func plainMessage(m *amqp.Message) Message {
	out := Message{Headers: map[string]string{}, Body: bytes.Join(m.Data, nil)}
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
		out.Headers[name] = fmt.Sprint(value)
	}
	p := cmp.Or(m.Properties, &amqp.MessageProperties{})
	for name, field := range textFields(p) {
		if *field != nil {
			out.Headers[name] = **field
		}
	}
	for name, id := range map[string]any{"message-id": p.MessageID, "correlation-id": p.CorrelationID} {
		if id != nil {
			out.Headers[name] = fmt.Sprint(id)
		}
	}
	return out
}

func (c amqpClient) Close() { _ = c.conn.Close() }
