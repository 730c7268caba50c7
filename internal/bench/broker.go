package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"

	"github.com/sluicemq/sluice/internal/bench/load"
	"github.com/sluicemq/sluice/internal/client"
)

// Broker is what is put under load.
type Broker struct {
	// Connections take the servers of their side in turn.
	Producers, Consumers []client.Server
	// RabbitMQ, if the broker is that, is the AMQP listener at which queues of QueueType are declared.
	RabbitMQ  *client.Server
	QueueType string
	// PIDs are the broker's processes, if they are on this machine.
	PIDs []int
	// Delete, if there is one, removes a destination that a run has left empty. It reports whether to go on.
	Delete func(ctx context.Context, topic bool, name string) bool
}

// Check says what is wrong with the description, or why the broker cannot take a shape.
func (b *Broker) Check(s Scenario) error {
	for _, side := range [][]client.Server{b.Producers, b.Consumers} {
		if slices.ContainsFunc(side, func(other client.Server) bool { return other.Protocol != side[0].Protocol }) {
			return errors.New("the servers of one list must have one protocol: name the consumers' with --consume-from")
		}
	}
	switch nats := b.Producers[0].Protocol == load.NATS; {
	case nats != (b.Consumers[0].Protocol == load.NATS):
		return errors.New("what is sent to NATS can be consumed only from NATS")
	case nats && !s.suitsNATS():
		return fmt.Errorf("%s: %w: core NATS only passes each message to every subscriber that is there, and keeps, confirms and selects nothing", s.Name, ErrUnsupported)
	case b.RabbitMQ == nil:
	case b.RabbitMQ.Protocol != client.AMQP:
		return errors.New("--rabbitmq is the URL of an AMQP listener, such as amqp://guest:guest@localhost")
	case b.Producers[0].Protocol == client.OpenWire || b.Consumers[0].Protocol == client.OpenWire:
		return errors.New("RabbitMQ does not speak OpenWire: name its STOMP or AMQP listener")
	case b.QueueType != "classic" && b.QueueType != "quorum":
		return errors.New("--queue-type is classic or quorum")
	case s.Kind == DurableTopic || s.Kind == VirtualTopic || s.Selectors || s.Groups > 0 || s.Delay > 0 ||
		(s.Transaction > 0 || s.Name == "receive-send") && b.Producers[0].Protocol == client.AMQP ||
		s.Name == "request-reply" && b.Producers[0].Protocol == client.STOMP:
		return fmt.Errorf("%s: %w: selectors, groups, delays, durable and virtual topics, AMQP's transactions and STOMP's temporary queues "+
			"are in ActiveMQ's dialect, which RabbitMQ does not speak", s.Name, ErrUnsupported)
	}
	_, err := measure(b.PIDs)
	return err
}

// ErrUnsupported says that a broker lacks something that a shape needs.
var ErrUnsupported = errors.New("this broker cannot run it")

func (s Scenario) suitsNATS() bool {
	return s.plan == streaming && (s.Kind == Topic || s.Kind == Queue && s.Consumers == 1) &&
		!s.Persistent && !s.Ack && !s.Selectors && max(s.Window, s.Transaction, s.Priorities, s.Groups) == 0 && s.Delay == 0
}

// ParseServers reads what client.ParseServers does, or one nats://host:port.
func ParseServers(list string, login client.Login) ([]client.Server, error) {
	u, err := url.Parse(list)
	if err != nil || u.Scheme != "nats" {
		return client.ParseServers(list, login)
	} else if u.Port() == "" || u.User != nil {
		return nil, errors.New("a NATS server is nats://host:port, without a login")
	}
	return []client.Server{{Protocol: load.NATS, URL: u}}, nil
}

// Protocols names the producers' protocol, and the consumers' if it is another.
func (b *Broker) Protocols() string {
	from, to := b.Producers[0].Protocol, b.Consumers[0].Protocol
	if from == to {
		return string(from)
	}
	return fmt.Sprint(from, " to ", to)
}

func inTurn(servers []client.Server, index int) client.Server {
	return servers[index%len(servers)]
}

// place is a queue or a topic.
type place struct {
	topic bool
	name  string
}

// address spells a place as the producers' or the consumers' protocol does.
func (b *Broker) address(side []client.Server, p place) string {
	queue, topic := "/queue/", "/topic/"
	switch amqp := side[0].Protocol == client.AMQP; {
	case side[0].Protocol == load.NATS:
		return p.name
	case amqp && b.RabbitMQ != nil:
		queue, topic = "/queues/", "/exchanges/amq.topic/"
	case amqp || side[0].Protocol == client.OpenWire:
		queue, topic = "queue://", "topic://"
	case b.RabbitMQ != nil:
		queue = "/amq/queue/"
	}
	if p.topic {
		return topic + p.name
	}
	return queue + p.name
}

// target is where the producers of a destination send.
func (r *run) target(destination int) place {
	p := place{r.Kind != Queue, fmt.Sprint(r.name, "-", destination)}
	if r.Kind == VirtualTopic {
		p.name = "VirtualTopic." + p.name
	} else if r.Wildcards {
		p.name += ".leaf"
	}
	return p
}

// pattern is what the subscribers of a topic ask for.
func (r *run) pattern(destination int) place {
	if r.Wildcards {
		return place{true, fmt.Sprint(r.name, "-", destination, ".*")}
	}
	return r.target(destination)
}

// source is what a consumer subscribes to.
func (r *run) source(c *consumer) place {
	switch target := r.target(c.destination); {
	case r.Kind == VirtualTopic:
		return place{name: fmt.Sprint("Consumer.", c.index, ".", target.name)}
	case r.Kind == Topic && r.broker.RabbitMQ != nil && r.broker.Consumers[0].Protocol == client.AMQP:
		return place{name: fmt.Sprint(target.name, "-", c.index)} // On RabbitMQ, a link can take only from a queue.
	}
	return r.pattern(c.destination)
}

// queues returns one consumer of each queue that the run uses.
func (r *run) queues() (firsts []*consumer) {
	for _, c := range r.consumers {
		if !r.source(c).topic && (c.index == 0 || r.Kind != Queue) {
			firsts = append(firsts, c)
		}
	}
	return firsts
}

// manage calls do for each queue, if the broker is RabbitMQ.
func (r *run) manage(ctx context.Context, do func(_ *load.RabbitMQ, queue string, _ *consumer) error) error {
	if r.broker.RabbitMQ == nil {
		return nil
	}
	rabbit, err := load.ManageRabbitMQ(ctx, *r.broker.RabbitMQ, r.name, r.timing.Patience)
	if err != nil {
		return err
	}
	for _, c := range r.queues() {
		err = cmp.Or(ctx.Err(), do(rabbit, r.source(c).name, c))
		if err != nil {
			break
		}
	}
	return cmp.Or(err, rabbit.Close())
}

// declare makes the queues of a broker that does not make them on first use.
func (r *run) declare() error {
	return r.manage(r.ctx, func(rabbit *load.RabbitMQ, queue string, c *consumer) error {
		r.touched.Store(true)
		if r.Kind == Queue {
			return rabbit.Declare(queue, r.broker.QueueType)
		} else if err := rabbit.Declare(queue, "classic"); err != nil { // That is the type that RabbitMQ gives a STOMP subscriber.
			return err
		}
		return rabbit.Bind(queue, r.pattern(c.destination).name)
	})
}

// remove deletes the destinations, where there is a way.
func (r *run) remove(ctx context.Context) error {
	var places []place
	for _, c := range r.queues() {
		places = append(places, r.source(c))
	}
	for i := 0; r.Kind != Queue && i < r.Destinations; i++ {
		places = append(places, r.target(i))
	}
	for _, p := range places {
		if r.broker.Delete == nil || !r.broker.Delete(ctx, p.topic, p.name) {
			break
		}
	}
	return r.manage(ctx, func(rabbit *load.RabbitMQ, queue string, _ *consumer) error { return rabbit.Delete(queue) })
}
