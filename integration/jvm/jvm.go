// Package jvm builds and starts the Java programs that tests need, a real ActiveMQ 6 among them. Without a JDK and Maven
// a test that calls it is skipped, or fails in CI.
package jvm

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/sluicemq/sluice/integration/harness"
)

// ClassPath is a program's classes and libraries, with colons between them.
type ClassPath string

// Tools is a shell command that succeeds if Compile has what it needs.
const Tools = "command -v javac && command -v mvn"

// Build is Compile for a test.
func Build(t testing.TB, dir string) ClassPath {
	t.Helper()
	harness.Need(t, "a JDK and Maven", "sh", "-c", Tools)
	classes, err := Compile(dir)
	must(t, err)
	return classes
}

// Compile compiles the sources in a folder against the libraries that its pom.xml lists, unless that has been done.
func Compile(dir string) (ClassPath, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return "", err
	}
	own, err := packageDir()
	if err != nil {
		return "", err
	}
	// The tests of several packages may ask for one program at the same time.
	lock, err := os.Open(dir)
	if err != nil {
		return "", err
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return "", err
	} else if output, err := exec.Command("make", "-s", "-C", dir, "-f", filepath.Join(own, "Makefile")).CombinedOutput(); err != nil {
		return "", fmt.Errorf("building %s: %w\n%s", dir, err, output)
	}
	libraries, err := os.ReadFile(filepath.Join(dir, "build/classpath"))
	return ClassPath(filepath.Join(dir, "build/classes") + ":" + strings.TrimSpace(string(libraries))), err
}

// Start runs java until the test ends. The arguments are options, a class and its arguments. A test's JVM gets the options
// that suit a short life on few cores, and a benchmark's gets the compiler and the collector that it would have in production.
func (c ClassPath) Start(t testing.TB, arguments ...string) *harness.Process {
	t.Helper()
	options := []string{
		"-Xmx1g", "-XX:-UsePerfData", "-Djava.net.preferIPv4Stack=true", "-Dorg.slf4j.simpleLogger.defaultLogLevel=error", "-cp", string(c),
		// Without a port for their ids, ActiveMQ and its client listen for a moment on every interface.
		"-Dactivemq.idgenerator.hostname=localhost", "-Dactivemq.idgenerator.localport=" + Port(harness.FreeAddress(t)),
	}
	if _, benchmark := t.(*testing.B); !benchmark {
		options = append(options, "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC")
	}
	return harness.StartProgram(t, "java", "", append(options, arguments...)...)
}

// Port is the port of an address that the harness made.
func Port(address string) string {
	_, port, _ := net.SplitHostPort(address)
	return port
}

// The features that ActiveMQ has only when it is asked for them.
const (
	Scheduler  = "scheduler"
	Statistics = "statistics"
)

// ActiveMQ starts ActiveMQ 6 with its default settings, and waits until it is ready. Each argument is a feature or a URL to
// listen at, such as tcp://127.0.0.1:61616 for OpenWire.
func ActiveMQ(t testing.TB, arguments ...string) *harness.Process {
	t.Helper()
	broker := buildPeer(t, "activemq").Start(t, append([]string{"ActiveMQ"}, arguments...)...)
	broker.AwaitLog("ActiveMQ is ready")
	return broker
}

// Artemis starts Artemis, and returns the address at which it speaks every protocol.
func Artemis(t testing.TB) (address string) {
	t.Helper()
	address = harness.FreeAddress(t)
	buildPeer(t, "artemis").Start(t, "Artemis", address).AwaitLog("Artemis is ready")
	return address
}

// buildPeer builds one of the programs beside this package.
func buildPeer(t testing.TB, name string) ClassPath {
	t.Helper()
	own, err := packageDir()
	must(t, err)
	return Build(t, filepath.Join(own, name))
}

func packageDir() (string, error) {
	dir, err := exec.Command("go", "list", "-find", "-f", "{{.Dir}}", "github.com/sluicemq/sluice/integration/jvm").Output()
	return strings.TrimSpace(string(dir)), err
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
