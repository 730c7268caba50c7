package differential

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"io"
	"slices"
	"strings"
)

// run is one run of a scenario against one broker.
type run struct {
	broker   *broker
	drivers  drivers
	rabbitMQ bool   // the peer is RabbitMQ, and so the spelling is
	mixed    bool   // bodies pass between two protocols
	name     string // begins the name of each of its destinations
	seen     map[string]string
	errors   []string // are not compared, since brokers word them differently
	open     []io.Closer
	declared []string
}

// failed is the key under which a run records that it did not reach its end.
const failed = "(failed)"

func (r *run) play(script func(*run)) {
	r.name, r.seen = "d"+strings.ToLower(rand.Text()[:10]), map[string]string{}
	defer func() {
		if problem := recover(); problem != nil {
			r.saw(failed, problem)
		}
		for _, c := range r.open {
			_ = c.Close() // the scenario may have closed it
		}
	}()
	script(r)
}

// saw records what the application saw.
func (r *run) saw(key string, value any) {
	if _, repeated := r.seen[key]; repeated && key != failed {
		panic(fmt.Errorf("the key %q is used twice", key))
	}
	r.seen[key] = strings.NewReplacer(r.name, "NAME", "\n", `\n`, "\r", `\r`).Replace(fmt.Sprint(value))
}

// refused runs a step, and returns the refusal that ended it, if one did.
func refused(step func()) (reason refusal) {
	defer func() {
		problem := recover()
		reason, _ = problem.(refusal)
		if problem != nil && reason == "" {
			panic(problem)
		}
	}()
	step()
	return ""
}

// try records the result of a step that the broker may refuse.
func (r *run) try(key string, step func() any) {
	if reason := refused(func() { r.saw(key, step()) }); reason != "" {
		r.errors = append(r.errors, key+": "+string(reason))
		r.saw(key, "refused")
	}
}

// allowed records whether the broker refuses a step.
func (r *run) allowed(key string, step func()) {
	r.try(key, func() any {
		step()
		return "accepted"
	})
}

// sawHeaders records each of the headers under a key of its own.
func (r *run) sawHeaders(prefix string, message frame, names ...string) {
	for _, name := range names {
		value := message.Headers[name]
		if text, ok := value.(string); ok {
			value = fmt.Sprintf("%q", text)
		}
		r.saw(strings.TrimSpace(prefix+" "+name), value)
	}
}

func (r *run) client(lib *library) *client {
	d, err := r.drivers.open(lib)
	if err != nil {
		panic(err)
	}
	r.open = append(r.open, d)
	return &client{library: lib, run: r, driver: d, sources: map[string]string{}}
}

func (r *run) connect(lib *library, headers ...h) *client {
	c := r.client(lib)
	request := frame{Command: "CONNECT", Destination: r.broker.stomp, WebSocket: r.broker.websocket}
	request.Headers = merge(h{"login": "guest", "passcode": "guest", "host": "/"}, merge(headers...))
	if lib.protocol == amqp10 {
		request.Destination = r.amqpAddress()
	}
	if lib.jvm != "" && request.Headers["url"] == nil {
		request.Headers["url"] = r.url(lib, "jms.alwaysSyncSend=true")
	}
	c.connected = c.call(request)
	return c
}

func (r *run) amqpAddress() string {
	if r.mixed {
		return cmp.Or(r.broker.converting, r.broker.amqp)
	}
	return r.broker.amqp
}

// url is where a JMS client connects. Only ActiveMQ's own client gets the options.
func (r *run) url(lib *library, options string) string {
	if lib.protocol == amqp10 {
		return "amqp://" + r.amqpAddress()
	}
	return strings.TrimSuffix("tcp://"+r.broker.openWire+"?"+options+"&"+lib.options, "&")
}

// declare makes a queue by way of STOMP.
func (r *run) declare(queue string) {
	if !slices.Contains(r.declared, queue) {
		r.declared = append(r.declared, queue)
		c := r.connect(stompPy)
		c.subscribe(queue, manual)
		c.disconnect()
	}
}

// marked tells a run's messages from others in the dead letter queue.
func (r *run) marked() h { return h{"run": r.name} }

// deadLetters subscribes to the marked ones.
func (r *run) deadLetters(lib *library) *client {
	c, queue := r.connect(lib), "/queue/ActiveMQ.DLQ"
	if lib.protocol != stomp {
		queue = "queue://ActiveMQ.DLQ"
	}
	c.subscribe(queue, h{"selector": "run = '" + r.name + "'"})
	return c
}

// inJava runs a method of a class in java/, which prints what it sees as lines of `key: value`. The key `error` is not compared.
func (r *run) inJava(lib *library, method string) {
	r.mixed = lib.protocol == openWire // if such a scenario speaks AMQP at all
	settings := h{
		"name": r.name, "stomp": r.broker.stomp, "amqp": r.amqpAddress(), "openwire": r.broker.openWire,
		"url": r.url(lib, "jms.trustAllPackages=true&jms.redeliveryPolicy.initialRedeliveryDelay=0&jms.redeliveryPolicy.redeliveryDelay=0"),
	}
	answer, err := r.client(lib).driver.call(frame{Command: "RUN", Destination: method, Headers: settings})
	if err != nil {
		panic(err)
	}
	for line := range strings.Lines(string(answer.Body)) {
		key, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), ": ")
		if key == "error" {
			r.errors = append(r.errors, value)
		} else {
			r.saw(key, value)
		}
	}
	if answer.Command == "ERROR" {
		panic(answer.get("message"))
	}
}
