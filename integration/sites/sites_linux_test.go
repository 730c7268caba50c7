package sites_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluicemq/sluice/engine/admin"
	"github.com/sluicemq/sluice/gateway/stomp/frame"
	"github.com/sluicemq/sluice/integration/harness"
	"github.com/sluicemq/sluice/integration/stomptest"
)

const (
	delay  = 50 * time.Millisecond // each way
	secret = "--cluster-secret=0123456789abcdef0123456789abcdef"
)

var batch = flag.Int64("batch", 10, "how many messages each transaction sends to each of three queues")

// load commits numbered transactions at a steady pace.
type load struct {
	confirmed atomic.Int64
	stop      func()
}

func startLoad(t *testing.T, address string) *load {
	l, client := &load{}, stomptest.Dial(t, address)
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		for pace := time.Tick(10 * time.Millisecond); ctx.Err() == nil; <-pace {
			body := fmt.Sprintf("%-1024d", l.confirmed.Load())
			frames := []*frame.Frame{frame.New(frame.Begin, "transaction", "t")}
			for i := range 3 * *batch {
				frames = append(frames, stomptest.Message(fmt.Sprint("/queue/q", i%3), body, "transaction", "t"))
			}
			err := client.Write(append(frames, frame.New(frame.Commit, "transaction", "t", "receipt", "r"))...)
			if reply, failure := client.Read(); err != nil || failure != nil || reply.Command != frame.Receipt {
				return
			}
			l.confirmed.Add(1)
		}
	})
	l.stop = func() {
		cancel()
		_ = client.Conn.Close()
		running.Wait()
	}
	t.Cleanup(l.stop)
	return l
}

func (l *load) awaitMore(t *testing.T, more int64) {
	t.Helper()
	want := l.confirmed.Load() + more
	harness.Eventually(t, func() error {
		if got := l.confirmed.Load(); got < want {
			return fmt.Errorf("%d of %d transactions are confirmed", got, want)
		}
		return nil
	})
}

func remoteOf(at *harness.Server) (admin.Member, error) {
	status, err := at.Status()
	if found := status.Find("far"); len(found) == 1 && found[0].Role == admin.Remote {
		return found[0], err
	}
	return admin.Member{}, errors.Join(err, fmt.Errorf("the members are %q", harness.Roles(status)))
}

// awaitPace waits until the remote replica has been under a second behind for three seconds on end. It returns how
// many transactions had been confirmed when those began.
func awaitPace(t *testing.T, at *harness.Server, l *load) (confirmed int64) {
	t.Helper()
	var lags []int64
	var since time.Time
	began := time.Now()
	harness.Eventually(t, func() error {
		remote, err := remoteOf(at)
		if err != nil || !remote.Ready || remote.Behind >= 1000 || since.IsZero() {
			lags, since, confirmed = nil, time.Now(), l.confirmed.Load()
		} else {
			lags = append(lags, remote.Behind)
		}
		if time.Since(since) < 3*time.Second {
			return errors.Join(err, fmt.Errorf("the remote replica is %+v", remote))
		}
		return nil
	})
	slices.Sort(lags)
	t.Logf("it has caught up after %.1f s, and at %.0f messages a second it is %d ms behind at the median, and %d ms at most",
		since.Sub(began).Seconds(), float64(3**batch*(l.confirmed.Load()-confirmed))/time.Since(since).Seconds(), lags[len(lags)/2], lags[len(lags)-1])
	return confirmed
}

func TestARemoteReplicaKeepsUpSlowsNothingAndReplacesALostSite(t *testing.T) {
	link := newWAN(t, delay)
	cluster, peers := harness.Found(t, 0, secret), []string{nearHost + ":7001", nearHost + ":7002", nearHost + ":7003"}
	for _, address := range peers {
		cluster.Launch("--cluster", address, "--peers", strings.Join(peers, ","))
	}
	for _, node := range cluster.Nodes {
		node.AwaitReady()
	}
	gateway := cluster.Gateway(secret)
	l := startLoad(t, gateway.STOMP)
	l.awaitMore(t, 20)
	const farAddress = farHost + ":7000"
	data := filepath.Join(t.TempDir(), "remote")
	remote := link.startNode(t, secret, "--name", "far", "--data", data, "--cluster", farAddress, "--remote", "--join", peers[0])

	awaitPace(t, gateway, l)
	status, _ := gateway.Status()
	if far := status.Find("far")[0]; len(status.Shards) != 4 || far.Replicas != 4 || far.Leads != 0 || status.Voters() != 3 || len(status.Moves) > 0 {
		t.Errorf("with a remote replica, the cluster is %+v", status)
	}

	t.Log("while the link is cut, confirms go on and the lag grows")
	link.cut.Store(true)
	harness.Eventually(t, func() error {
		if far, err := remoteOf(gateway); err != nil || far.Up || far.Behind < 3000 {
			return errors.Join(err, fmt.Errorf("the remote replica is %+v", far))
		}
		return nil
	})
	l.awaitMore(t, 20)
	link.cut.Store(false)
	safe := awaitPace(t, gateway, l)

	t.Log("the near site is lost")
	link.cut.Store(true)
	confirmed := l.confirmed.Load()
	for _, node := range cluster.Nodes {
		node.Kill()
	}
	l.stop()
	began, restored := time.Now(), filepath.Join(t.TempDir(), "restored")
	remote.Stop()
	restore := harness.Run(t, "restore", data, "--data", restored)
	if restore.Wait() != 0 {
		t.Fatalf("the restore failed: %s", restore.Stderr())
	}
	link.startNode(t, secret, "--name", "far", "--data", restored, "--cluster", farAddress)
	link.cut.Store(false) // The test's own client is at the near site.
	front := harness.Launch(t, "gateway", secret, "--nodes", farAddress).AwaitReady()
	t.Logf("a gateway is ready %v after the remote replica was stopped\n%s", time.Since(began), restore.Stdout())

	t.Logf("%d of %d confirmed transactions have survived", expectWhole(t, front, safe), confirmed)
}

func TestTransactionsAreWholeAfterARestoreFromNodesThatWereKilledAtDifferentMoments(t *testing.T) {
	cluster := harness.Found(t, 3)
	early, late := cluster.Nodes[0], cluster.Nodes[1]
	l := startLoad(t, cluster.Gateway().STOMP)
	l.awaitMore(t, 20)
	early.Kill()
	l.awaitMore(t, 20)
	late.Kill()
	cluster.Nodes[2].Kill()
	l.stop()
	restore := func(want string) *harness.Server {
		data := filepath.Join(t.TempDir(), "restored")
		if p := harness.Run(t, "restore", early.Data, late.Data, "--data", data); !strings.Contains(p.Stdout(), want) {
			t.Fatalf("the restore does not say %q: %s%s", want, p.Stdout(), p.Stderr())
		}
		return harness.Node(t, "--data", data)
	}
	expectWhole(t, restore("Shard 3 has all that it confirmed"), l.confirmed.Load())

	if err := os.RemoveAll(filepath.Join(late.Data, "engine", "shard-2")); err != nil {
		t.Fatal(err)
	}
	if kept := expectWhole(t, restore("withdrawn"), 0); kept >= l.confirmed.Load() {
		t.Errorf("%d transactions are left, though one shard's copy is from before some of them", kept)
	}
}

// expectWhole checks that the three queues have the same transactions, and at least so many. It returns their number.
func expectWhole(t *testing.T, front *harness.Server, least int64) int64 {
	t.Helper()
	var counts []int64
	for q := range 3 {
		counts = append(counts, countTransactions(t, front, fmt.Sprint("/queue/q", q)))
	}
	if slices.Min(counts) != slices.Max(counts) || counts[0] < least {
		t.Errorf("the queues have %v transactions, want the same in each, and at least %d", counts, least)
	}
	return counts[0]
}

// countTransactions checks that a queue has whole transactions, in order from the first.
func countTransactions(t *testing.T, front *harness.Server, queue string) int64 {
	client := stomptest.Dial(t, front.STOMP)
	defer client.Disconnect()
	client.Send(queue, "end")
	client.Subscribe(queue, "activemq.prefetchSize", "10000")
	for n := int64(0); ; n++ {
		body := strings.TrimSpace(string(client.Receive().Body))
		if body == "end" && n%*batch == 0 {
			return n / *batch
		} else if body != strconv.FormatInt(n / *batch, 10) {
			t.Fatalf("message %d of %s is %q", n, queue, body)
		}
	}
}
