package collector_test

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/sluicemq/sluice/advisory"
	"github.com/sluicemq/sluice/collector"
	"github.com/sluicemq/sluice/collector/chdb/chdbtest"
	"github.com/sluicemq/sluice/collector/history"
	"github.com/sluicemq/sluice/collector/source"
	"github.com/sluicemq/sluice/integration/stomptest"
)

// startActiveMQ runs Debian's ActiveMQ at address until kill is called or the test ends.
func startActiveMQ(t *testing.T, address string, advisories bool) (kill func()) {
	t.Helper()
	const jars = "/usr/share/activemq/lib/*:/usr/share/activemq/lib/optional/*:/usr/share/java/xstream.jar:/usr/share/java/jettison.jar"
	for _, jar := range filepath.SplitList(jars) {
		if found, _ := filepath.Glob(jar); found == nil {
			giveUp := t.Skip
			if os.Getenv("CI") != "" {
				giveUp = t.Fatal
			}
			giveUp("needs the packages activemq, libxstream-java and libjettison-java")
		}
	}
	dir := t.TempDir()
	kill = chdbtest.Background(t, func(ctx context.Context) {
		output, err := exec.CommandContext(ctx, "java", "-Xmx300m", "-XX:TieredStopAtLevel=1", "-cp", jars, "-Daddress="+address, "-Ddir="+dir,
			"-Dadvisories="+strconv.FormatBool(advisories),
			"org.apache.activemq.console.command.ShellCommand", "start", "xbean:file:testdata/activemq.xml?validate=false").CombinedOutput()
		if ctx.Err() == nil {
			t.Errorf("ActiveMQ ended: %v\n%s", err, output)
		}
	})
	chdbtest.Await(t, 2*patience, func() error {
		conn, err := net.Dial("tcp", address)
		if err != nil {
			return err
		}
		return conn.Close()
	})
	return kill
}

func TestHistoryOfALiveActiveMQ(t *testing.T) {
	address := unusedAddress(t)
	kill := startActiveMQ(t, address, true)
	early := stomptest.Dial(t, address, "client-id", "early", "login", "ann", "passcode", "hunter2")
	early.Send("/queue/12345", "before the collector")
	// The second way into the same broker must double nothing.
	config := collector.Config{Brokers: []string{"stomp://" + address, "stomp://" + address}, Dir: t.TempDir()}
	c := run(t, config).awaitReady()

	worker := stomptest.Dial(t, address, "client-id", "worker")
	worker.Send("/queue/chatty.orders", "private body", "card", "private header")
	worker.Subscribe("/queue/jobs", "selector", "n > 1")
	worker.Subscribe("/temp-queue/replies")
	worker.Subscribe("/topic/a,/topic/b")
	c.expect("SELECT kind, destination, client_id FROM events WHERE destination LIKE '%chatty%' ORDER BY kind",
		"destination_created queue://chatty.orders worker", "message_delivered queue://chatty.orders worker", "no_consumer queue://chatty.orders")
	c.expect("SELECT broker, origin, client_id FROM events WHERE destination = 'queue://12345'", "classic replay early")
	c.expect("SELECT selector, client_id FROM consumers WHERE destination = 'queue://jobs' AND closed IS NULL", "n > 1 worker")
	c.expect("SELECT DISTINCT depth, enqueued, dequeued, consumers FROM destination_stats WHERE destination = 'queue://12345'", "1 1 0 0")
	worker.Disconnect()
	const connections = "SELECT client_id, user, closed IS NOT NULL, close_reason FROM connections ORDER BY client_id"
	c.expect(connections, "early ann 0", "worker 1")
	c.expect("SELECT count(), count(closed) FROM consumers", "3 3")
	c.expect("SELECT count() FROM events WHERE raw LIKE '%hunter2%' OR raw LIKE '%private%' OR raw LIKE '%\"content\"%' OR kind = 'unknown'", "0")
	c.expect("SELECT count() FROM events WHERE client_id NOT IN ('early', 'worker') AND kind != 'no_consumer'", "0")
	c.expect("SELECT DISTINCT destination FROM destination_stats WHERE destination NOT LIKE 'topic://_' AND destination NOT LIKE 'temp%' ORDER BY 1",
		"queue://12345", "queue://chatty.orders", "queue://jobs")
	c.expect("SELECT count() - uniqExact(time, destination) FROM destination_stats", "0")

	t.Log("the collector is away while one client leaves and another comes")
	c.stop()
	early.Disconnect()
	stomptest.Dial(t, address, "client-id", "late")
	c = run(t, config).awaitReady()
	c.expect(connections, "early ann 1 ended while unobserved", "late 0", "worker 1")
	c.expect("SELECT count() - uniqExact(kind, object_id) FROM events", "0")

	t.Log("the broker dies and comes back empty")
	kill()
	c.awaitComplaint("is not being watched")
	startActiveMQ(t, address, true)
	c.expect(connections, "early ann 1 ended while unobserved", "late 1 ended while unobserved", "worker 1")
	c.expect("SELECT count() FROM destinations WHERE removed IS NULL", "0")
}

func TestActiveMQWithoutAdvisoriesIsToldWhatToEnable(t *testing.T) {
	address := unusedAddress(t)
	startActiveMQ(t, address, false)
	run(t, collector.Config{Brokers: []string{"stomp://" + address}, Dir: t.TempDir()}).awaitComplaint(`set advisorySupport="true"`)
}

// cramped is a sink that is full from the first destination that it is offered, until it is emptied.
type cramped struct {
	sync.Mutex
	full, emptied bool
	kinds         []advisory.Kind
}

func (c *cramped) AddEvent(e history.Event) bool {
	c.Lock()
	defer c.Unlock()
	if c.full = !c.emptied && (c.full || e.Kind == advisory.DestinationCreated); !c.full {
		c.kinds = append(c.kinds, e.Kind)
	}
	return !c.full
}

func (c *cramped) HasRoom() bool {
	c.Lock()
	defer c.Unlock()
	return c.emptied || !c.full
}

func (*cramped) AddStats(history.DestinationStats) {}

func TestDroppedEventsAreMadeUpForByAnotherReplay(t *testing.T) {
	address, sink := unusedAddress(t), new(cramped)
	startActiveMQ(t, address, true)
	stomptest.Dial(t, address).Send("/queue/a", "x")
	s := source.New(source.Broker{Address: address}, new(source.Names), sink, slog.New(slog.NewTextHandler(t.Output(), nil)))
	chdbtest.Background(t, s.Run)
	chdbtest.Await(t, patience, s.Ready)
	sink.Lock()
	sink.emptied = true
	sink.Unlock()
	chdbtest.Await(t, patience, func() error {
		sink.Lock()
		defer sink.Unlock()
		const want = "[replay_began connection_opened replay_began connection_opened destination_created replay_ended"
		if got := fmt.Sprint(sink.kinds); !strings.HasPrefix(got, want) {
			return fmt.Errorf("got %s", got)
		}
		return nil
	})
}
