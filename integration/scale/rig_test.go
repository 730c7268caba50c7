//go:build linux

package scale

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sluicemq/sluice/integration/harness"
)

var (
	heaps   = flag.String("heaps", "", "a folder for a heap profile after each measurement")
	watched = flag.Bool("bystander", false, "give a bystander's longest wait during each shape, in place of the shape's speed")
)

func TestMain(m *testing.M) {
	harness.Main(m)
	results.print(os.Stdout)
}

// rig is the brokers of one shape at one size. They share one core.
type rig struct {
	testing.TB
	size  int
	node  *harness.Server // which clients connect to
	nodes []*harness.Server
}

// atSizes runs a shape against a new node for each size.
func atSizes(b *testing.B, shape func(*rig), sizes ...int) { onNodes(b, 1, shape, sizes...) }

func onNodes(b *testing.B, nodes int, shape func(*rig), sizes ...int) {
	harness.Binary(b) // built on all cores
	for _, size := range sizes {
		b.Run(strconv.Itoa(size), func(b *testing.B) {
			for b.Loop() {
				r := &rig{TB: b, size: size}
				r.onOneCore(func() {
					if nodes == 1 {
						r.nodes = append(r.nodes, harness.Node(b))
					} else {
						r.nodes = harness.Found(b, nodes).Nodes
					}
				})
				r.node = r.nodes[0]
				if nodes > 1 {
					r.awaitShards()
				}
				r.guard(func() { shape(r) })
			}
			b.ReportMetric(0, "ns/op")
		})
	}
}

// onOneCore confines the processes that start starts, which inherit that from this thread.
func (r *rig) onOneCore(start func()) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var all, one unix.CPUSet
	r.must(unix.SchedGetaffinity(0, &all))
	for core := 0; one.Count() == 0; core++ {
		if all.IsSet(core) {
			one.Set(core)
		}
	}
	r.must(unix.SchedSetaffinity(0, &one))
	defer func() { r.must(unix.SchedSetaffinity(0, &all)) }()
	start()
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

// cpu is the time that the brokers have used, in the kernel too.
func (r *rig) cpu() (total time.Duration) {
	for _, node := range r.nodes {
		var used unix.Timespec
		if node.Running() {
			r.must(unix.ClockGettime(int32(^node.PID()<<3|2), &used)) // as clock_getcpuclockid makes it
		}
		total += time.Duration(used.Nano())
	}
	return total
}

var peakLine = regexp.MustCompile(`VmHWM:\s*(\d+) kB`)

// peak is the most megabytes that any of the brokers has had resident since begin.
func (r *rig) peak() (most int) {
	for _, node := range r.nodes {
		status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", node.PID()))
		r.must(err)
		kB, _ := strconv.Atoi(string(peakLine.FindSubmatch(status)[1]))
		most = max(most, kB*1024/1e6)
	}
	return most
}

// begin starts a measurement, which has its own peak of memory.
func (r *rig) begin() (now time.Time, cpu time.Duration) {
	for _, node := range r.nodes {
		if node.Running() {
			r.must(os.WriteFile(fmt.Sprintf("/proc/%d/clear_refs", node.PID()), []byte("5"), 0))
		}
	}
	return time.Now(), r.cpu()
}

// rate times work that consists of a number of operations.
func (r *rig) rate(row string, operations int, work func()) {
	if *watched {
		r.watch(row, work)
		return
	}
	began, before := r.begin()
	work()
	r.note(row, "%s/s, %s µs, %d MB", short(float64(operations)/time.Since(began).Seconds()), r.costSince(before, operations), r.peak())
}

// cost is rate for work whose pace the clock sets.
func (r *rig) cost(row string, operations int, work func()) {
	if *watched {
		r.watch(row, work)
		return
	}
	_, before := r.begin()
	work()
	r.note(row, "%s µs, %d MB", r.costSince(before, operations), r.peak())
}

func (r *rig) costSince(before time.Duration, operations int) string {
	return short((r.cpu() - before).Seconds() * 1e6 / float64(operations))
}

// once times a single operation.
func (r *rig) once(row string, work func()) {
	if *watched && r.node.Running() {
		r.watch(row, work)
		return
	}
	began, _ := r.begin()
	work()
	r.note(row, "%s, %d MB", lasting(time.Since(began)), r.peak())
}

// restart times the way from the start of a process that has ended to a confirmed message. As after a reboot, its
// files are not in the page cache.
func (r *rig) restart(row string) {
	r.must(filepath.WalkDir(r.node.Data, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		return errors.Join(unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED), file.Close())
	}))
	r.once(row, func() {
		r.onOneCore(r.node.Restart)
		r.dial().send(1, tiny, to("/queue/restarted"))
	})
}

func (r *rig) note(row, format string, args ...any) {
	results.add(row, r.size, fmt.Sprintf(format, args...))
	if *heaps != "" {
		r.must(os.WriteFile(filepath.Join(*heaps, fmt.Sprintf("%s, %d.pprof", strings.ReplaceAll(row, "/", ""), r.size)), r.get("/debug/pprof/heap?gc=1"), 0o600))
	}
}

func (r *rig) get(path string) []byte {
	response, err := http.Get(r.node.URL(path))
	r.must(err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != http.StatusOK {
		r.Fatalf("%s: %s, %v", path, response.Status, err)
	}
	return body
}
