package sites_test

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sluicemq/sluice/integration/harness"
)

const (
	isolated = "SITES_TEST_IS_ISOLATED"
	// The addresses of the two sites exist only inside the test's namespaces.
	nearHost, farHost = "192.0.2.1", "192.0.2.2"
)

var trial = []string{"unshare", "--net", "ip", "tuntap", "add", "dev", "trial", "mode", "tun"}

// TestMain starts again in a network namespace, which is the near site and goes when the process does.
func TestMain(m *testing.M) {
	if command := exec.Command(trial[0], trial[1:]...); os.Getenv(isolated) == "" && command.Run() == nil {
		panic(syscall.Exec(command.Path, slices.Concat(trial[:2], os.Args), append(os.Environ(), isolated+"=yes")))
	}
	if os.Getenv(isolated) != "" {
		if err := exec.Command("ip", "link", "set", "lo", "up").Run(); err != nil {
			panic(err)
		}
	}
	harness.Main(m)
}

// wan joins the test's namespace to another. It delays packets itself, since not every kernel has netem.
type wan struct {
	namespace string // the far site's
	cut       atomic.Bool
}

func newWAN(t *testing.T, delay time.Duration) *wan {
	harness.Need(t, "root, unshare, iproute2 and /dev/net/tun", trial...)
	if os.Getenv(isolated) == "" {
		t.Fatal("the test is not in a network namespace of its own")
	}
	holder := exec.Command("cat") // It keeps the far site in being until its input ends.
	holder.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
	input, err := holder.StdinPipe()
	if err == nil {
		err = holder.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = input.Close()
		_ = holder.Wait()
	})
	w := &wan{namespace: fmt.Sprintf("--net=/proc/%d/ns/net", holder.Process.Pid)}
	near, far := openTunnel(t, "near"), openTunnel(t, "far")
	const setUp = "ip link set lo up && ip address add %[2]s peer %[3]s dev %[1]s && ip link set %[1]s mtu 9000 txqueuelen 10000 up"
	for _, command := range [][]string{
		{"ip", "link", "set", "far", "netns", fmt.Sprint(holder.Process.Pid)},
		{"sh", "-c", fmt.Sprintf(setUp, "near", nearHost, farHost)},
		{"nsenter", w.namespace, "sh", "-c", fmt.Sprintf(setUp, "far", farHost, nearHost)},
	} {
		if output, err := exec.Command(command[0], command[1:]...).CombinedOutput(); err != nil {
			t.Fatalf("%q: %v\n%s", command, err, output)
		}
	}
	go w.carry(near, far, delay)
	go w.carry(far, near, delay)
	return w
}

func openTunnel(t *testing.T, name string) *os.File {
	fd, err := unix.Open("/dev/net/tun", unix.O_RDWR|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	if err != nil {
		t.Fatal(err)
	}
	request, _ := unix.NewIfreq(name) // The names are short enough.
	request.SetUint16(unix.IFF_TUN | unix.IFF_NO_PI)
	if err := unix.IoctlIfreq(fd, unix.TUNSETIFF, request); err != nil {
		t.Fatal(err)
	}
	file := os.NewFile(uintptr(fd), name)
	t.Cleanup(func() { _ = file.Close() })
	return file
}

// carry passes packets one way until a tunnel is closed. While the link is cut, they vanish.
func (w *wan) carry(from, to *os.File, delay time.Duration) {
	type packet struct {
		data []byte
		due  time.Time
	}
	line := make(chan packet, 10_000)
	defer close(line)
	go func() {
		for p := range line {
			time.Sleep(time.Until(p.due))
			if !w.cut.Load() {
				_, _ = to.Write(p.data) // A network may lose a packet.
			}
		}
	}()
	buffer := make([]byte, 1<<16)
	for n, err := from.Read(buffer); err == nil; n, err = from.Read(buffer) {
		line <- packet{slices.Clone(buffer[:n]), time.Now().Add(delay)}
	}
}

// startNode runs a node at the far site. It takes clients only there.
func (w *wan) startNode(t *testing.T, flags ...string) *harness.Process {
	return harness.StartProgram(t, "nsenter", "", slices.Concat([]string{w.namespace, harness.Binary(t), "node"}, flags)...)
}
