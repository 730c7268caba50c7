package jms_test

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/sluicemq/sluice/integration/harness"
	"github.com/sluicemq/sluice/integration/jvm"
	"github.com/sluicemq/sluice/internal/client"
)

// site is the address of each of a broker's listeners, by the scheme of its URL.
type site map[string]string

func (s site) url(scheme string) string { return scheme + "://" + s[scheme] }

// instance is one run of an application, which stays with one broker.
type instance interface {
	// handled lists the messages that the broker has confirmed, or that the application has received.
	handled() []string
	// stop ends it in good order.
	stop()
}

// service is an application that is moved as a rolling deployment would move it.
type service struct {
	start     func(at site, generation int) instance
	instances []instance
}

// launch starts a new instance beside the old one.
func (s *service) launch(at site) { s.instances = append(s.instances, s.start(at, len(s.instances))) }

// retire stops the instance before the newest.
func (s *service) retire() { s.instances[len(s.instances)-2].stop() }

func (s *service) move(to site) {
	s.launch(to)
	s.retire()
}

func (s *service) stop() { s.instances[len(s.instances)-1].stop() }

func (s *service) handled() (texts []string) {
	for _, i := range s.instances {
		texts = append(texts, i.handled()...)
	}
	return texts
}

type javaInstance struct{ program }

func (j javaInstance) handled() []string { return j.printed("handled") }

func (j javaInstance) stop() {
	j.askToStop()
	if status := j.Wait(); status != 0 {
		j.t.Fatalf("a Java service ended with status %d", status)
	}
}

func startJava(t *testing.T, at site, arguments ...string) instance {
	p := jvm.Build(t, "client").Start(t, append([]string{"Service", at.url("tcp")}, arguments...)...)
	p.AwaitLog("ready")
	return javaInstance{program{p, t}}
}

func javaProducer(t *testing.T, destinations ...string) *service {
	return &service{start: func(at site, generation int) instance {
		return startJava(t, at, append([]string{fmt.Sprint("producer", generation), "send"}, destinations...)...)
	}}
}

func javaConsumer(t *testing.T, clientID string, destinations ...string) *service {
	return &service{start: func(at site, _ int) instance {
		return startJava(t, at, append([]string{clientID, "receive"}, destinations...)...)
	}}
}

// goInstance repeats a step on one connection. Any error fails the test, since no client may notice a move.
type goInstance struct {
	mu      sync.Mutex
	texts   []string
	cancel  context.CancelFunc
	running sync.WaitGroup
}

func dial(t *testing.T, url string) *client.Conn {
	t.Helper()
	servers, err := client.ParseServers(url, client.Login{})
	must(t, err)
	conn, err := client.Dial(t.Context(), servers[0], client.Options{Grace: harness.Patience})
	must(t, err)
	return conn
}

func startGo(t *testing.T, name string, conn *client.Conn, step func(stopped context.Context) ([]string, error)) instance {
	ctx, cancel := context.WithCancel(t.Context())
	g := &goInstance{cancel: cancel}
	g.running.Go(func() {
		var err error
		for err == nil && ctx.Err() == nil {
			var texts []string
			texts, err = step(ctx)
			g.mu.Lock()
			g.texts = append(g.texts, texts...)
			g.mu.Unlock()
		}
		if err == nil {
			err = conn.Close()
		}
		if err != nil {
			t.Errorf("the %s at %s failed: %v", name, conn.Server(), err)
		}
	})
	t.Cleanup(g.stop)
	return g
}

func (g *goInstance) handled() []string {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.Clone(g.texts)
}

func (g *goInstance) stop() {
	g.cancel()
	g.running.Wait()
}

func goProducer(t *testing.T, scheme, queue string) *service {
	return &service{start: func(at site, generation int) instance {
		conn, count := dial(t, at.url(scheme)), 0
		return startGo(t, "producer for "+queue, conn, func(context.Context) ([]string, error) {
			time.Sleep(10 * time.Millisecond)
			count++
			text := fmt.Sprint(queue, "-", generation, "-", count)
			confirm, err := conn.Send(&client.Message{To: queue, Body: []byte(text), Persistent: true})
			if err == nil {
				err = confirm(context.Background())
			}
			return []string{text}, err
		})
	}}
}

// goConsumer marks a message that comes before the time in its header "due".
func goConsumer(t *testing.T, scheme, queue string) *service {
	return &service{start: func(at site, _ int) instance {
		conn := dial(t, at.url(scheme))
		must(t, conn.Subscribe(client.Subscription{ID: "s", From: queue, Prefetch: 100}))
		return startGo(t, "consumer of "+queue, conn, func(stopped context.Context) (texts []string, err error) {
			messages, err := conn.Receive(stopped, 100)
			if len(messages) == 0 {
				return nil, err
			}
			for _, m := range messages {
				text := string(m.Body)
				if due, err := time.Parse(time.RFC3339Nano, m.Get("due")); err == nil && time.Now().Before(due) {
					text += " (early)"
				}
				texts = append(texts, text)
			}
			return texts, conn.Ack(messages...)
		})
	}}
}

// await returns once a consumer has all the messages, and requires that it got none twice.
func await(t *testing.T, sent []string, handled func() []string) {
	t.Helper()
	harness.Eventually(t, func() error {
		received := handled()
		if repeated := without(received, slices.Compact(slices.Sorted(slices.Values(received)))); repeated != nil {
			t.Fatalf("%d messages were repeated: %.300s", len(repeated), fmt.Sprint(repeated))
		}
		if lost := without(sent, received); lost != nil {
			return fmt.Errorf("%d of %d messages are missing: %.300s\nunexpected: %.300q", len(lost), len(sent), fmt.Sprint(lost), fmt.Sprint(without(received, sent)))
		}
		return nil
	})
}

func succeed(t *testing.T, p *harness.Process) string {
	t.Helper()
	if status := p.Wait(); status != 0 {
		t.Fatalf("%s ended with status %d", p, status)
	}
	return p.Stdout()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
