package integration_test

import (
	"context"
	"crypto/tls"
	"encoding/pem"
	"io"
	"net"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/ClickHouse/clickhouse-go/v2"

	"github.com/sluicemq/sluice/collector/chdb/chdbtest"
	"github.com/sluicemq/sluice/integration/harness"
	"github.com/sluicemq/sluice/integration/stomptest"
)

const activeMQJars = "/usr/share/activemq/lib/*:/usr/share/activemq/lib/optional/*:/usr/share/java/xstream.jar:/usr/share/java/jettison.jar"

// activeMQ is the brokers of testdata/activemq.xml, by their STOMP addresses.
type activeMQ struct {
	classic, hub, peer, locked, strict, mute string
	openWire                                 map[string]string // It gives the OpenWire address for each STOMP one.
	kill                                     func()
}

func newActiveMQ(t *testing.T) *activeMQ {
	for _, jar := range filepath.SplitList(activeMQJars) {
		if found, _ := filepath.Glob(jar); found == nil {
			giveUp := t.Skip
			if os.Getenv("CI") != "" {
				giveUp = t.Fatal
			}
			giveUp("needs the packages activemq, libxstream-java and libjettison-java")
		}
	}
	mq := &activeMQ{openWire: map[string]string{}}
	for _, address := range []*string{&mq.classic, &mq.hub, &mq.peer, &mq.locked, &mq.strict, &mq.mute} {
		*address = harness.FreeAddress(t)
		mq.openWire[*address] = harness.FreeAddress(t)
	}
	return mq
}

func (mq *activeMQ) start(t *testing.T) {
	t.Helper()
	dir := t.TempDir()
	mq.kill = chdbtest.Background(t, func(ctx context.Context) {
		args := []string{"-Xmx300m", "-XX:TieredStopAtLevel=1", "-cp", activeMQJars, "-Ddir=" + dir}
		for name, address := range map[string]string{"classic": mq.classic, "hub": mq.hub, "peer": mq.peer, "locked": mq.locked, "strict": mq.strict, "mute": mq.mute} {
			args = append(args, "-D"+name+"="+address, "-D"+name+".openwire="+mq.openWire[address])
		}
		args = append(args, "org.apache.activemq.console.command.ShellCommand", "start", "xbean:file:testdata/activemq.xml?validate=false")
		output, err := exec.CommandContext(ctx, "java", args...).CombinedOutput()
		if ctx.Err() == nil {
			t.Errorf("ActiveMQ ended: %v\n%s", err, output)
		}
	})
	harness.Eventually(t, func() error {
		conn, err := net.Dial("tcp", mq.mute) // the last to start
		if err != nil {
			return err
		}
		return conn.Close()
	})
}

// behindTLS returns an address at which TLS is taken off for another, and a file that vouches for it.
func behindTLS(t *testing.T, address string) (front, authority string) {
	donor := httptest.NewTLSServer(nil) // of a certificate for 127.0.0.1
	donor.Close()
	listener, err := tls.Listen("tcp", "127.0.0.1:0", &tls.Config{Certificates: donor.TLS.Certificates})
	if err != nil {
		t.Fatal(err)
	}
	chdbtest.Background(t, func(ctx context.Context) {
		var copying sync.WaitGroup
		defer copying.Wait()
		context.AfterFunc(ctx, func() { _ = listener.Close() })
		for outer, err := listener.Accept(); err == nil; outer, err = listener.Accept() {
			inner, err := net.Dial("tcp", address)
			if err != nil {
				_ = outer.Close()
				continue
			}
			for _, way := range [][2]net.Conn{{inner, outer}, {outer, inner}} {
				copying.Go(func() {
					_, _ = io.Copy(way[0], way[1])
					_ = way[0].Close()
				})
			}
		}
	})
	return listener.Addr().String(), harness.File(t, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: donor.Certificate().Raw})))
}

func TestActiveMQ(t *testing.T) {
	t.Parallel()
	mq := newActiveMQ(t)
	mq.start(t)
	t.Run("settings", func(t *testing.T) {
		watchOddActiveMQs(t, mq, "stomp://", "stomp+ssl://", func(stomp string) string { return stomp })
	})
	t.Run("rights", func(t *testing.T) { watchWithoutRights(t, mq) })
	t.Run("alerts", func(t *testing.T) { alertOnActiveMQ(t, mq) })
	mq.kill()
	mq.start(t)
	t.Run("kills", func(t *testing.T) { killAroundActiveMQ(t, mq) })
}

func TestActiveMQOverOpenWire(t *testing.T) {
	t.Parallel()
	mq := newActiveMQ(t)
	mq.start(t)
	t.Run("settings", func(t *testing.T) {
		watchOddActiveMQs(t, mq, "tcp://", "ssl://", func(stomp string) string { return mq.openWire[stomp] })
	})
	t.Run("history", func(t *testing.T) { compareHistories(t, mq.classic, mq.openWire[mq.classic]) })
	t.Run("messages", func(t *testing.T) { exchangeOverOpenWire(t, "tcp://"+mq.openWire[mq.classic]) })
}

// watchOddActiveMQs has the collector use two schemes, and the listener that goes with each STOMP address.
func watchOddActiveMQs(t *testing.T, mq *activeMQ, plain, secured string, listener func(stomp string) string) {
	secure, authority := behindTLS(t, listener(mq.locked))
	collect := harness.Launch(t, "collect", append(quickPolls, "--allow-anonymous",
		"--broker", plain+listener(mq.hub)+"?mirror=true", "--broker", plain+listener(mq.peer)+"?mirror=true", "--broker", plain+listener(mq.mute),
		"--broker", secured+"ann:p%40ss@"+secure+"?ca="+authority,
		"--broker", secured+"ann:p%40ss@"+secure, "--broker", plain+"ann:wrong@"+listener(mq.locked))...)
	for _, advice := range []string{"advisorySupport=", "<statisticsBrokerPlugin/>", "useJmx=", "unknown authority", "password is invalid"} {
		collect.AwaitLog(advice)
	}
	awaitRows(t, collect, "SELECT broker FROM brokers WHERE watched ORDER BY broker", "hub", "locked", "peer")
	stomptest.Dial(t, mq.locked, "login", "ann", "passcode", "p@ss").Send("/queue/orders", "x")

	bridged := stomptest.Dial(t, mq.hub)
	bridged.Subscribe("/topic/VirtualTopic.Mirror.orders")
	stomptest.Dial(t, mq.peer).Send("/queue/orders", "from the peer")
	bridged.ReceiveText("from the peer")
	stomptest.Dial(t, mq.hub).Send("/queue/orders", "own")
	awaitRows(t, collect, "SELECT broker, destination, sum(messages), sum(bytes) FROM mirrored_traffic GROUP BY ALL ORDER BY broker",
		"hub queue://orders 1 3", "peer queue://orders 1 13")
	awaitRows(t, collect, "SELECT destination, arrayStringConcat(brokers, ',') FROM namesake_queues", "queue://orders hub,locked,peer")
	awaitRows(t, collect, "SELECT broker, depth FROM queues ORDER BY broker", "hub 1", "peer 1")
}

func watchWithoutRights(t *testing.T, mq *activeMQ) {
	collect := harness.Launch(t, "collect", append(quickPolls, "--allow-anonymous", "--broker", "stomp://ann:p%40ss@"+mq.strict,
		"--broker", "stomp://bob:p%40ss@"+mq.strict+"?name=blind")...)
	collect.AwaitLog("read and admin on the topics")
	collect.AwaitLog("broker refuses statistics")
	overOpenWire := harness.Launch(t, "collect", append(quickPolls, "--allow-anonymous", "--broker", "tcp://ann:p%40ss@"+mq.openWire[mq.strict])...).AwaitReady()
	stomptest.Dial(t, mq.strict, "login", "bob", "passcode", "p@ss").Send("/queue/orders", "x")
	for _, c := range []*harness.Server{collect, overOpenWire} {
		awaitRows(t, c, "SELECT broker, destination FROM events WHERE kind = 'destination_created' AND destination LIKE 'queue:%'", "strict queue://orders")
		expectText(t, c.Stderr(), "ActiveMQ.Statistics.>")
		if strings.Contains(c.Stderr(), "XStream") {
			t.Error("the log blames XStream")
		}
	}
}

func alertOnActiveMQ(t *testing.T, mq *activeMQ) {
	startHealthyClients(t, mq.classic)
	collect := harness.Launch(t, "collect", "--broker", "stomp://"+mq.classic, "--config", harness.File(t, briefThresholds)).AwaitReady()
	startSickClients(t, mq.classic)
	awaitRows(t, collect, "SELECT client_id, reason FROM zombies ORDER BY client_id", "sick-hoarder unacknowledged", "sick-mortal past_lifetime", "sick-twin old_twin")
	awaitRows(t, collect, everFired, "client_absent sick-expected", "dead_letters queue://sick.poison", "depth_rising queue://sick.backlog",
		"inflow queue://sick.backlog", "no_consumer queue://sick.backlog", "oldest_message queue://sick.backlog",
		"zombie sick-hoarder", "zombie sick-mortal", "zombie sick-twin")
	awaitRows(t, collect, "SELECT dead_lettered, redelivered FROM queues WHERE destination = 'queue://sick.poison'", `1 \N`)
	awaitRows(t, collect, everZombies)
	t.Run("console", func(t *testing.T) { walk(t, findChromium(t), "activemq", "COLLECT="+collect.URL("")) })
}

func killAroundActiveMQ(t *testing.T, mq *activeMQ) {
	external := chdbtest.Start(t, clickhouse.HTTP)
	early := stomptest.Dial(t, mq.classic, "client-id", "early", "login", "ann", "passcode", "hunter2")
	early.Send("/queue/12345", "before the collector")
	// The second way into the same broker must double nothing.
	collect := harness.Launch(t, "collect", append(quickPolls, "--clickhouse", external.DSN(),
		"--broker", "stomp://"+mq.classic, "--broker", "stomp://"+mq.classic)...).AwaitReady()

	worker := stomptest.Dial(t, mq.classic, "client-id", "worker")
	worker.Send("/queue/chatty.orders", "private body", "card", "private header")
	worker.Subscribe("/queue/jobs", "selector", "n > 1")
	worker.Subscribe("/temp-queue/replies")
	awaitRows(t, collect, "SELECT kind, client_id FROM events WHERE destination = 'queue://chatty.orders' ORDER BY kind",
		"destination_created worker", "message_delivered worker", "no_consumer ")
	awaitRows(t, collect, "SELECT broker, origin, client_id FROM events WHERE destination = 'queue://12345'", "classic found early")
	awaitRows(t, collect, "SELECT destination, selector FROM subscriptions WHERE client_id = 'worker' AND destination NOT LIKE 'temp-queue%'", "queue://jobs n > 1")
	awaitRows(t, collect, "SELECT destination, depth FROM queues ORDER BY destination", "queue://12345 1", "queue://chatty.orders 1", "queue://jobs 0")
	awaitRows(t, collect, "SELECT count() FROM events WHERE match(raw || headers, 'hunter2|private|\"content\"') OR kind = 'unknown'", "0")
	worker.Disconnect()

	visit(t, mq.classic, "a", 20)
	external.Kill()
	visit(t, mq.classic, "b", 20)
	awaitNotReady(t, collect, "takes no history")
	external.Resume()
	const known = "SELECT * FROM (" + visits + ") WHERE client IN ('a', 'b', 'early', 'late', 'worker')"
	awaitRows(t, collect, known, "a 20 20 40", "b 20 20 40", "early 1 0 1", "worker 1 1 2")

	collect.Kill()
	early.Disconnect()
	stomptest.Dial(t, mq.classic, "client-id", "late")
	collect.Restart()
	awaitRows(t, collect, known, "a 20 20 40", "b 20 20 40", "early 1 1 2", "late 1 0 1", "worker 1 1 2")
	awaitRows(t, collect, "SELECT close_reason, closed = (SELECT min(began) FROM gaps) FROM connections WHERE client_id = 'early'", "ended while unobserved 1")

	mq.kill()
	awaitRows(t, collect, "SELECT watched FROM brokers", "0")
	mq.start(t)
	awaitRows(t, collect, known, "a 20 20 40", "b 20 20 40", "early 1 1 2", "late 1 1 2", "worker 1 1 2")
	awaitRows(t, collect, "SELECT count() FROM destinations WHERE destination LIKE 'queue%' AND removed IS NULL", "0")
	awaitRows(t, collect, doubledEvents, "0")
	awaitRows(t, collect, "SELECT count(), count(ended) FROM gaps", "2 2")
}
