package differential

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
)

// These scenarios mean the same on both peers.

func bodies(r *run, lib *library) { passBodies(r, r.connect(lib), r.connect(lib)) }

func passBodies(r *run, producer, consumer *client) {
	consumer.subscribe(consumer.queue(""))
	for _, body := range [][3]string{
		{"text", "text", "grüße 🚀"},
		{"lines", "text", "\na\r\n\nb\n"},
		{"bytes", "bytes", "\x00a\x00\n\xff\xfe"},
		{"empty text", "text", ""},
		{"empty bytes", "bytes", ""},
		{"long text", "text", strings.Repeat("grüße 🚀", 60_000)},
		{"long bytes", "bytes", strings.Repeat("\x00\xff\n", 250_000)},
	} {
		producer.sendAs(body[1], producer.queue(""), body[2], persistent)
		message := consumer.next()
		r.saw(body[0], fmt.Sprintf("%s [%s]", message.Kind, message))
	}
}

// backlogOfSizedMessages has several frames arrive in one read, where PHP needs a line feed after each.
func backlogOfSizedMessages(r *run, lib *library) {
	producer, consumer := r.connect(stompPy), r.connect(lib)
	queue := consumer.queue("")
	for _, body := range []string{"1", "2", "3", "4", "5", last} {
		producer.sendAs("bytes", producer.queue(""), body)
	}
	consumer.subscribe(queue)
	r.saw("received", consumer.untilLast())
}

func headerValues(r *run, lib *library) {
	values := h{"colon": "12:30", "unicode": "grüße", "backslash": `C:\new\table`, "spaces": " a b ", "empty": "", "json": `{"a":[1]}`}
	for name, value := range values {
		r.try(name, func() any {
			c := r.connect(lib)
			c.send(c.queue(name), "x", h{name: value})
			c.subscribe(c.queue(name))
			return fmt.Sprintf("%q", c.receive(patience).get(name))
		})
	}
}

// workQueue is a worker that stops with work in hand, and the next one.
func workQueue(r *run, lib *library) {
	worker := r.connect(lib)
	worker.sendEach(worker.queue(""), "1 2 3 4", persistent)
	worker.subscribe(worker.queue(""), manual)
	held := []frame{worker.next(), worker.next(), worker.next(), worker.next()}
	r.saw("first", held)
	r.saw("redelivered", slices.ContainsFunc(held, frame.redelivered))
	worker.ack(held[1])
	worker.disconnect()
	next := r.connect(lib)
	next.subscribe(next.queue(""))
	r.saw("then", sorted(each([]frame{next.next(), next.next(), next.next()})))
}

func cumulativeAck(r *run, lib *library) {
	c := r.connect(lib)
	c.sendEach(c.queue(""), "1 2 3", persistent)
	id := c.subscribe(c.queue(""), h{"ack": "client"})
	held := []frame{c.next(), c.next(), c.next()}
	c.ack(held[1])
	c.unsubscribe(id)
	c.disconnect()
	c = r.connect(lib)
	c.subscribe(c.queue(""))
	r.saw("left", c.next())
}

func transactions(r *run, lib *library) {
	c := r.connect(lib)
	c.send(c.queue("in"), "request", persistent)
	c.subscribe(c.queue("in"), manual)
	request := c.next()
	c.transaction("BEGIN")
	c.send(c.queue("out"), "aborted", persistent, inTransaction)
	c.transaction("ABORT")
	c.transaction("BEGIN")
	c.ack(request, inTransaction)
	c.send(c.queue("out"), "committed", persistent, inTransaction)
	c.transaction("COMMIT")
	r.saw("sent", c.drain(c.queue("out")))
	c.disconnect()
	r.saw("left", r.connect(lib).drain(c.queue("in")))
}

func topics(r *run, lib *library) {
	producer, one, two := r.connect(lib), r.connect(lib), r.connect(lib)
	producer.send(producer.topic(".a"), "early", persistent)
	one.subscribe(one.topic(".a"))
	two.subscribe(two.topic(".*"))
	producer.send(producer.topic(".b"), "b")
	producer.send(producer.topic(".a.deep"), "deep")
	r.saw("wildcard", two.next())
	producer.sendEach(producer.topic(".a"), "a "+last)
	r.saw("plain", one.untilLast())
	r.saw("wildcard, then", two.untilLast())
}

// requestAndReply has the requester wait at a temporary queue.
func requestAndReply(r *run, from, to *library) {
	requester, responder := r.connect(from), r.connect(to)
	responder.subscribe(responder.queue(""))
	address := requester.temporary()
	headers := h{"reply-to": address, "correlation-id": "question 7"}
	if from.protocol != stomp {
		headers["message-id"] = "ID:" + r.name
	}
	id := requester.send(requester.queue(""), "question", headers)
	request := responder.next()
	responder.send(request.get("reply-to"), "answer", h{"correlation-id": request.get("correlation-id")})
	if from.protocol != stomp {
		r.saw("the responder sees the requester's id", request.get("message-id") == cmp.Or(id, "ID:"+r.name))
		requester.send(address, last)
		r.saw("reply", each(requester.untilLast(), "correlation-id"))
	} else {
		r.saw("reply", each([]frame{requester.next()}, "correlation-id"))
	}
}

// defaultPriority has a message with no priority of its own ahead of a backlog. go-amqp writes 0 for it.
func defaultPriority(r *run, lib *library) {
	c, other := r.connect(lib), r.connect(stompPy)
	c.send(c.queue(""), "first", persistent)
	other.sendEach(other.queue(""), "2 3", persistent)
	r.saw("order", c.drain(c.queue("")))
}

func timeToLive(r *run, lib *library) {
	c := r.connect(lib)
	lifetime := func(ms int) h {
		switch {
		case lib.protocol != stomp:
			return h{"ttl": ms}
		case r.rabbitMQ:
			return h{"expiration": ms}
		}
		return h{"expires": time.Now().UnixMilli() + int64(ms)}
	}
	c.send(c.queue(""), "short", lifetime(300), persistent)
	c.send(c.queue(""), "long", lifetime(600_000), persistent)
	time.Sleep(quiet)
	r.saw("left", c.drain(c.queue("")))
}

// likeStompPHP writes the frames of the Composer package stomp-php, which chooses its dialect by the header server.
func likeStompPHP(r *run) {
	identity := h{"client-id": r.name}
	c, producer := r.connect(stompPy, identity), r.connect(stompPy)
	dialect, durable := "none", h{"id": r.name}
	if server := strings.ToLower(c.connected.get("server")); strings.Contains(server, "rabbitmq") {
		dialect, durable = "RabbitMQ", merge(durable, h{"prefetch-count": 1, "persistent": true})
	} else if strings.Contains(server, "activemq") {
		dialect, durable = "ActiveMQ", merge(durable, h{"activemq.prefetchSize": 1, "activemq.subscriptionName": r.name, "durable-subscriber-name": r.name})
	}
	r.saw("dialect", dialect)
	c.subscribe(c.topic(""), durable, manual)
	c.disconnect()
	time.Sleep(quiet) // in which a broker may remove the subscription
	producer.sendEach(producer.topic(""), "1 2", persistent)
	c = r.reconnect(stompPy, identity)
	c.subscribe(c.topic(""), durable, manual)
	producer.send(producer.topic(""), "3", persistent)
	held := c.take(1)
	r.saw("held", held)
	name := map[bool]string{true: "message-id", false: "ack"}[r.rabbitMQ]
	c.do(frame{Command: "NACK", Headers: h{"id": held[0].get(name)}})
	r.saw("after NACK", c.take(1))
}
