package differential

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/Azure/go-amqp"

	"github.com/sluicemq/sluice/integration/harness"
)

// goAMQP is the driver of go-amqp, which runs in the tests' own process.
type goAMQP struct {
	conn       *amqp.Conn
	session    *amqp.Session
	receivers  map[string]*amqp.Receiver
	inbox      chan goDelivery
	deliveries []goDelivery
}

type goDelivery struct {
	receiver *amqp.Receiver
	message  *amqp.Message
}

func (g *goAMQP) Close() error {
	if g.conn == nil {
		return nil
	}
	return g.conn.Close()
}

func (g *goAMQP) call(request frame) (answer frame, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), harness.Patience)
	defer cancel()
	switch request.Command {
	case "CONNECT":
		g.receivers, g.inbox = map[string]*amqp.Receiver{}, make(chan goDelivery, 1000)
		login := amqp.SASLTypePlain(request.get("login"), request.get("passcode"))
		g.conn, err = amqp.Dial(ctx, "amqp://"+request.Destination, &amqp.ConnOptions{SASLType: login})
		if err == nil {
			g.session, err = g.conn.NewSession(ctx, nil)
		}
	case "SEND":
		err = g.send(ctx, request)
	case "SUBSCRIBE":
		answer.Destination, err = g.subscribe(ctx, request)
	case "RECEIVE":
		select {
		case delivery := <-g.inbox:
			g.deliveries = append(g.deliveries, delivery)
			return delivery.frame()
		case <-time.After(time.Duration(request.Seconds * float64(time.Second))):
		}
	case "ACK":
		err = g.deliveries[*request.Index].receiver.AcceptMessage(ctx, g.deliveries[*request.Index].message)
	case "NACK":
		err = g.deliveries[*request.Index].receiver.RejectMessage(ctx, g.deliveries[*request.Index].message, nil)
	case "UNSUBSCRIBE":
		err = g.receivers[request.get("id")].Close(ctx)
	case "DISCONNECT":
		err = errors.Join(g.session.Close(ctx), g.conn.Close())
	}
	if err != nil {
		return frame{Command: "ERROR", Headers: h{"message": err.Error()}}, nil
	}
	return answer, nil
}

func (g *goAMQP) subscribe(ctx context.Context, request frame) (address string, err error) {
	options := &amqp.ReceiverOptions{Name: request.get("id"), Credit: 100, DynamicAddress: request.Destination == ""}
	if selector := request.get("selector"); selector != "" {
		options.Filters = []amqp.LinkFilter{amqp.NewSelectorFilter(selector)}
	}
	receiver, err := g.session.NewReceiver(ctx, request.Destination, options)
	if err != nil {
		return "", err
	}
	g.receivers[options.Name] = receiver
	go func() { // ends with the link
		for ctx := context.Background(); ; {
			message, err := receiver.Receive(ctx, nil)
			if err != nil || request.get("ack") == "auto" && receiver.AcceptMessage(ctx, message) != nil {
				return
			}
			g.inbox <- goDelivery{receiver, message}
		}
	}()
	return receiver.Address(), nil
}

func (g *goAMQP) send(ctx context.Context, request frame) error {
	m := &amqp.Message{Header: &amqp.MessageHeader{}, Properties: &amqp.MessageProperties{}, ApplicationProperties: h{}}
	for name, value := range request.Headers {
		text := fmt.Sprint(value)
		switch name {
		case "message-id":
			m.Properties.MessageID = value
		case "correlation-id":
			m.Properties.CorrelationID = value
		case "reply-to":
			m.Properties.ReplyTo = &text
		case "type":
			m.Properties.Subject = &text
		case "content-type":
			m.Properties.ContentType = &text
		case "JMSXGroupID":
			m.Properties.GroupID = &text
		case "persistent":
			m.Header.Durable = value.(bool)
		case "priority":
			m.Header.Priority = uint8(value.(int))
		case "ttl":
			milliseconds := value.(int)
			m.Header.TTL = time.Duration(milliseconds) * time.Millisecond
		case "AMQ_SCHEDULED_REPEAT": // which ActiveMQ ignores as a long
			m.ApplicationProperties[name] = int32(value.(int))
		default:
			m.ApplicationProperties[name] = value
		}
	}
	switch request.Kind {
	case "bytes":
		m.Data = [][]byte{request.Body}
	case "text":
		m.Value = string(request.Body)
	case "map":
		if err := json.Unmarshal(request.Body, &m.Value); err != nil {
			return err
		}
	}
	sender, err := g.session.NewSender(ctx, request.Destination, nil)
	if err != nil {
		return err
	}
	return errors.Join(sender.Send(ctx, m, nil), sender.Close(ctx))
}

func (d goDelivery) frame() (f frame, err error) {
	m := d.message
	f = frame{Command: "MESSAGE", Headers: h{"subscription": d.receiver.LinkName()}, Kind: "bytes", Body: m.GetData()}
	maps.Copy(f.Headers, m.ApplicationProperties)
	if header := m.Header; header != nil {
		maps.Copy(f.Headers, h{"persistent": header.Durable, "priority": header.Priority, "delivery-count": header.DeliveryCount})
	}
	if p := m.Properties; p != nil {
		f.Headers["message-id"], f.Headers["correlation-id"] = p.MessageID, p.CorrelationID
		for name, value := range map[string]*string{"reply-to": p.ReplyTo, "type": p.Subject, "content-type": p.ContentType, "JMSXGroupID": p.GroupID} {
			if value != nil {
				f.Headers[name] = *value
			}
		}
	}
	if text, ok := m.Value.(string); ok {
		f.Kind, f.Body = "text", []byte(text)
	} else if m.Data == nil {
		f.Kind = "map"
		f.Body, err = json.Marshal(m.Value)
	}
	return f, err
}
