package differential

import (
	"fmt"
	"math"
	"regexp"
	"strings"
	"time"
)

// These scenarios go through ActiveMQ's dialect of STOMP with stomp.py, which writes whatever it is given.
var stompScenarios = plain(
	connecting, destinationNames, composites, wildcards, sloppyFrames, escapes, edgeValues, jmsHeaderNames, prefetch, browsing,
	noLocal, staleAck, lateReplyWithoutReceipts, commitWithLateReply, goingOnAfterError, redeliveredFlag, expiryToDeadLetters,
	temporaryQueues, selectorSyntax, deepSelector, transformations, endOfGroup, scheduledJobs, advisories, likeStompPHP,
)

func connecting(r *run) {
	for _, version := range []string{"1.0", "1.1", "1.2"} {
		r.saw("version for "+version, r.connect(stompPy, h{"accept-version": version}).connected.get("version"))
	}
	c := r.connect(stompPy, h{"client-id": r.name})
	r.sawHeaders("", c.connected, "session", "heart-beat")
	r.allowed("a client-id that is in use", func() { r.connect(stompPy, h{"client-id": r.name}) })
	for _, beats := range []string{"60000,70000", "0,50"} {
		r.saw("heart-beat for "+beats, r.connect(perl, h{"accept-version": "1.1", "heart-beat": beats}).connected.get("heart-beat"))
	}
}

// destinationNames sends to each spelling, and records whether the plain queue gets the message.
func destinationNames(r *run) {
	for i, spelling := range []string{"/queue/% ", " /queue/%", "/queue/%?a=b", "/queue/%?consumer.prefetchSize=1", "/queue/%,", "%", "queue://%"} {
		r.try(fmt.Sprintf("%q", spelling), func() any {
			c, name := r.connect(stompPy), fmt.Sprint(r.name, i)
			c.send(strings.Replace(spelling, "%", name, 1), "x", persistent)
			return c.drain("/queue/" + name)
		})
	}
	for i, name := range []string{"a/b", "a b", "grüße", "a:b", "a..b", ".a", "a.", "a#", "a*b", "a>b"} {
		r.try(name, func() any {
			c := r.connect(stompPy)
			queue := c.queue(fmt.Sprint(i, name))
			c.send(queue, "x", persistent)
			return each(c.drain(queue), "destination")
		})
	}
}

func composites(r *run) {
	c := r.connect(stompPy)
	c.subscribe(c.queue("a"))
	c.subscribe(c.topic("b"))
	c.send(c.queue("a")+","+c.topic("b"), "x")
	r.saw("copies", sorted(each(c.take(2), "destination", "original-destination")))
	c.subscribe(c.queue("c") + "," + c.queue("d"))
	c.send(c.queue("c"), "c")
	c.send(c.queue("d"), "d")
	r.saw("one subscription to two queues", sorted(each(c.take(2), "destination")))
	c.subscribe(c.topic("e") + "," + c.topic("f"))
	c.send(c.topic("e")+","+c.topic("f"), "x")
	r.saw("one subscription to both topics of a send", len(c.take(1)))
}

func wildcards(r *run) {
	for i, pattern := range []string{".>", ".*", ".*.b", ".>.b", ".a*"} {
		r.try("subscription to "+pattern, func() any {
			c, root := r.connect(stompPy), fmt.Sprint(i)
			c.subscribe(c.topic(root + pattern))
			for _, name := range []string{"", ".a", ".a.b", ".ab"} {
				c.send(c.topic(root+name), "T"+name, persistent)
			}
			c.subscribe(c.topic(root + last))
			c.send(c.topic(root+last), last, persistent)
			return sorted(each(append(c.untilLast(), c.take(0)...)))
		})
	}
	c := r.connect(stompPy)
	c.send(c.queue(".a"), "before", persistent)
	c.subscribe(c.queue(".*"))
	c.send(c.queue(".b"), "after", persistent)
	r.saw("queues", sorted(each(c.take(2), "destination")))
	r.try("a send to a wildcard", func() any {
		c.subscribe(c.topic("w.a"))
		c.send(c.topic("w.*"), "x", persistent)
		c.send(c.topic("w.a"), last, persistent)
		return c.untilLast()
	})
}

func sloppyFrames(r *run) {
	for key, step := range map[string]func(c *client, queue string){
		"a misspelt ack mode": func(c *client, queue string) { c.subscribe(queue, h{"ack": "clientindividual"}) },
		"a repeated subscription id": func(c *client, queue string) {
			c.subscribe(queue, h{"id": "same"})
			c.subscribe(queue+"2", h{"id": "same"})
		},
		"a durable subscription without client-id": func(c *client, _ string) { c.subscribe(c.topic(""), h{"activemq.subscriptionName": "n"}) },
		"a subscription name on a queue":           func(c *client, queue string) { c.subscribe(queue, h{"activemq.subscriptionName": "n"}) },
		"an empty selector":                        func(c *client, queue string) { c.subscribe(queue, h{"selector": ""}) },
		"an unknown activemq header":               func(c *client, queue string) { c.subscribe(queue, h{"activemq.dispatchAsync": true}) },
		"UNSUBSCRIBE of an unknown id":             func(c *client, _ string) { c.unsubscribe("unknown") },
		"COMMIT of an unknown transaction":         func(c *client, _ string) { c.transaction("COMMIT") },
		"SEND in an unknown transaction":           func(c *client, queue string) { c.send(queue, "x", inTransaction) },
		"SENDER":                                   func(c *client, queue string) { c.do(frame{Command: "SENDER", Headers: h{"destination": queue}}) },
		"an empty reply-to":                        func(c *client, queue string) { c.send(queue, "x", h{"reply-to": ""}) },
		"a URL in reply-to":                        func(c *client, queue string) { c.send(queue, "x", h{"reply-to": "http://localhost/a?b=c,d"}) },
	} {
		c := r.connect(stompPy)
		r.allowed(key, func() { step(c, c.queue(fmt.Sprint(len(r.open)))) })
	}
}

// escapes has Net::Stomp, which neither writes nor reads them, send in each version.
func escapes(r *run) {
	for _, version := range []string{"1.0", "1.1", "1.2"} {
		for i, value := range []string{`a\cb`, `C:\temp`, "12:30"} {
			r.try(value+" written in "+version, func() any {
				c := r.connect(stompPy)
				queue := c.queue(fmt.Sprint(version, i))
				r.connect(perl, h{"accept-version": version}).send(queue, "x", h{"value": value})
				c.subscribe(queue)
				return c.next().get("value")
			})
		}
		c := r.connect(perl, h{"accept-version": version})
		r.connect(stompPy).send(c.queue(version), "x", h{"value": "a:b\\c\nd"})
		c.subscribe(c.queue(version))
		r.saw("read in "+version, c.next().get("value"))
	}
}

// clock matches a time of this century in milliseconds, which no two runs would agree on.
var clock = regexp.MustCompile(`:[1-3]\d{12}]`)

func edgeValues(r *run) {
	for name, values := range map[string][]any{
		"priority":     {-1, 10, 300, math.MaxInt32, "+5", "high"},
		"expires":      {0, -1, math.MaxInt64, 253402300800000, ""},
		"timestamp":    {0, -1, 1, math.MaxInt64},
		"persistent":   {"TRUE", "1", "false"},
		"JMSXGroupSeq": {math.MaxInt32},
	} {
		for _, value := range values {
			r.try(fmt.Sprint(name, ":", value), func() any {
				c := r.connect(stompPy)
				queue := c.queue(fmt.Sprint(len(r.open)))
				c.subscribe(queue)
				c.send(queue, "x", h{name: value})
				c.send(queue, last, h{"priority": 0})
				return clock.ReplaceAllString(fmt.Sprint(each(c.untilLast(), name)), ":now]")
			})
		}
	}
	for _, size := range []any{math.MaxInt32, 65536} {
		r.try(fmt.Sprint("activemq.prefetchSize:", size), func() any {
			c := r.connect(stompPy)
			c.subscribe(c.queue(fmt.Sprint(size)), manual, h{"activemq.prefetchSize": size})
			c.send(c.queue(fmt.Sprint(size)), "x")
			return c.next()
		})
	}
}

func jmsHeaderNames(r *run) {
	c := r.connect(stompPy)
	headers := h{
		"JMSCorrelationID": "7", "JMSType": "order", "JMSPriority": 8, "JMSDeliveryMode": "PERSISTENT", "JMSTimestamp": 5,
		"JMSReplyTo": "queue://back", "JMSExpiration": 4102444800000, "JMSRedelivered": true, "JMSXDeliveryCount": 3,
	}
	for name, value := range headers {
		r.try(name, func() any {
			c := r.connect(stompPy)
			c.send(c.queue(name), "x", h{name: value, "timestamp": 1})
			c.subscribe(c.queue(name))
			return each([]frame{c.next()}, name, "correlation-id", "type", "priority", "persistent", "timestamp", "reply-to", "expires", "redelivered")
		})
	}
	c.send(c.queue(""), "x", h{"JMSExpiration": time.Now().UnixMilli() + 200}, persistent)
	time.Sleep(quiet)
	r.saw("after its JMSExpiration", c.drain(c.queue("")))
}

// holds records how many of five messages a consumer holds, and how many more an ACK brings.
func (r *run) holds(key string, c *client, suffix string, options h) {
	queue := c.queue(fmt.Sprint(len(r.open)))
	c.sendEach(queue, "1 2 3 4 5")
	c.subscribe(queue+suffix, manual, options)
	held := c.take(2)
	c.ack(held[0])
	r.saw(key, fmt.Sprint(held, " then ", c.take(max(0, 3-len(held)))))
}

func prefetch(r *run) {
	r.holds("header", r.connect(stompPy), "", h{"activemq.prefetchSize": 2})
	r.holds("destination option", r.connect(stompPy), "?consumer.prefetchSize=2", nil)
}

func browsing(r *run) {
	c := r.connect(stompPy)
	c.sendEach(c.queue(""), "1 2", persistent)
	c.subscribe(c.queue(""), h{"browser": true})
	r.saw("listed", each(c.take(3), "browser"))
	r.saw("left", r.connect(stompPy).drain(c.queue("")))
}

func noLocal(r *run) {
	c, other := r.connect(stompPy), r.connect(stompPy)
	for kind, destination := range map[string]string{"topic": c.topic(""), "queue": c.queue("")} {
		c.subscribe(destination, h{"activemq.noLocal": true})
		c.send(destination, "own")
		other.send(destination, last)
		r.saw(kind, c.untilLast())
	}
}

// staleAck acknowledges a message of an earlier connection, as a library that reconnects by itself does.
func staleAck(r *run) {
	for _, version := range []string{"1.0", "1.1", "1.2"} {
		c := r.connect(stompPy, h{"accept-version": version})
		queue := c.queue(version)
		c.send(queue, "job", persistent)
		c.subscribe(queue, manual)
		old := c.next()
		c.disconnect()
		c = r.connect(stompPy, h{"accept-version": version})
		c.subscribe(queue+"other", manual)
		c.call(frame{Command: "ACK", Headers: h{"id": old.get("ack"), "message-id": old.get("message-id"), "subscription": "s0"}})
		r.saw("the next send in "+version, c.sendsOn(queue+"next"))
		c = r.connect(stompPy)
		c.subscribe(queue)
		r.saw("left in "+version, c.next())
	}
}

// sendsOn sends without a receipt, heedless of any ERROR, and tells whether the message arrives.
func (c *client) sendsOn(queue string) []frame {
	reader := c.run.connect(stompPy)
	reader.subscribe(queue)
	if refused(func() { c.call(frame{Command: "SEND", Destination: queue, Kind: "text", Body: []byte("arrived")}) }) != "" {
		return nil
	}
	return []frame{reader.receive(patience)}
}

// request has a requester leave a request in a responder's hands.
func (r *run) request() (requester, responder *client, request frame) {
	requester, responder = r.connect(stompPy), r.connect(stompPy)
	requester.send(requester.queue(""), "question", persistent, h{"reply-to": "/temp-queue/back"})
	responder.subscribe(responder.queue(""), manual)
	return requester, responder, responder.next()
}

func lateReplyWithoutReceipts(r *run) {
	requester, responder, request := r.request()
	requester.disconnect()
	time.Sleep(quiet)
	responder.call(frame{Command: "SEND", Destination: request.get("reply-to"), Kind: "text"})
	r.saw("the next send", responder.sendsOn(responder.queue("next")))
}

func commitWithLateReply(r *run) {
	requester, responder, request := r.request()
	responder.transaction("BEGIN")
	responder.ack(request, inTransaction)
	responder.send(request.get("reply-to"), "answer", inTransaction)
	responder.send(responder.queue("audit"), "answered", inTransaction, persistent)
	requester.disconnect()
	time.Sleep(quiet)
	responder.transaction("COMMIT")
	responder.disconnect()
	r.saw("requests left", r.connect(stompPy).drain(responder.queue("")))
	r.saw("its other sends", r.connect(stompPy).drain(responder.queue("audit")))
}

func goingOnAfterError(r *run) {
	for _, version := range []string{"1.0", "1.2"} {
		c := r.connect(stompPy, h{"accept-version": version})
		r.allowed("a bad selector in "+version, func() { c.subscribe(c.queue(""), h{"selector": "a ="}) })
		r.allowed("the next send in "+version, func() { c.send(c.queue(""), "x") })
	}
}

func redeliveredFlag(r *run) {
	for key, leave := range map[string]func(*client){
		"UNSUBSCRIBE":     func(c *client) { c.unsubscribe("s0") },
		"DISCONNECT":      (*client).disconnect,
		"lost connection": func(c *client) { c.driver.Close() },
	} {
		c, next := r.connect(stompPy), r.connect(stompPy)
		queue := c.queue(fmt.Sprint(len(r.open)))
		c.sendEach(queue, "1 2", persistent)
		c.subscribe(queue, manual)
		c.next()
		c.next()
		leave(c)
		next.subscribe(queue)
		r.saw("after "+key, each([]frame{next.next(), next.next()}, "redelivered"))
	}
}

func expiryToDeadLetters(r *run) {
	c, dead := r.connect(stompPy), r.deadLetters(stompPy)
	expires := h{"expires": time.Now().Add(2 * time.Second).UnixMilli()}
	c.send(c.queue(""), "transient", expires, r.marked())
	c.send(c.queue(""), "persistent", expires, r.marked(), persistent)
	time.Sleep(2100 * time.Millisecond)
	r.saw("left", c.drain(c.queue("")))
	letter := dead.next()
	r.saw("dead letter", letter)
	r.sawHeaders("", letter, "expires", "original-destination", "destination")
	r.saw("has its expiry", letter.get("originalExpiration") == fmt.Sprint(expires["expires"]))
	r.saw("the cause names expiry", strings.Contains(strings.ToLower(letter.get("dlqDeliveryFailureCause")), "expired"))
}

func temporaryQueues(r *run) {
	requester, responder, request := r.request()
	r.saw("reply-to", strings.SplitAfter(request.get("reply-to"), "ID:")[0])
	responder.send(request.get("reply-to"), "before it subscribed")
	requester.subscribe("/temp-queue/back")
	r.saw("reply", each([]frame{requester.next()}, "destination"))
	r.allowed("a subscription of another connection", func() { responder.subscribe(request.get("reply-to")) })
	requester.subscribe("/temp-topic/news")
	requester.send("/temp-topic/news", "x")
	r.saw("topic", each([]frame{requester.next()}, "destination"))
}

func selectorSyntax(r *run) {
	for _, selector := range []string{
		"REGEX('^a', s)", "s = 'a' /* why */", "s + 'b' = 'ab'", "JMSRedelivered = FALSE", "JMSXDeliveryCount = 1", "XPATH '/order'",
		"convert_string_expressions:n > 1", "hyphenated_props:my-name = 'a'", `"my-name" = 'a'`, "s like 'A%' or n in ('2')", "n = 0x2", "n = 2L",
		"JMSDestination = 'none'", "s = 'a' AND", "s != 'b'", "s > 'A'",
	} {
		r.try(selector, func() any {
			c := r.connect(stompPy)
			topic := c.topic(fmt.Sprint(len(r.open)))
			c.subscribe(topic, h{"selector": selector})
			c.subscribe(topic)
			c.send(topic, "<order/>", h{"s": "a", "n": 2, "my-name": "a"})
			c.send(topic, last)
			return len(c.untilLast()) == 2
		})
	}
}

// deepSelector wants a message that is behind many others.
func deepSelector(r *run) {
	c := r.connect(stompPy)
	for range 500 {
		c.call(frame{Command: "SEND", Destination: c.queue(""), Kind: "text"})
	}
	c.send(c.queue(""), "wanted", h{"wanted": "yes"})
	c.subscribe(c.queue(""), h{"selector": "wanted = 'yes'"})
	r.saw("found", c.receive(10*quiet))
}

func transformations(r *run) {
	const xml = "<map><entry><string>name</string><string>a</string></entry></map>"
	for key, c := range map[string][3]string{
		"a map as JSON":              {"jms-map-xml", xml, "jms-map-json"},
		"a map, not transformed":     {"jms-map-xml", xml, ""},
		"a map, as something else":   {"jms-map-xml", xml, "unknown"},
		"a text, asked for as a map": {"", "text", "jms-map-json"},
		"a malformed map":            {"jms-map-xml", "<map>", ""},
		"an object":                  {"jms-object-xml", "<string>a</string>", "jms-object-json"},
	} {
		r.try(key, func() any {
			client := r.connect(stompPy)
			queue := client.queue(fmt.Sprint(len(r.open)))
			transformation := func(name string) h {
				if name == "" {
					return nil
				}
				return h{"transformation": name}
			}
			client.send(queue, c[1], transformation(c[0]))
			client.subscribe(queue, transformation(c[2]))
			return strings.Join(strings.Fields(string(client.next().Body)), "")
		})
	}
}

func endOfGroup(r *run) {
	c := r.connect(stompPy)
	c.subscribe(c.queue(""), manual)
	c.send(c.queue(""), "1", h{"JMSXGroupID": "g", "JMSXGroupSeq": 1})
	r.sawHeaders("first", c.next(), "JMSXGroupFirstForConsumer")
	c.subscribe(c.queue(""), manual, h{"activemq.priority": 5})
	c.send(c.queue(""), "2", h{"JMSXGroupID": "g", "JMSXGroupSeq": -1})
	c.send(c.queue(""), "3", h{"JMSXGroupID": "g"})
	r.saw("takers", sorted(each([]frame{c.next(), c.next()}, "subscription")))
}

func scheduledJobs(r *run) {
	const management = "/topic/ActiveMQ.Scheduler.Management"
	c := r.connect(stompPy)
	c.send(c.queue(""), "job", persistent, r.marked(), h{"AMQ_SCHEDULED_DELAY": 600_000})
	c.subscribe(c.queue("jobs"), h{"selector": "run = '" + r.name + "'"})
	browse := h{"AMQ_SCHEDULER_ACTION": "BROWSE", "reply-to": c.queue("jobs")}
	c.send(management, "", browse)
	job := c.next()
	r.saw("listed", job)
	r.sawHeaders("", job, "destination", "original-destination", "type", "AMQ_SCHEDULED_DELAY")
	c.send(management, "", h{"AMQ_SCHEDULER_ACTION": "REMOVE", "scheduledJobId": job.get("scheduledJobId")})
	c.send(management, "", browse)
	r.saw("listed after REMOVE", c.take(0))
}

func advisories(r *run) {
	listener, c := r.connect(stompPy), r.connect(stompPy)
	listener.subscribe("/topic/ActiveMQ.Advisory.Consumer.Queue." + r.name)
	id := c.subscribe(c.queue(""))
	r.sawHeaders("start", listener.next(), "consumerCount", "type", "destination")
	c.unsubscribe(id)
	end := listener.next()
	r.sawHeaders("end", end, "consumerCount")
	r.saw("end is a RemoveInfo", strings.Contains(string(end.Body), "RemoveInfo"))
	r.allowed("a send to an advisory topic", func() { c.send("/topic/ActiveMQ.Advisory."+r.name, "x") })
}
