package jms_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/gateway/stomp/frame"
	"github.com/sluicemq/sluice/integration/harness"
	"github.com/sluicemq/sluice/integration/jvm"
	"github.com/sluicemq/sluice/integration/stomptest"
)

const (
	backlog = 10_000
	// The file describes the broker that the test starts.
	activeMQXML = `<beans xmlns="http://www.springframework.org/schema/beans">
  <broker xmlns="http://activemq.apache.org/schema/core" brokerName="localhost" schedulerSupport="true">
    <transportConnectors>
      <transportConnector name="openwire" uri="%s"/>
      <transportConnector name="stomp" uri="%s"/>
      <transportConnector name="amqp" uri="%s"/>
    </transportConnectors>
  </broker>
</beans>`
)

// TestCutover follows docs/cutover.md, from ActiveMQ to Sluice and back again.
func TestCutover(t *testing.T) {
	activeMQ := site{"tcp": harness.FreeAddress(t), "stomp": harness.FreeAddress(t), "amqp": harness.FreeAddress(t)}
	listeners := []any{activeMQ.url("tcp"), activeMQ.url("stomp"), activeMQ.url("amqp")}
	jvm.ActiveMQ(t, jvm.Scheduler, activeMQ.url("tcp"), activeMQ.url("stomp"), activeMQ.url("amqp"))
	team := newTeam(t, activeMQ)

	config := sluice(t, "config", "import", harness.File(t, fmt.Sprintf(activeMQXML, listeners...)))
	gateway := harness.Found(t, 3, "--config", harness.File(t, config)).Gateway()
	cluster := site{"tcp": gateway.OpenWire, "stomp": gateway.STOMP, "amqp": gateway.AMQP}

	team.moveIn(activeMQ, cluster)
	team.goBack(cluster, activeMQ)
	team.finish()
}

// sluice runs a command that must succeed, and returns what it printed.
func sluice(t *testing.T, arguments ...string) string {
	t.Helper()
	return succeed(t, harness.Start(t, arguments...))
}

// team is the applications that are moved.
type team struct {
	t                    *testing.T
	producers, consumers []*service // Each producer has the consumer at the same index.
	// Nobody reads the queue "archive" or audit's durable subscription until they have been moved.
	archive, audit, reminders *service
	archived, reminded        []string
}

func newTeam(t *testing.T, at site) *team {
	m := &team{
		t:         t,
		producers: []*service{javaProducer(t, "orders", "topic://prices"), goProducer(t, "stomp", "events"), goProducer(t, "amqp", "tasks")},
		consumers: []*service{javaConsumer(t, "shop", "orders", "topic://prices"), goConsumer(t, "stomp", "events"), goConsumer(t, "amqp", "tasks")},
		archive:   goConsumer(t, "stomp", "archive"),
		audit:     javaConsumer(t, "audit", "topic://prices"),
		reminders: goConsumer(t, "stomp", "reminders"),
	}
	m.audit.launch(at)
	m.audit.stop()
	for _, s := range slices.Concat(m.consumers, []*service{m.reminders}, m.producers) {
		s.launch(at)
	}
	stomptest.Dial(t, at["stomp"]).Send("/queue/reminders", "next week", "persistent", "true", "AMQ_SCHEDULED_DELAY", "604800000", "distant", "true")
	return m
}

// bridge is the command, up to its options.
type bridge []string

func newBridge(from, to site, choices ...string) bridge {
	return append(bridge{"bridge", "--from", from.url("tcp"), "--to", to.url("tcp")}, choices...)
}

// drain stops a running bridge, and has another take the rest.
func (b bridge) drain(t *testing.T, running *harness.Process) {
	running.Signal(os.Interrupt)
	succeed(t, running)
	t.Log("\n" + sluice(t, append(b, "--drain")...))
}

func (m *team) moveIn(from, to site) {
	t, bridge := m.t, newBridge(from, to)
	m.awaitWork()
	m.fillArchive(from, backlog)
	plan := sluice(t, append(bridge, "--plan")...)
	for _, name := range []string{"archive", "orders", "events", "tasks", "client-id=audit", "client-id=shop", "Scheduler"} {
		if !strings.Contains(plan, name) {
			t.Fatalf("the plan lacks %s:\n%s", name, plan)
		}
	}

	m.archive.launch(to)
	for _, s := range append(m.consumers, m.reminders) {
		s.move(to)
	}
	m.schedule(from)
	running := harness.Start(t, bridge...)
	crash := func() {
		running.Kill()
		t.Logf("killed the bridge when %d of the backlog's %d messages had arrived", len(m.archive.handled()), backlog)
		running = harness.Start(t, bridge...)
	}
	for range 3 {
		goal := min(len(m.archive.handled())+1, backlog)
		await(t, m.archived[:goal], m.archive.handled)
		crash()
	}
	m.awaitWork()
	crash() // Now all the live traffic passes through it.
	m.awaitWork()
	for _, s := range m.producers {
		s.move(to)
	}
	bridge.drain(t, running)

	m.audit.launch(to)
	m.requireAllAt(to)
}

// goBack does not kill the bridge, since only Sluice can tell a repeated send.
func (m *team) goBack(from, to site) {
	t, bridge := m.t, newBridge(from, to, ">", "/topic/ActiveMQ.Scheduler.Management")
	m.fillArchive(from, 100)
	m.schedule(from)
	m.archive.launch(to)
	consumers := slices.Concat(m.consumers, []*service{m.reminders, m.audit})
	for _, s := range consumers {
		s.launch(to)
	}
	running := harness.Start(t, bridge...)
	for _, s := range m.producers {
		s.move(to)
	}
	m.awaitWork()
	await(t, m.prices(), m.audit.handled)
	for _, s := range consumers {
		s.retire()
	}
	bridge.drain(t, running)
	m.requireAllAt(to)
}

// requireAllAt checks the end of a move, when the consumers are connected to nothing but the new broker.
func (m *team) requireAllAt(at site) {
	m.awaitWork()
	await(m.t, m.prices(), m.audit.handled)
	await(m.t, m.reminded, m.reminders.handled)
	await(m.t, m.archived, m.archive.handled)
	m.archive.stop()
	for i, text := range m.archive.handled() {
		if text != m.archived[i] {
			m.t.Fatalf("%s arrived in the place of %s", text, m.archived[i])
		}
	}
	m.requireJob(at, "next week")
}

func (m *team) fillArchive(at site, count int) {
	frames := []*frame.Frame{frame.New(frame.Begin, "transaction", "t")}
	for range count {
		text := fmt.Sprint("archive-", len(m.archived))
		m.archived = append(m.archived, text)
		frames = append(frames, stomptest.Message("/queue/archive", text, "persistent", "true", "transaction", "t"))
	}
	c := stomptest.Dial(m.t, at["stomp"])
	c.Post(frames...)
	c.Request(frame.New(frame.Commit, "transaction", "t"))
}

// schedule adds jobs that fall due before, while and after the bridge moves them.
func (m *team) schedule(at site) {
	c := stomptest.Dial(m.t, at["stomp"])
	for delay := 250 * time.Millisecond; delay <= 10*time.Second; delay += 250 * time.Millisecond {
		text := fmt.Sprint("reminder-", len(m.reminded))
		m.reminded = append(m.reminded, text)
		// ActiveMQ rounds a job's time down to a second.
		due := time.Now().Add(delay - time.Second).Format(time.RFC3339Nano)
		c.Send("/queue/reminders", text, "persistent", "true", "AMQ_SCHEDULED_DELAY", fmt.Sprint(delay.Milliseconds()), "due", due)
	}
}

func (m *team) requireJob(at site, text string) {
	c := stomptest.Dial(m.t, at["stomp"])
	c.Subscribe("/temp-queue/jobs", "selector", "distant IS NOT NULL") // The bridge tests a scheduler with a job of its own.
	c.Send("/topic/ActiveMQ.Scheduler.Management", "", "AMQ_SCHEDULER_ACTION", "BROWSE", "reply-to", "/temp-queue/jobs")
	c.ReceiveText(text)
	c.ExpectNothing(200 * time.Millisecond)
}

func (m *team) prices() []string {
	return slices.DeleteFunc(m.producers[0].handled(), func(text string) bool { return !strings.HasPrefix(text, "prices") })
}

// awaitWork returns once each producer has sent more, and its consumer has all that it sent.
func (m *team) awaitWork() {
	m.t.Helper()
	for i, producer := range m.producers {
		goal := len(producer.handled()) + 20
		harness.Eventually(m.t, func() error {
			if sent := len(producer.handled()); sent < goal {
				return fmt.Errorf("producer %d is stuck after %d messages", i, sent)
			}
			return nil
		})
		await(m.t, producer.handled(), m.consumers[i].handled)
	}
}

func (m *team) finish() {
	for i, producer := range m.producers {
		producer.stop()
		sent := producer.handled()
		await(m.t, sent, m.consumers[i].handled)
		m.consumers[i].stop()
		if extra := without(m.consumers[i].handled(), sent); extra != nil {
			m.t.Errorf("nobody sent %.300q", fmt.Sprint(extra))
		}
		m.t.Logf("producer %d sent %d messages", i, len(sent))
	}
}
