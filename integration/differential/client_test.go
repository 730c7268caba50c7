package differential

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	// patience is the wait for what should come. It runs out only where there is a difference.
	patience = 30 * time.Second
	// quiet is the wait for what should not come. On a busy machine it can miss a difference, but not invent one.
	quiet = time.Second
	// last is the body of a message that is sent after the others, so that no one has to wait for silence.
	last = "last"
)

// h is headers. Over AMQP and OpenWire they stand for the message's fields as they do in STOMP, and the rest are application properties.
type h = map[string]any

func merge(headers ...h) h {
	all := h{}
	for _, some := range headers {
		maps.Copy(all, some)
	}
	return all
}

// frame is a request to a driver, or its answer. See the package's comment.
type frame struct {
	Command     string  `json:"command"`
	Destination string  `json:"destination"`
	WebSocket   string  `json:"websocket"`
	Headers     h       `json:"headers"`
	Kind        string  `json:"kind"`
	Body        []byte  `json:"body"`
	Index       *int    `json:"index,omitempty"`
	Seconds     float64 `json:"seconds"`
}

func (f frame) get(name string) string {
	if f.Headers[name] == nil {
		return ""
	}
	return fmt.Sprint(f.Headers[name])
}

// String is the body, or a digest of a long one.
func (f frame) String() string {
	if f.Command == "" {
		return "nothing"
	}
	if len(f.Body) > 300 {
		return fmt.Sprintf("%d bytes, %.4x", len(f.Body), sha256.Sum256(f.Body))
	}
	return strings.Trim(strconv.Quote(string(f.Body)), `"`)
}

// redelivered reads each protocol's sign of an earlier delivery.
func (f frame) redelivered() bool {
	return f.get("redelivered") == "true" || f.get("delivery-count") != "" && f.get("delivery-count") != "0"
}

// refusal is what a client panics with when the broker or the library reports an error.
type refusal string

// client is one connection of a library. Each method returns once the broker has confirmed it, if the library can tell.
type client struct {
	*library
	run       *run
	driver    driver
	connected frame
	inbox     []frame // messages that came before a receipt
	received  int
	requests  int
	sources   map[string]string // by subscription id
}

func (c *client) call(request frame) frame {
	request.Headers = merge(request.Headers)
	if c.protocol == stomp {
		for name := range request.Headers {
			request.Headers[name] = request.get(name)
		}
	}
	answer, err := c.driver.call(request)
	if err != nil {
		panic(fmt.Errorf("the driver of %s, at %s: %w", c.name, request.Command, err))
	}
	switch answer.Command {
	case "ERROR":
		panic(refusal(fmt.Sprintf("%s, at %s: %s %.200s", c.name, request.Command, answer.get("message"), answer.Body)))
	case "MESSAGE":
		answer.Index = new(c.received)
		c.received++
	}
	return answer
}

// do makes a request, and over STOMP waits for its receipt.
func (c *client) do(request frame) frame {
	// RabbitMQ keeps back the receipts of a transaction's sends and acknowledgements until it commits.
	pending := c.run.rabbitMQ && request.get("transaction") != "" && (request.Command == "SEND" || request.Command == "ACK")
	if c.protocol != stomp || pending {
		return c.call(request)
	}
	c.requests++
	receipt := fmt.Sprint("r", c.requests)
	request.Headers = merge(request.Headers, h{"receipt": receipt})
	if answer := c.call(request); answer.Command == "RECEIPT" || c.library == php {
		return answer
	}
	for {
		switch answer := c.call(frame{Command: "RECEIVE", Seconds: patience.Seconds()}); {
		case answer.Command == "":
			panic(fmt.Errorf("%s got no receipt for %s", c.name, request.Command))
		case answer.Command == "MESSAGE":
			c.inbox = append(c.inbox, answer)
		case answer.get("receipt-id") == receipt:
			return answer
		}
	}
}

// queue is this run's queue of that name, as the client's protocol writes it for the peer.
func (c *client) queue(name string) string {
	name = c.run.name + name
	switch {
	case c.protocol == stomp:
		return "/queue/" + name
	case c.run.rabbitMQ: // where AMQP does not declare queues
		c.run.declare("/queue/" + name)
		return "/queues/" + name
	}
	return "queue://" + name
}

func (c *client) topic(name string) string {
	if c.protocol != stomp {
		return "topic://" + c.run.name + name
	}
	return "/topic/" + c.run.name + name
}

// send sends a text, and returns the id that the library gave it, if any.
func (c *client) send(destination, text string, headers ...h) string {
	return c.sendAs("text", destination, text, headers...)
}

func (c *client) sendAs(kind, destination, body string, headers ...h) string {
	return c.do(frame{Command: "SEND", Destination: destination, Kind: kind, Body: []byte(body), Headers: merge(headers...)}).get("message-id")
}

// sendEach sends each word as a message.
func (c *client) sendEach(destination, words string, headers ...h) {
	for word := range strings.FieldsSeq(words) {
		c.send(destination, word, headers...)
	}
}

var (
	persistent = h{"persistent": true}
	manual     = h{"ack": "client-individual"}
)

// subscribe returns the subscription's id.
func (c *client) subscribe(source string, headers ...h) string {
	request := frame{Command: "SUBSCRIBE", Destination: source}
	request.Headers = merge(h{"id": fmt.Sprint("s", len(c.sources)), "ack": "auto"}, merge(headers...))
	if answer := c.do(request); source == "" {
		source = answer.Destination
	}
	c.sources[request.get("id")] = source
	return request.get("id")
}

// temporary subscribes to a new temporary queue, and returns its address.
func (c *client) temporary() string {
	if c.protocol != stomp {
		return c.sources[c.subscribe("")]
	}
	if !c.run.rabbitMQ { // where a reply-to is enough
		c.subscribe("/temp-queue/replies")
	}
	return "/temp-queue/replies"
}

func (c *client) unsubscribe(id string, headers ...h) {
	c.do(frame{Command: "UNSUBSCRIBE", Destination: c.sources[id], Headers: merge(h{"id": id}, merge(headers...))})
}

func (c *client) receive(wait time.Duration) frame {
	if len(c.inbox) > 0 {
		message := c.inbox[0]
		c.inbox = c.inbox[1:]
		return message
	}
	return c.call(frame{Command: "RECEIVE", Seconds: wait.Seconds()})
}

// next is a message that should come.
func (c *client) next() frame {
	message := c.receive(patience)
	if message.Command == "" {
		panic(fmt.Errorf("%s got no message", c.name))
	}
	return message
}

// take is the n messages that should come, and any that follow soon.
func (c *client) take(n int) (messages []frame) {
	for {
		wait := quiet
		if len(messages) < n {
			wait = patience
		}
		message := c.receive(wait)
		if message.Command == "" || len(messages) > 1000 {
			return messages
		}
		messages = append(messages, message)
	}
}

// untilLast is the messages before the one whose body is last.
func (c *client) untilLast() (messages []frame) {
	for message := c.next(); message.String() != last; message = c.next() {
		messages = append(messages, message)
	}
	return messages
}

// drain is the persistent messages that a queue holds. ActiveMQ keeps no order between them and others.
func (c *client) drain(queue string) []frame {
	c.send(queue, last, persistent, h{"priority": 1})
	c.subscribe(queue)
	return c.untilLast()
}

func (c *client) ack(message frame, headers ...h) {
	c.do(frame{Command: "ACK", Index: message.Index, Headers: merge(headers...)})
}

// nack rejects over AMQP, unless Proton is given another outcome.
func (c *client) nack(message frame, headers ...h) {
	c.do(frame{Command: "NACK", Index: message.Index, Headers: merge(headers...)})
}

var inTransaction = h{"transaction": "t"}

// transaction does BEGIN, COMMIT or ABORT.
func (c *client) transaction(command string) { c.do(frame{Command: command, Headers: inTransaction}) }

func (c *client) disconnect() { c.do(frame{Command: "DISCONNECT"}) }

// each describes messages by their bodies and some of their headers.
func each(messages []frame, headers ...string) (described []string) {
	for _, message := range messages {
		words := []string{message.String()}
		for _, name := range headers {
			words = append(words, message.get(name))
		}
		described = append(described, strings.Join(words, ":"))
	}
	return described
}

func sorted(words []string) []string { return slices.Sorted(slices.Values(words)) }
