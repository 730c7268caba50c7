package budget

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/sluicemq/sluice/engine/internal/vfs"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// openDisk returns a budget that is not running, so that the test decides when it looks.
func openDisk(t *testing.T) *Disk {
	return Open(Config{Dir: t.TempDir(), MinFree: 1 << 20, Log: slog.New(slog.DiscardHandler)})
}

func ballastOnDisk(t *testing.T, d *Disk) int64 {
	info, err := os.Stat(d.ballast.path)
	must(t, err)
	return info.Size()
}

func TestEachPurposeLeavesBallastForThoseAboveIt(t *testing.T) {
	d := openDisk(t)
	whole := ballastOnDisk(t, d)
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	for purpose, left := range []int64{Copying: whole, Compacting: whole / 4, Logging: whole / 8, Recording: 0} {
		err := d.Account(ended, Purpose(purpose)).Do(func() error { return syscall.ENOSPC })
		if got := ballastOnDisk(t, d); !errors.Is(err, syscall.ENOSPC) || got != left || d.Level() != Exhausted {
			t.Errorf("purpose %d ended with %v at level %d, and left %d of %d bytes", purpose, err, d.Level(), got, whole)
		}
	}
	d.look()
	if got := ballastOnDisk(t, d); got != whole || whole == 0 || d.Level() != Roomy {
		t.Errorf("with room again, the level is %d and the ballast has %d of %d bytes", d.Level(), got, whole)
	}
}

func TestTheLogWaitsForRoomAndTheNodeSaysSo(t *testing.T) {
	d := openDisk(t)
	must(t, d.Account(t.Context(), Logging).Do(func() error {
		d.checkProgress()
		if d.StalledForSpace() {
			return nil
		}
		return syscall.ENOSPC
	}))
	for range calmLooks {
		if !errors.Is(d.Trouble(), errNoSpace) {
			t.Fatalf("the trouble is %v", d.Trouble())
		}
		d.checkProgress()
	}
	must(t, d.Trouble())
}

func TestOnlyADiskThatFinishesNoSyncHasStalled(t *testing.T) {
	d := openDisk(t)
	d.watchdog.pending.Add(1)
	for look := range 10 * troubleLooks {
		if look%(troubleLooks-1) == 0 {
			d.watchdog.syncs.Add(1)
		}
		d.checkProgress()
		must(t, d.Trouble())
	}
	for range stalledAfter / lookEvery {
		d.checkProgress()
	}
	if !d.Stalled() || d.StalledForSpace() || !errors.Is(d.Trouble(), errStalled) {
		t.Errorf("after %v without a sync, the trouble is %v", d.Stuck(), d.Trouble())
	}
}

func TestCopiesAreNotPromisedTheSameRoom(t *testing.T) {
	d := openDisk(t)
	most := d.Room() / 4 * 3
	first, err := d.Claim(most)
	must(t, err)
	if _, err := d.Claim(most); err == nil {
		t.Error("a second claim was granted")
	}
	first.Release()
	_, err = d.Claim(most)
	must(t, err)
}

func useUpDescriptors(t *testing.T) {
	for file, err := os.Open(os.DevNull); err == nil; file, err = os.Open(os.DevNull) {
		t.Cleanup(func() { _ = file.Close() })
	}
}

func TestFilesAndConnectionsOpenWithNoDescriptorLeft(t *testing.T) {
	d := openDisk(t)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer listener.Close()
	var limit syscall.Rlimit
	must(t, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit))
	must(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: 128, Max: limit.Max}))
	defer func() { must(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit)) }()

	useUpDescriptors(t)
	files := d.Account(t.Context(), Compacting).FS(vfs.OS{})
	must(t, vfs.Replace(files, filepath.Join(d.config.Dir, "file"), func(file vfs.File) error { return file.Write(0, []byte("x")) }))
	for _, connect := range []func() (net.Conn, error){
		func() (net.Conn, error) { return net.Dial("tcp", listener.Addr().String()) }, listener.Accept,
	} {
		useUpDescriptors(t)
		conn, err := WithDescriptor(connect)
		must(t, err)
		t.Cleanup(func() { _ = conn.Close() })
	}
}
