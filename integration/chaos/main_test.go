//go:build linux

package chaos_test

import (
	"os"
	"os/exec"
	"slices"
	"syscall"
	"testing"

	"github.com/sluicemq/sluice/integration/harness"
)

const mountsVariable = "CHAOS_MOUNTS"

// What this process can mount, in a mount namespace that it has to itself.
const (
	noMounts    = ""
	tmpfsMounts = "tmpfs" // which can fill up
	loopMounts  = "loop"  // which can also stall
)

var mounts = os.Getenv(mountsVariable)

func TestMain(m *testing.M) {
	if mounts == noMounts {
		startAgainIn(loopMounts, "losetup --find && command -v mkfs.ext4 && command -v fsfreeze", "--mount")
		startAgainIn(tmpfsMounts, "true", "--map-root-user", "--mount")
	}
	if mounts != loopMounts && os.Getenv("CI") != "" {
		panic("disks that fill up and stall need root, unshare, loop devices, mkfs.ext4 and fsfreeze")
	}
	harness.Main(m)
}

// startAgainIn replaces the process by one in new namespaces, if a shell command succeeds in such.
func startAgainIn(mounts, condition string, namespaces ...string) {
	if trial := exec.Command("unshare", append(namespaces, "sh", "-c", condition)...); trial.Run() == nil {
		panic(syscall.Exec(trial.Path, slices.Concat([]string{"unshare"}, namespaces, os.Args), append(os.Environ(), mountsVariable+"="+mounts)))
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
