//go:build linux

package chaos_test

import (
	"os"
	"os/exec"
	"syscall"
	"testing"

	"github.com/sluicemq/sluice/integration/harness"
)

const ownMountsVariable = "CHAOS_OWN_MOUNTS"

// ownMounts says that this process has a mount namespace to itself, and so can make disks that fill up.
var ownMounts = os.Getenv(ownMountsVariable) != ""

func TestMain(m *testing.M) {
	unshare := exec.Command("unshare", "--map-root-user", "--mount", "true")
	if !ownMounts && unshare.Run() == nil {
		panic(syscall.Exec(unshare.Path, append(unshare.Args[:3], os.Args...), append(os.Environ(), ownMountsVariable+"=1")))
	}
	harness.Main(m)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
