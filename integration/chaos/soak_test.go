//go:build linux

package chaos_test

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/gateway/stomp/frame"
	"github.com/sluicemq/sluice/integration/amqptest"
	"github.com/sluicemq/sluice/integration/harness"
	"github.com/sluicemq/sluice/integration/stomptest"
)

var soakRounds = flag.Int("soak", 6, "how many rounds of 64 MiB to soak for")

const (
	segment     = 64 << 20
	bulkSize    = 32 << 10
	visitors    = 40 // of each kind, in each round
	warmUp      = 3  // rounds
	diskAllowed = 3 * segment
)

// usage is what a process holds.
type usage struct{ goroutines, descriptors, heap int64 }

func (u usage) String() string {
	return fmt.Sprintf("%d goroutines, %d descriptors, %d MiB of heap", u.goroutines, u.descriptors, u.heap>>20)
}

// within allows less than any one kind of visitor would leak in a round.
func (u usage) within(base usage) bool {
	return u.goroutines < base.goroutines+visitors/2 && u.descriptors < base.descriptors+visitors/2 && u.heap < base.heap+segment/2
}

func measure(t *testing.T, s *harness.Server) usage {
	figure := func(profile, pattern string) int64 {
		response, err := http.Get(s.URL("/debug/pprof/" + profile))
		must(t, err)
		defer response.Body.Close()
		text, err := io.ReadAll(response.Body)
		must(t, err)
		n, err := strconv.ParseInt(string(regexp.MustCompile(pattern).FindSubmatch(text)[1]), 10, 64)
		must(t, err)
		return n
	}
	open, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", s.PID()))
	must(t, err)
	return usage{figure("goroutine?debug=1", `total (\d+)`), int64(len(open)), figure("heap?debug=1&gc=1", `# HeapAlloc = (\d+)`)}
}

func diskUse(dir string) (total int64) {
	_ = filepath.Walk(dir, func(_ string, info fs.FileInfo, err error) error {
		if err == nil && info.Name() != "ballast" { // files come and go, and the ballast never grows
			total += info.Size()
		}
		return nil
	})
	return total
}

func TestResourcesLevelOff(t *testing.T) {
	node := harness.Node(t)
	gateway := harness.Gateway(t, node, "--max-topic-bytes", "4MiB")
	servers, base := []*harness.Server{node, gateway}, map[*harness.Server]usage{}
	producer, consumer := stomptest.Dial(t, gateway.STOMP), stomptest.Dial(t, node.STOMP)
	consumer.Subscribe("/queue/bulk", "ack", "client-individual")
	var peak int64
	for round := 1; round <= *soakRounds; round++ {
		producer.Send("/queue/stuck", strconv.Itoa(round), "persistent", "true")
		t.Run(fmt.Sprint("round ", round), func(t *testing.T) { // its end closes what is still open
			stomptest.Dial(t, gateway.STOMP).Subscribe("/topic/news") // and never reads
			for i := range visitors {
				visit(t, servers[i%2])
			}
			flood(t, producer, consumer)
		})
		peak = max(peak, diskUse(node.Data))
		for _, s := range servers {
			if round <= warmUp {
				base[s] = measure(t, s)
				continue
			}
			harness.Eventually(t, func() error {
				if now := measure(t, s); !now.within(base[s]) {
					return fmt.Errorf("%s has grown from %v to %v", s, base[s], now)
				}
				return nil
			})
		}
	}
	t.Logf("node: from %v to %v", base[node], measure(t, node))
	t.Logf("gateway: from %v to %v", base[gateway], measure(t, gateway))
	harness.Eventually(t, func() error {
		if used := diskUse(node.Data); used > diskAllowed {
			return fmt.Errorf("%d MiB of disk hold a few bytes", used>>20)
		}
		return nil
	})
	t.Logf("disk: %d MiB at most, %d MiB at the end", peak>>20, diskUse(node.Data)>>20)
	if peak > 3*diskAllowed {
		t.Error("the disk was not reclaimed under load")
	}
	consumer.Subscribe("/queue/stuck")
	for round := range *soakRounds {
		consumer.ReceiveText(strconv.Itoa(round + 1))
	}
}

// visit is three short lives: one polite, one reset with work under way, and one that never says a whole frame.
func visit(t *testing.T, s *harness.Server) {
	polite := amqptest.Dial(t, s.AMQP)
	polite.Receiver("topic://news", 10)
	must(t, polite.Conn.Close())

	rude := stomptest.Dial(t, s.STOMP)
	rude.Subscribe("/temp-queue/replies", "ack", "client")
	rude.Post(stomptest.Message("/temp-queue/replies", "unacknowledged"), frame.New(frame.Begin, "transaction", "t"),
		stomptest.Message("/queue/bulk", "uncommitted", "transaction", "t"))
	rude.Receive()
	must(t, rude.Conn.(*net.TCPConn).SetLinger(0))
	must(t, rude.Conn.Close())

	mute, err := net.Dial("tcp", s.STOMP)
	must(t, err)
	_, err = mute.Write([]byte("CONN"))
	must(t, errors.Join(err, mute.Close()))
}

// flood passes a segment's worth through a queue, and a little to the subscriber that does not read.
func flood(t *testing.T, producer, consumer *stomptest.Client) {
	const window = 32
	payload := strings.Repeat("x", bulkSize)
	frames := slices.Repeat([]*frame.Frame{stomptest.Message("/queue/bulk", payload, "persistent", "true")}, window)
	frames = append(frames, slices.Repeat([]*frame.Frame{stomptest.Message("/topic/news", payload)}, 4)...)
	for range segment / bulkSize / window {
		must(t, producer.Write(frames...))
		for range window {
			m, err := consumer.Read()
			must(t, err)
			if len(m.Body) != bulkSize {
				t.Fatalf("got %s %q %.40q", m.Command, m.Headers, m.Body)
			}
			must(t, consumer.Write(frame.New(frame.Ack, "id", m.Get("ack"))))
		}
	}
}
