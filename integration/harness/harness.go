// Package harness runs the real sluice binary for tests. Each process listens on free loopback ports, keeps
// its data in a directory of its own and ends with its test. A test that fails shows what its processes
// printed, and a process that reports a data race or a panic fails its test.
package harness

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// Patience bounds each wait. It is long because it only runs out in a test that fails.
const Patience = 60 * time.Second

var binDir string

// Main is the whole of TestMain for a package that uses the harness.
func Main(m *testing.M) {
	var err error
	binDir, err = os.MkdirTemp("", "sluice-test-")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(binDir)
	m.Run()
}

var build = sync.OnceValues(func() (string, error) {
	path := filepath.Join(binDir, "sluice")
	args := []string{"build", "-buildvcs=false", "-o", path}
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		args = append(args, "-race")
	}
	if output, err := exec.Command("go", append(args, "github.com/sluicemq/sluice/cmd/sluice")...).CombinedOutput(); err != nil {
		return "", fmt.Errorf("building sluice: %w\n%s", err, output)
	}
	return path, nil
})

// Binary is the path of sluice, built on first use, and with the race detector if the tests have it.
func Binary(t testing.TB) string {
	t.Helper()
	if binDir == "" {
		t.Fatal("TestMain must call harness.Main")
	}
	path, err := build()
	if err != nil {
		t.Fatal(err)
	}
	return path
}

// File writes a file, such as a config file, that lasts as long as the test, and returns its path.
func File(t testing.TB, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "sluice.yaml")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// Eventually calls check until it returns nil, and fails the test with its last error if it never does.
func Eventually(t testing.TB, check func() error) {
	t.Helper()
	within(t, Patience, check)
}

func within(t testing.TB, limit time.Duration, check func() error) {
	t.Helper()
	deadline := time.Now().Add(limit)
	for err := check(); err != nil; err = check() {
		if time.Now().After(deadline) {
			t.Fatalf("after %s: %v", limit, err)
		}
		time.Sleep(20 * time.Millisecond)
	}
}

// environment is ours without the developer's own settings, and without the race detector's pause at exit.
func environment() []string {
	env := slices.DeleteFunc(os.Environ(), func(entry string) bool {
		// A machine that is offline has no other way to give the tests ClickHouse.
		return strings.HasPrefix(entry, "SLUICE_") && !strings.HasPrefix(entry, "SLUICE_CLICKHOUSE_LIBRARY=")
	})
	return append(env, "GORACE=atexit_sleep_ms=0")
}
