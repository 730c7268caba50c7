package load

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/sluicemq/sluice/engine/message/amqptype"
	"github.com/sluicemq/sluice/internal/client"
)

// RabbitMQ declares and deletes the queues of that broker, which takes requests like HTTP's on a pair of AMQP links.
type RabbitMQ struct {
	conn     *amqp
	requests *link
	status   string
	reason   string
}

// ManageRabbitMQ connects to an AMQP listener.
func ManageRabbitMQ(ctx context.Context, server client.Server, name string, patience time.Duration) (*RabbitMQ, error) {
	r := new(RabbitMQ)
	c, err := Open(ctx, server, Options{Name: name, Patience: patience, Prefetch: 10, Deliver: r.onReplies})
	if err != nil {
		return nil, err
	}
	r.conn = c.protocol.(*amqp)
	pair := attachment{linkName: linkName{name: "management"}, settled: true,
		source: terminus(amqptype.Source, "/management"), target: terminus(amqptype.Target, "/management"),
		properties: amqptype.Writer{}.Symbol("paired").Bool(true).Map(0)}
	if err := c.ask("the management links", func() {
		r.requests = r.conn.attach(pair)
		pair.receives = true
		r.conn.attach(pair).whole = true
	}); err != nil {
		c.Drop()
		return nil, err
	}
	return r, nil
}

// Declare makes a durable queue of a type such as "quorum".
func (r *RabbitMQ) Declare(queue, queueType string) error {
	w := amqptype.Writer{}.String("durable").Bool(true).String("arguments")
	return r.request(http.MethodPut, "/queues/"+queue, w.String("x-queue-type").String(queueType).Map(len(w)).Map(0))
}

// Bind feeds a queue with the topics that match a pattern.
func (r *RabbitMQ) Bind(queue, pattern string) error {
	w := amqptype.Writer{}.String("source").String("amq.topic").String("destination_queue").String(queue)
	w = w.String("binding_key").String(pattern).String("arguments")
	return r.request(http.MethodPost, "/bindings", w.Map(len(w)).Map(0))
}

// Delete deletes a queue with its messages.
func (r *RabbitMQ) Delete(queue string) error {
	return r.request(http.MethodDelete, "/queues/"+queue, amqptype.Writer{}.Null())
}

// Close ends the connection.
func (r *RabbitMQ) Close() error { return r.conn.Close() }

func (r *RabbitMQ) request(method, path string, body []byte) error {
	a := r.conn
	err := a.await("the management links", func() {}, func() int { return 1 - int(min(r.requests.credit, 1)) })
	if err == nil {
		err = a.ask(method+" "+path, func() {
			a.asked++
			w := amqptype.Writer{}.Ulong(uint64(a.deliveries.next())).Null().String(path).String(method).String("$me")
			w = w.Composite(0, amqptype.Properties).Describe(amqptype.BodyValue)
			a.transfer(r.requests, transferTemplate(r.requests, true, nil), nil, [3][]byte{w, body})
		})
	}
	if err == nil && !strings.HasPrefix(r.status, "2") {
		err = fmt.Errorf("RabbitMQ answers %s %s with the status %.10q: %.300q", method, path, r.status, r.reason)
	}
	return err
}

// onReplies finds the status in a reply's subject.
func (r *RabbitMQ) onReplies(replies []Delivery) {
	for _, reply := range replies {
		r.status, r.reason = "", string(bodyOf(reply.Body))
		for sections := amqptype.NewReader(reply.Body); sections.More(); {
			if section, v := sections.Described(); section == amqptype.Properties {
				fields := v.Items()
				skip(&fields, 3)
				r.status = strings.Clone(fields.Text())
			}
		}
		r.conn.asked--
	}
}
