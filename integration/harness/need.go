package harness

import (
	"os"
	"os/exec"
	"testing"
)

// Need runs a command that succeeds only if something is installed. If it fails, the test is skipped, or fails in CI.
func Need(t testing.TB, what string, command ...string) {
	t.Helper()
	err := exec.Command(command[0], command[1:]...).Run()
	if err == nil {
		return
	}
	if os.Getenv("CI") != "" {
		t.Fatalf("needs %s: %v", what, err)
	}
	t.Skipf("needs %s", what)
}
