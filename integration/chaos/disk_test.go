//go:build linux

package chaos_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/sluicemq/sluice/engine"
)

const mib = 1 << 20

// disk is the mount point of a small file system: ext4 where it can be frozen, and otherwise tmpfs.
type disk struct {
	t    *testing.T
	path string
}

func newDisk(t *testing.T, size int64) disk {
	if mounts == noMounts {
		t.Skip("a disk that fills up needs `unshare --map-root-user --mount`")
	}
	d := disk{t, t.TempDir()}
	if mounts == loopMounts {
		image := filepath.Join(t.TempDir(), "image")
		d.run("truncate", "--size", fmt.Sprint(size), image)
		d.run("mkfs.ext4", "-q", "-m", "0", "-b", "4096", image)
		d.run("mount", "-o", "loop", image, d.path)
	} else {
		must(t, syscall.Mount("tmpfs", d.path, "tmpfs", 0, fmt.Sprint("size=", size)))
	}
	t.Cleanup(func() { must(t, syscall.Unmount(d.path, syscall.MNT_DETACH)) })
	return d
}

func (d disk) run(program string, args ...string) {
	d.t.Helper()
	if output, err := exec.Command(program, args...).CombinedOutput(); err != nil {
		d.t.Fatalf("%s: %v\n%s", program, err, output)
	}
}

func (d disk) flags() []string { return []string{"--data", filepath.Join(d.path, "data")} }

func (d disk) space() engine.DiskSpace {
	space, err := engine.MeasureDisk(d.path, 0)
	must(d.t, err)
	return space
}

func (d disk) fillerPath() string { return filepath.Join(d.path, "filler") }

// fill acts as another program that takes all but so many bytes.
func (d disk) fill(leave int64) {
	file, err := os.OpenFile(d.fillerPath(), os.O_WRONLY|os.O_CREATE, 0o600)
	must(d.t, err)
	defer file.Close()
	info, err := file.Stat()
	must(d.t, err)
	for end, step := info.Size(), int64(64*mib); step >= 4096; {
		if leave > 0 && d.space().Free-step < leave {
			step /= 2
		} else if err := syscall.Fallocate(int(file.Fd()), 0, end, step); errors.Is(err, syscall.ENOSPC) {
			step /= 2
		} else if !errors.Is(err, syscall.EINTR) {
			must(d.t, err)
			end += step
		}
	}
}

func (d disk) unfill() { must(d.t, os.Remove(d.fillerPath())) }

// frozenDuring makes every write to the disk hang while work runs.
func (d disk) frozenDuring(work func()) {
	d.run("fsfreeze", "--freeze", d.path)
	defer d.run("fsfreeze", "--unfreeze", d.path)
	work()
}
