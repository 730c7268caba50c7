package differential

import (
	"fmt"
	"io"
	"maps"
	"math"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

func TestActiveMQ(t *testing.T) {
	drivers := startDrivers(t)
	drivers.startActiveMQ5(t)
	peer := startActiveMQ(t)
	node, gateway, member := startSluice(t)
	// These four stand for the rest: STOMP, AMQP with JMS's annotations, AMQP without them, and OpenWire.
	kinds := []*library{stompPy, jms, proton, activeMQ6}
	everyLibrary := slices.Concat(allLibraries, openWireLibraries)
	compare(t, drivers, peer,
		comparison{[]*broker{node, gateway}, slices.Concat(
			inJava(t, "SpringScenarios", jms, activeMQ6), inJava(t, "QpidScenarios", jms), inJava(t, "RelayScenarios", jms),
			inJava(t, "JmsScenarios", jms, activeMQ6, activeMQ5), inJava(t, "AcrossScenarios", activeMQ6),
			openWireScenarios(t, openWireLibraries), only(everyCommand, openWireScenarios(t, tuned())),
			only(everyCommand, inJava(t, "JmsScenarios", tuned()...)),
			withEach(everyLibrary, bodies, backlogOfSizedMessages, headerValues, workQueue, topics, defaultPriority, timeToLive, scheduled, groups),
			withEach(append([]*library{stompPy, stompJS, stompit, ruby}, amqpLibraries...), rejection), // STOMP 1.0 has no NACK
			withEach(stompLibraries, cumulativeAck, transactions, durableSubscription, receivedHeaders),
			withEach(kinds, priorities, consumerPriority, exclusiveConsumer, replyToRequesterThatLeft, virtualTopic, forgedHeaders, scheduleValues),
			withEach([]*library{stompPy, proton}, abortedAck),
			between(append(allLibraries, activeMQ6), requestAndReply),
			between(kinds, bodiesAcross, messageFields, selectors, replyBySelector, mapMessage, replyToKinds),
			stompScenarios, plain(outcomes, rejectionReason, expiryInPrefetch, outage, groupBehindFailure, releaseLoop, annotatedSchedule, amqpConnections),
		)},
		comparison{[]*broker{node, gateway, member}, plain(failoverThroughProxy)},
	)
}

// everyCommand names the scenarios that between them put each of OpenWire's commands on the wire.
const everyCommand = `/(messageTypes|propertyTypes|rollback|durableSubscription|temporaryDestinations|browser|pullWithoutPrefetch|` +
	`longBodies|poisonAcknowledgement|producerWindow|connections|consumers|producers|deadLetter|twoPhases|outOfOrder)/`

func openWireScenarios(t *testing.T, libraries []*library) (scenarios []scenario) {
	for _, class := range []string{"OpenWireScenarios", "AdvisoryScenarios", "XaScenarios", "FailoverScenarios"} {
		scenarios = append(scenarios, inJava(t, class, libraries...)...)
	}
	return scenarios
}

// rejection sends a persistent message after the other, to know that the dead letters are all there.
func rejection(r *run, lib *library) {
	c, dead := r.connect(lib), r.deadLetters(lib)
	c.send(c.queue(""), "transient", r.marked())
	c.send(c.queue(""), "persistent", r.marked(), persistent, h{"own": "kept"})
	c.subscribe(c.queue(""), manual)
	c.nack(c.next())
	c.nack(c.next())
	letters := []frame{dead.next()}
	if letters[0].String() != "persistent" {
		letters = append(letters, dead.next())
	}
	r.saw("dead letters", letters)
	r.sawHeaders("", letters[len(letters)-1], "own", "persistent")
	r.saw("left", c.take(0))
}

func scheduled(r *run, lib *library) {
	c, start := r.connect(lib), time.Now()
	c.subscribe(c.queue(""))
	c.send(c.queue(""), "tick", persistent, h{"AMQ_SCHEDULED_DELAY": 1000, "AMQ_SCHEDULED_PERIOD": 200, "AMQ_SCHEDULED_REPEAT": 2})
	first := c.next()
	r.saw("early", time.Since(start) < 900*time.Millisecond)
	r.saw("more copies", c.take(2))
	r.saw("has a job's id", first.get("scheduledJobId") != "")
	r.sawHeaders("", first, "AMQ_SCHEDULED_DELAY", "AMQ_SCHEDULED_PERIOD", "AMQ_SCHEDULED_REPEAT")
}

func scheduleValues(r *run, lib *library) {
	for key, headers := range map[string]h{
		"delay as text":  {"AMQ_SCHEDULED_DELAY": "600000"},
		"delay of 0":     {"AMQ_SCHEDULED_DELAY": 0},
		"delay in words": {"AMQ_SCHEDULED_DELAY": "soon"},
		"negative delay": {"AMQ_SCHEDULED_DELAY": -5},
		"delay of years": {"AMQ_SCHEDULED_DELAY": 1 << 40},
		"cron":           {"AMQ_SCHEDULED_CRON": "0 0 29 2 *"},
		"repeat alone":   {"AMQ_SCHEDULED_REPEAT": 2},
	} {
		r.try(key, func() any {
			c := r.connect(lib)
			queue := c.queue(strings.ReplaceAll(key, " ", ""))
			c.subscribe(queue)
			c.send(queue, "x", persistent, headers)
			c.send(queue, last, persistent, h{"AMQ_SCHEDULED_DELAY": 1000})
			return c.untilLast()
		})
	}
}

func annotatedSchedule(r *run) {
	c, start := r.connect(proton), time.Now()
	c.subscribe(c.queue(""))
	c.send(c.queue(""), "tick", persistent, h{"x-opt-delivery-delay": 1000, "x-opt-delivery-period": 200, "x-opt-delivery-repeat": 1})
	c.next()
	r.saw("early", time.Since(start) < 900*time.Millisecond)
	r.saw("more copies", c.take(1))
}

// groups has two consumers on one connection, so that it knows when all the messages have come.
func groups(r *run, lib *library) {
	producer, consumer := r.connect(lib), r.connect(stompPy)
	consumer.subscribe(consumer.queue(""), manual)
	consumer.subscribe(consumer.queue(""), manual)
	owners := map[string]map[string]bool{"a": {}, "b": {}, "": {}}
	for group := range strings.FieldsSeq("a a b a b b") {
		producer.send(producer.queue(""), "x", h{"JMSXGroupID": group})
		message := consumer.next()
		owners[message.get("JMSXGroupID")][message.get("subscription")] = true
	}
	r.saw("consumers of a, of b and of no group", []int{len(owners["a"]), len(owners["b"]), len(owners[""])})
}

func durableSubscription(r *run, lib *library) {
	identity, durable := h{"client-id": r.name}, h{"activemq.subscriptionName": "news", "id": "news"}
	c, producer := r.connect(lib, identity), r.connect(stompPy)
	c.subscribe(c.topic(""), durable)
	c.disconnect()
	producer.sendEach(producer.topic(""), "1 2 "+last, persistent)
	c = r.reconnect(lib, identity)
	c.subscribe(c.topic(""), durable)
	r.saw("kept", c.untilLast())
	c.unsubscribe("news")
	c.unsubscribe("news", durable)
	producer.send(producer.topic(""), "3", persistent)
	c.subscribe(c.topic(""), durable, h{"id": "again"})
	producer.send(producer.topic(""), last, persistent)
	r.saw("kept after it was deleted", c.untilLast())
}

// reconnect waits for a client id to be free, which the end of a connection does not promise at once.
func (r *run) reconnect(lib *library, identity h) (c *client) {
	for deadline := time.Now().Add(patience); c == nil && time.Now().Before(deadline); time.Sleep(100 * time.Millisecond) {
		refused(func() { c = r.connect(lib, identity) })
	}
	return c
}

func receivedHeaders(r *run, lib *library) {
	c := r.connect(lib)
	c.send(c.queue(""), "x", persistent, h{"content-type": "text/plain", "correlation-id": "7", "type": "order", "own": "mine"})
	c.subscribe(c.queue(""), manual)
	message := c.next()
	r.saw("names", slices.Sorted(maps.Keys(message.Headers)))
	r.sawHeaders("", message, "destination", "subscription", "expires", "priority", "persistent", "content-type", "correlation-id", "type", "own")
	r.saw("the id begins with ID", strings.HasPrefix(message.get("message-id"), "ID"))
}

func priorities(r *run, lib *library) {
	c := r.connect(lib)
	for _, priority := range []int{2, 9, 4} {
		c.send(c.queue(""), fmt.Sprint(priority), persistent, h{"priority": priority})
	}
	messages := c.drain(c.queue(""))
	r.saw("order", messages)
	r.saw("priorities", sorted(each(messages, "priority")))
}

// withOption subscribes with one of ActiveMQ's consumer options, which is a header in STOMP and otherwise part of the address.
func (c *client) withOption(queue, option string, value any) {
	if c.protocol != stomp {
		c.subscribe(fmt.Sprint(queue, "?consumer.", option, "=", value), manual)
	} else {
		c.subscribe(queue, manual, h{"activemq." + option: value})
	}
}

// takers is the subscription that each of four messages goes to.
func (r *run) takers(c *client) (subscriptions []string) {
	producer := r.connect(stompPy)
	for range 4 {
		producer.send(producer.queue(""), "x")
		subscriptions = append(subscriptions, c.next().get("subscription"))
	}
	return sorted(subscriptions)
}

func consumerPriority(r *run, lib *library) {
	c := r.connect(lib)
	c.withOption(c.queue(""), "priority", 1)
	c.withOption(c.queue(""), "priority", 5)
	c.send(c.queue("other"), "so that its credit has arrived", persistent)
	r.saw("takers", r.takers(c))
}

func exclusiveConsumer(r *run, lib *library) {
	c := r.connect(lib)
	c.subscribe(c.queue(""), manual)
	c.withOption(c.queue(""), "exclusive", true)
	c.send(c.queue("other"), "so that its credit has arrived", persistent)
	r.saw("takers", r.takers(c))
}

func replyToRequesterThatLeft(r *run, lib *library) {
	requester, responder := r.connect(lib), r.connect(lib)
	requester.send(requester.queue(""), "question", h{"reply-to": requester.temporary()})
	responder.subscribe(responder.queue(""))
	address := responder.next().get("reply-to")
	responder.send(address, "in time")
	r.saw("first reply", requester.next())
	requester.disconnect()
	time.Sleep(quiet)
	r.allowed("late reply", func() { responder.send(address, "late", persistent) })
	responder.sendEach(responder.queue("other"), "1 2", persistent)
	r.saw("later sends", responder.drain(responder.queue("other")))
}

func virtualTopic(r *run, lib *library) {
	c := r.connect(lib)
	topic := strings.Replace(c.topic(""), r.name, "VirtualTopic."+r.name, 1)
	for _, group := range []string{"A", "B"} {
		c.subscribe(strings.Replace(c.queue(""), r.name, "Consumer."+group+".VirtualTopic."+r.name, 1))
	}
	c.send(topic, "news", persistent)
	r.saw("copies", sorted(each(c.take(2), "subscription", "destination")))
}

// forgedHeaders has a producer write what only a broker should.
func forgedHeaders(r *run, lib *library) {
	producer := r.connect(lib)
	for _, consumer := range []*client{r.connect(stompPy), r.connect(jms)} {
		producer.send(producer.queue(consumer.name), "x", h{"JMSXUserID": "admin", "dlqDeliveryFailureCause": "mine", "originalExpiration": "5"})
		consumer.subscribe(consumer.queue(consumer.name))
		r.sawHeaders(consumer.name, consumer.next(), "JMSXUserID", "dlqDeliveryFailureCause", "originalExpiration")
	}
}

func bodiesAcross(r *run, from, to *library) {
	producer, consumer := r.connect(from), r.connect(to)
	passBodies(r, producer, consumer)
	producer.send(producer.queue(""), "x", h{"wide": "🚀"})
	producer.send(producer.queue(""), last)
	r.try("a header outside the BMP", func() any { return each(consumer.untilLast(), "wide") })
}

func messageFields(r *run, from, to *library) {
	producer, consumer := r.connect(from), r.connect(to)
	headers := h{
		"correlation-id": "7", "type": "order", "priority": 7, "persistent": true, "JMSXGroupID": "g", "JMSXGroupSeq": 3,
		"text": "a", "whole": 5, "big": 1 << 40, "fraction": 2.5, "yes": true,
	}
	if from.jvm == "" {
		headers["content-type"] = "text/plain"
	}
	consumer.subscribe(consumer.queue(""))
	producer.send(producer.queue(""), "text", headers)
	message := consumer.next()
	r.sawHeaders("", message, append(slices.Collect(maps.Keys(headers)), "destination", "to")...)
	r.saw("a text body", message.Kind+" "+message.get("content-length"))
	producer.sendAs("bytes", producer.queue(""), "bytes")
	message = consumer.next()
	r.saw("a body of bytes", message.Kind+" "+message.get("content-length"))
	r.sawHeaders("bare", message, "priority", "persistent", "type", "correlation-id", "reply-to", "content-type")
}

func replyToKinds(r *run, from, to *library) {
	producer, consumer := r.connect(from), r.connect(to)
	consumer.subscribe(consumer.queue(""))
	for kind, address := range map[string]string{"queue": producer.queue("back"), "topic": producer.topic("back"), "bare name": "back"} {
		producer.send(producer.queue(""), "x", h{"reply-to": address})
		r.sawHeaders(kind, consumer.next(), "reply-to")
	}
}

// selectors subscribes to one topic with each, and records those that match.
func selectors(r *run, from, to *library) {
	producer, consumer := r.connect(from), r.connect(to)
	all := []string{
		"s = 'a'", "s LIKE 'a%'", "s IN ('a', 'b')", "s <> 'a'", "absent IS NULL", "NOT (absent = 1)",
		"n = 2", "n = '2'", "n > 1", "n + 1 = 3", "n BETWEEN 1 AND 3", "n LIKE '2'", "digits = 2", "digits = '2'", "f > 2", "f = 2.5",
		"b", "b = TRUE", "big = 1099511627776",
		"JMSType = 'order'", "JMSCorrelationID = 'c7'", "JMSPriority = 7", "JMSDeliveryMode = 'PERSISTENT'", "JMSXGroupID = 'g'",
		"JMSTimestamp > 0", "JMSMessageID IS NOT NULL", "JMSExpiration = 0", "type = 'order'", "priority = 7",
	}
	ids := map[string]string{}
	for _, selector := range all {
		// The name keeps it out of ActiveMQ's cache, from which an AMQP client would get a STOMP client's conversions.
		ids[consumer.subscribe(consumer.topic(""), h{"selector": "(" + selector + ") OR run = '" + r.name + "'"})] = selector
	}
	producer.send(producer.topic(""), "x", persistent, h{
		"s": "a", "n": 2, "digits": "2", "f": 2.5, "b": true, "big": 1 << 40, "type": "order", "correlation-id": "c7", "priority": 7, "JMSXGroupID": "g",
	})
	producer.send(producer.topic(""), last, persistent, r.marked())
	matches := map[string]bool{}
	for range all {
		for _, message := range consumer.untilLast() {
			matches[ids[message.get("subscription")]] = true
		}
	}
	for _, selector := range all {
		r.saw(selector, matches[selector])
	}
}

// replyBySelector has requesters share a queue of replies, and select their own by the request's id.
func replyBySelector(r *run, from, to *library) {
	requester, responder := r.connect(from), r.connect(to)
	id := "ID:" + r.name
	headers := h{"message-id": id}
	if from.protocol == stomp {
		headers = h{"correlation-id": id}
	}
	if given := requester.send(requester.queue(""), "question", headers); given != "" {
		id = given
	}
	responder.subscribe(responder.queue(""))
	request := responder.next()
	correlation := request.get("correlation-id")
	if from.protocol != stomp {
		correlation = request.get("message-id")
	}
	responder.send(responder.queue("back"), "answer", h{"correlation-id": correlation})
	responder.send(responder.queue("back"), last, h{"marker": "last"})
	requester.subscribe(requester.queue("back"), h{"selector": "JMSCorrelationID = '" + id + "' OR marker = 'last'"})
	r.saw("replies", requester.untilLast())
}

func mapMessage(r *run, from, to *library) {
	producer, consumer := r.connect(from), r.connect(to)
	if from.protocol != stomp {
		producer.sendAs("map", producer.queue(""), `{"name":"a"}`)
	} else {
		producer.send(producer.queue(""), `{"map":{"entry":{"string":["name","a"]}}}`, h{"transformation": "jms-map-json"})
	}
	consumer.subscribe(consumer.queue(""), h{"transformation": "jms-map-xml"})
	message := consumer.next()
	r.saw("body", message.Kind+" "+strings.Join(strings.Fields(string(message.Body)), ""))
	r.sawHeaders("", message, "transformation")
}

// outcomes gives each of AMQP's outcomes to a message, with another behind it.
func outcomes(r *run) {
	for _, outcome := range []string{"released", "failed"} {
		c := r.connect(proton)
		c.sendEach(c.queue(outcome), "1 2", persistent)
		c.subscribe(c.queue(outcome), manual, h{"credit": 1})
		c.nack(c.next(), h{"outcome": outcome})
		again := c.next()
		c.ack(again)
		r.saw(outcome, each([]frame{again, c.next()}, "delivery-count"))
	}
	c, dead := r.connect(proton), r.deadLetters(proton)
	c.send(c.queue(""), "x", persistent, r.marked())
	c.subscribe(c.queue(""), manual)
	c.nack(c.next(), h{"outcome": "undeliverable"})
	r.saw("undeliverable", dead.next())
}

func rejectionReason(r *run) {
	c, dead := r.connect(proton), r.deadLetters(stompPy)
	c.send(c.queue(""), "x", persistent, r.marked())
	c.subscribe(c.queue(""), manual)
	c.nack(c.next(), h{"condition": "shop:no-stock", "description": "sold out"})
	letter := dead.next()
	cause := letter.get("dlqDeliveryFailureCause")
	r.saw("the dead letter has the reason", strings.Contains(cause, "shop:no-stock") && strings.Contains(cause, "sold out"))
	r.sawHeaders("", letter, "original-destination")
}

// abortedAck acknowledges a message again after a rollback. Over AMQP it stays unsettled, as AMQP.Net Lite leaves it.
func abortedAck(r *run, lib *library) {
	c := r.connect(lib)
	c.send(c.queue(""), "x", persistent)
	c.subscribe(c.queue(""), manual)
	message := c.next()
	for _, end := range []string{"ABORT", "COMMIT"} {
		c.transaction("BEGIN")
		c.ack(message, inTransaction)
		c.transaction(end)
		r.saw("delivered after "+end, c.take(0))
	}
	c.disconnect()
	r.saw("left", r.connect(lib).drain(c.queue("")))
}

// groupBehindFailure fails a group's first message often enough for a broker to make it wait.
func groupBehindFailure(r *run) {
	c := r.connect(proton)
	c.sendEach(c.queue(""), "1 2", persistent, h{"JMSXGroupID": "g"})
	c.subscribe(c.queue(""), manual, h{"credit": 1})
	var seen []frame
	for attempt := range 9 {
		seen = append(seen, c.next())
		if attempt < 7 {
			c.nack(seen[attempt], h{"outcome": "failed"})
		} else {
			c.ack(seen[attempt])
		}
	}
	r.saw("order", each(seen, "delivery-count"))
}

// expiryInPrefetch answers as Qpid JMS does when it finds that a message has expired.
func expiryInPrefetch(r *run) {
	c, dead := r.connect(proton), r.deadLetters(proton)
	c.subscribe(c.topic(""), manual)
	c.subscribe(c.queue(""), manual)
	lifetime := h{"ttl": 2000}
	c.send(c.topic(""), "topic", lifetime, r.marked())
	c.send(c.queue(""), "transient", lifetime, r.marked())
	c.send(c.queue(""), last, lifetime, r.marked(), persistent)
	time.Sleep(2100 * time.Millisecond)
	for _, message := range c.take(0) {
		c.nack(message, h{"outcome": "undeliverable"})
	}
	r.saw("dead letters before the persistent one", dead.untilLast())
}

// outage is a consumer that fails everything for a while, and then recovers.
func outage(r *run) {
	c := r.connect(proton)
	c.sendEach(c.queue(""), "1 2 3 4 5", persistent)
	c.subscribe(c.queue(""), manual, h{"credit": 1})
	for end := time.Now().Add(2 * time.Second); time.Now().Before(end); time.Sleep(5 * time.Millisecond) {
		if message := c.receive(100 * time.Millisecond); message.Command != "" {
			c.nack(message, h{"outcome": "failed"})
		}
	}
	var done []frame
	for range 5 {
		done = append(done, c.next())
		c.ack(done[len(done)-1])
	}
	r.saw("done afterwards", sorted(each(done)))
}

func releaseLoop(r *run) {
	c := r.connect(proton)
	c.send(c.queue(""), "x", persistent)
	c.subscribe(c.queue(""), manual)
	deliveries := 0
	for end := time.Now().Add(15 * time.Second); deliveries < 100 && time.Now().Before(end); {
		if message := c.receive(quiet); message.Command != "" {
			c.nack(message, h{"outcome": "released"})
			deliveries++
		}
	}
	r.saw("comes again", deliveries > 1)
	r.saw("spins", deliveries == 100)
}

func amqpConnections(r *run) {
	r.allowed("no SASL", func() { r.connect(proton, h{"no-sasl": true}).temporary() })
	r.connect(proton, h{"client-id": r.name})
	r.allowed("a second connection with the container-id", func() { r.connect(proton, h{"client-id": r.name}).temporary() })
	c := r.connect(proton)
	c.send("", "relayed", persistent, h{"to": c.queue("")})
	c.send(r.name, "bare", persistent)
	r.saw("anonymous relay and bare name", c.drain(c.queue("")))
	c.send(c.queue("edge"), "x", h{"priority": 255, "ttl": math.MaxUint32, "JMSXGroupID": "g", "JMSXGroupSeq": math.MaxInt32, "least": math.MinInt64})
	c.subscribe(c.queue("edge"))
	r.sawHeaders("edge", c.next(), "priority", "JMSXGroupSeq", "least")
}

// failoverThroughProxy is a client that knows one address, that of a load balancer, and loses its connection.
func failoverThroughProxy(r *run) {
	targets := map[string]string{"amqp://%s": r.broker.amqp, "amqpws://%s/ws": strings.TrimSuffix(strings.TrimPrefix(r.broker.websocket, "ws://"), "/ws")}
	for key, url := range map[string]string{"TCP": "amqp://%s", "WebSocket": "amqpws://%s/ws"} {
		if targets[url] == "" { // the peer has no WebSocket
			url = "amqp://%s"
		}
		address, cut := r.proxy(targets[url])
		c := r.connect(jms, h{"url": fmt.Sprintf("failover:("+url+")?failover.maxReconnectAttempts=5", address)})
		c.send(c.queue(key), "before", persistent)
		cut()
		r.try(key, func() any {
			c.send(c.queue(key), "after", persistent)
			return c.drain(c.queue(key))
		})
		c.disconnect()
		r.saw(key+" came back through the proxy", cut() > 0)
	}
}

// proxy relays connections to a target. cut closes those that it has, and counts them.
func (r *run) proxy(target string) (address string, cut func() int) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		panic(err)
	}
	r.open = append(r.open, listener)
	var conns sync.Map
	go func() {
		for front, err := listener.Accept(); err == nil; front, err = listener.Accept() {
			back, err := net.Dial("tcp", target)
			if err != nil {
				front.Close()
				continue
			}
			conns.Store(front, nil)
			for to, from := range map[net.Conn]net.Conn{front: back, back: front} {
				go func() {
					_, _ = io.Copy(to, from) // ends when either side does
					to.Close()
				}()
			}
		}
	}()
	return listener.Addr().String(), func() (count int) {
		for front := range conns.Range {
			front.(net.Conn).Close()
			conns.Delete(front)
			count++
		}
		return count
	}
}
