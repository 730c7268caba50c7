package differential

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/integration/harness"
)

func TestRabbitMQ(t *testing.T) {
	prefix := rabbitMQPrefix(t)
	drivers := startDrivers(t)
	peer := startRabbitMQ(t, prefix)
	node, gateway, _ := startSluice(t, "--dialect", "rabbitmq")
	asItComes := sluice("default", harness.Node(t))
	t.Run("commands", func(t *testing.T) { runCommandsAgainstRabbitMQ(t, peer, asItComes) })
	compare(t, drivers, peer,
		// These spellings mean nothing else to ActiveMQ, so they need no setting.
		comparison{[]*broker{node, gateway, asItComes}, slices.Concat(
			inJava(t, "RelayScenarios"),
			withEach(allLibraries, bodies, backlogOfSizedMessages, workQueue, defaultPriority, timeToLive),
			withEach(stompLibraries, cumulativeAck, transactions, topics, prefetchCount, exchangeFanOut, durableWithoutClientID),
			withEach(amqpLibraries, exchangeAddresses),
			plain(existingQueue, autoDelete, sharedTopicQueue, requeueHeader, queueArguments),
		)},
		comparison{[]*broker{node, gateway}, slices.Concat(
			withEach(allLibraries, headerValues),
			withEach([]*library{stompPy, stompJS, stompit, ruby}, plainNack, rabbitHeaders),
			between([]*library{stompPy, stompJS, php, ruby}, requestAndReply),
			between([]*library{stompPy, proton, jms}, namedReplyQueue),
			plain(likeStompPHP, routingPatterns, exchanges, queueNames, temporaryReplyQueue, priorityHeader, amqpOutcomes, firstAddresses),
		)},
	)
}

// runCommandsAgainstRabbitMQ takes a message from RabbitMQ to Sluice and back, with the shortest URLs.
func runCommandsAgainstRabbitMQ(t *testing.T, peer, own *broker) {
	stomp, amqp, sluice := "stomp://guest:guest@"+peer.stomp, "amqp://guest:guest@"+peer.amqp, "tcp://"+own.openWire
	for _, step := range []struct{ command, want string }{
		{"send bridged Hello --server stomp://guest:wrong@" + peer.stomp, "Access refused for user 'guest'"},
		{"send bridged Hello --server " + stomp, "Sent 1 message"},
		{"bridge bridged --drain --from " + amqp + " --to " + sluice + " --state " + t.TempDir(), "Drained: 1 message"},
		{"bridge bridged --drain --from " + sluice + " --to " + amqp, "Drained: 1 message"},
		{"receive bridged --count 1 --server " + stomp, "Hello"},
	} {
		p := harness.Run(t, strings.Fields(step.command)...)
		if !strings.Contains(p.Stdout()+p.Stderr(), step.want) {
			t.Fatalf("%s did not print %q", p, step.want)
		}
	}
}

func prefetchCount(r *run, lib *library) {
	r.holds("held", r.connect(lib), "", h{"prefetch-count": 2})
}

func exchangeFanOut(r *run, lib *library) {
	producer, exchange := r.connect(lib), "/exchange/amq.topic/"+r.name
	consumers := []*client{r.connect(lib), r.connect(lib), r.connect(lib)}
	for i, source := range []string{exchange, exchange, producer.topic("")} {
		consumers[i].subscribe(source)
	}
	producer.sendEach(exchange, "1 2 "+last)
	for i, c := range consumers {
		r.saw(fmt.Sprint("subscriber ", i), c.untilLast())
	}
}

func durableWithoutClientID(r *run, lib *library) {
	durable := h{"id": r.name, "durable": true, "auto-delete": false}
	c, producer := r.connect(lib), r.connect(stompPy)
	c.subscribe(c.topic(""), durable)
	c.unsubscribe(r.name)
	producer.sendEach(producer.topic(""), "1 2 "+last, persistent)
	c = r.connect(lib)
	c.subscribe(c.topic(""), durable)
	r.saw("kept", c.untilLast())
	c.unsubscribe(r.name, durable)
	producer.send(producer.topic(""), "3", persistent)
	c = r.connect(lib)
	c.subscribe(c.topic(""), durable)
	producer.send(producer.topic(""), last, persistent)
	r.saw("kept after it was deleted", c.untilLast())
}

func exchangeAddresses(r *run, lib *library) {
	producer, consumer := r.connect(lib), r.connect(stompPy)
	consumer.subscribe(consumer.topic(".a"))
	producer.sendAs("bytes", "/exchanges/amq.topic/"+r.name+".a", "news")
	r.saw("topic", consumer.next())
	r.declare(consumer.queue(" ü"))
	producer.sendAs("bytes", "/queues/"+r.name+"%20%C3%BC", "job", persistent)
	r.saw("a queue whose name is percent-encoded", consumer.drain(consumer.queue(" ü")))
}

// firstAddresses are those that RabbitMQ had for AMQP 1.0 before version 4, and still takes.
func firstAddresses(r *run) {
	for i, pair := range [][2]string{{"/queue/%", "/queue/%"}, {"%", "/amq/queue/%"}, {"/topic/%", "/topic/%"}, {"/exchange/amq.topic/%", "/topic/%"}} {
		r.try("from "+pair[0]+" to "+pair[1], func() any {
			c, name := r.connect(proton), fmt.Sprint(r.name, i)
			c.subscribe(strings.Replace(pair[0], "%", name, 1))
			c.send(strings.Replace(pair[1], "%", name, 1), "x")
			return c.next()
		})
	}
}

func existingQueue(r *run) {
	c := r.connect(stompPy)
	c.send(c.queue(""), "1", persistent)
	c.send("/amq/queue/"+r.name, "2", persistent)
	r.saw("received", c.drain("/amq/queue/"+r.name))
}

// autoDelete is what Spring's queue for a session goes through.
func autoDelete(r *run) {
	temporary := h{"auto-delete": true, "durable": false, "exclusive": false}
	c := r.connect(stompPy)
	c.subscribe(c.queue(""), temporary, manual)
	c.send(c.queue(""), "unacknowledged", temporary, h{"persistent": false})
	r.saw("first session", c.next())
	c.disconnect()
	time.Sleep(quiet)
	c = r.connect(stompPy)
	c.subscribe(c.queue(""), temporary)
	c.send(c.queue(""), last, temporary)
	r.saw("left for the next", c.untilLast())
}

func sharedTopicQueue(r *run) {
	shared := h{"x-queue-name": r.name + "workers", "durable": true, "auto-delete": false, "prefetch-count": 1}
	one, two := r.connect(stompPy), r.connect(stompPy)
	one.subscribe(one.topic(""), shared, manual)
	two.subscribe(two.topic(""), shared, manual)
	one.sendEach(one.topic(""), "1 2", persistent)
	r.saw("received", sorted(each(append(one.take(1), two.take(1)...))))
}

func queueArguments(r *run) {
	values := h{"x-queue-type": "quorum", "x-max-priority": 9, "x-message-ttl": 500, "x-max-length": 2, "x-expires": 600_000}
	for name, value := range values {
		r.try(name, func() any {
			c, declared := r.connect(stompPy), h{name: value}
			c.sendEach(c.queue(name), "1 2 3", declared, persistent)
			time.Sleep(quiet)
			c.subscribe(c.queue(name), declared)
			c.send(c.queue(name), last, declared, persistent)
			return c.untilLast()
		})
	}
}

// nacked records whether a message comes again after a NACK with these headers.
func (r *run) nacked(key string, lib *library, headers h) {
	c := r.connect(lib)
	queue := c.queue(fmt.Sprint(len(r.open)))
	c.sendEach(queue, "job "+last, persistent)
	c.subscribe(queue, manual, h{"prefetch-count": 1, "credit": 1})
	c.nack(c.next(), headers)
	message := c.next()
	r.saw(key, fmt.Sprint(message, ", redelivered ", message.redelivered()))
}

func requeueHeader(r *run) {
	r.nacked("requeue:true", stompPy, h{"requeue": true})
	r.nacked("requeue:false", stompPy, h{"requeue": false})
}

func plainNack(r *run, lib *library) { r.nacked("next", lib, nil) }

func amqpOutcomes(r *run) {
	for _, outcome := range []string{"rejected", "released", "undeliverable"} {
		r.nacked(outcome, proton, h{"outcome": outcome})
	}
}

func rabbitHeaders(r *run, lib *library) {
	c := r.connect(lib)
	sent := h{"content-type": "text/plain", "correlation-id": "7", "type": "order", "amqp-message-id": "m1", "expiration": 600_000, "own": "mine"}
	c.send(c.queue(""), "x", persistent, sent)
	c.subscribe(c.queue(""), manual)
	r.sawHeaders("", c.next(), append(slices.Collect(maps.Keys(sent)), "destination", "subscription", "persistent", "redelivered")...)
}

func priorityHeader(r *run) {
	c := r.connect(stompPy)
	for _, priority := range []int{2, 9, 4} {
		c.send(c.queue(""), fmt.Sprint(priority), persistent, h{"priority": priority})
	}
	r.saw("order", c.drain(c.queue("")))
}

func routingPatterns(r *run) {
	for i, pattern := range []string{".#", ".*", ".#.b", ".*.#", ".>"} {
		r.try(pattern, func() any {
			c, root := r.connect(stompPy), fmt.Sprint(i)
			c.subscribe(c.topic(root + pattern))
			c.subscribe(c.topic(root + last))
			for _, name := range []string{"", ".a", ".b", ".a.b", ".a.c.b"} {
				c.send(c.topic(root+name), "T"+name, persistent)
			}
			c.send(c.topic(root+last), last, persistent)
			return sorted(each(append(c.untilLast(), c.take(0)...), "destination"))
		})
	}
}

func exchanges(r *run) {
	for _, exchange := range []string{"amq.direct", "amq.fanout", "undeclared"} {
		r.try(exchange, func() any {
			c, root := r.connect(stompPy), "/exchange/"+exchange+"/"+r.name
			c.subscribe(root + "a")
			c.send(root+"a", "same key")
			c.send(root+"b", "other key")
			c.send(root+"a", last)
			return each(c.untilLast(), "destination")
		})
	}
}

func queueNames(r *run) {
	for i, name := range []string{"a,b", "a.*", "a.>", "a?b=c", "a%2Fb", "a#"} {
		r.try(name, func() any {
			c := r.connect(stompPy)
			queue := c.queue(fmt.Sprint(i, name))
			c.send(queue, "x", persistent)
			return each(c.drain(queue), "destination")
		})
	}
}

// temporaryReplyQueue looks at the headers by which a library finds the callback for a reply.
func temporaryReplyQueue(r *run) {
	requester, responder := r.connect(stompPy), r.connect(stompPy)
	responder.subscribe(responder.queue(""))
	for i := range 2 {
		requester.send(requester.queue(""), "question", h{"reply-to": "/temp-queue/back"})
		responder.send(responder.next().get("reply-to"), "answer")
		r.saw(fmt.Sprint("reply ", i), each([]frame{requester.next()}, "subscription"))
	}
	r.saw("more", requester.take(0))
}

// namedReplyQueue passes the name of a queue for replies, and the fields that both protocols have.
func namedReplyQueue(r *run, from, to *library) {
	requester, responder := r.connect(from), r.connect(to)
	responder.subscribe(responder.queue(""))
	requester.sendAs("bytes", requester.queue(""), "question", h{"reply-to": requester.queue("back"), "correlation-id": "7", "own": "mine", "n": 5})
	request := responder.next()
	r.saw("request", request)
	r.sawHeaders("", request, "correlation-id", "own", "n")
	r.try("reply", func() any {
		requester.subscribe(requester.queue("back"))
		responder.sendAs("bytes", request.get("reply-to"), "answer", persistent)
		requester.send(requester.queue("back"), last, persistent)
		return requester.untilLast()
	})
}
