package differential

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/sluicemq/sluice/integration/harness"
	"github.com/sluicemq/sluice/integration/jvm"
)

type protocol int

const (
	stomp protocol = iota
	amqp10
	openWire
)

// library is a client library, and what drives it.
type library struct {
	name     string
	protocol protocol
	driver   []string // an interpreter, and a file in drivers/ or build/
	// A JMS client is driven by one of two JVMs, and may have options in its URL.
	jvm, options string
}

// The JVMs are named after the package in which their clients have JMS.
const jakarta, javax = "jakarta", "javax"

var (
	stompPy = &library{name: "stomp.py", driver: []string{python, "drivers/python.py"}}
	stompJS = &library{name: "stompjs", driver: []string{"node", "build/node.js"}}
	stompit = &library{name: "stompit", driver: []string{"node", "build/node.js"}}
	php     = &library{name: "php", driver: []string{"php", "drivers/php.php"}}
	ruby    = &library{name: "ruby", driver: []string{"ruby", "drivers/ruby.rb"}}
	perl    = &library{name: "perl", driver: []string{"perl", "drivers/perl.pl"}}
	jms     = &library{name: "jms", protocol: amqp10, jvm: jakarta}
	proton  = &library{name: "proton", protocol: amqp10, driver: []string{python, "drivers/python.py"}}
	rhea    = &library{name: "rhea", protocol: amqp10, driver: []string{"node", "build/node.js"}}
	goamqp  = &library{name: "go-amqp", protocol: amqp10}

	activeMQ6 = &library{name: "activemq6", protocol: openWire, jvm: jakarta}
	activeMQ5 = &library{name: "activemq5", protocol: openWire, jvm: javax}

	openWireLibraries = []*library{activeMQ6, activeMQ5}
	stompLibraries    = []*library{stompPy, stompJS, stompit, php, ruby, perl}
	amqpLibraries     = []*library{jms, proton, rhea, goamqp}
	allLibraries      = slices.Concat(stompLibraries, amqpLibraries)
)

// tuned is ActiveMQ's client with other options for the wire than its defaults. NMS and CMS, which are its siblings for .NET and
// C++, speak older versions in the loose encoding and without a cache.
func tuned() (libraries []*library) {
	const loose, noCache = "wireFormat.tightEncodingEnabled=false", "wireFormat.cacheEnabled=false"
	for name, options := range map[string]string{
		"loose":          loose,
		"no-cache":       noCache,
		"small-cache":    "wireFormat.cacheSize=104",
		"no-size-prefix": "wireFormat.sizePrefixDisabled=true&wireFormat.stackTraceEnabled=false",
		"bare":           loose + "&" + noCache + "&wireFormat.sizePrefixDisabled=true&wireFormat.maxInactivityDuration=0",
		"version-6":      loose + "&" + noCache + "&wireFormat.version=6",
		"version-9":      "wireFormat.version=9",
		"version-10":     loose + "&" + noCache + "&wireFormat.version=10",
		"version-11":     "wireFormat.version=11",
	} {
		libraries = append(libraries, &library{name: name, protocol: openWire, jvm: jakarta, options: options})
	}
	return libraries
}

// python is the one for which Debian installs its packages.
const python = "/usr/bin/python3"

// drivers is the folder in which each driver has a socket, named after its library or its JVM.
type drivers string

func startDrivers(t *testing.T) drivers {
	java := jvm.Build(t, "java")
	harness.Need(t, "Node and `npm ci` in integration/", "node", "-e", `require("stompit")`)
	harness.Need(t, "stomp.py and Qpid Proton", python, "-c", "import stomp, proton")
	harness.Need(t, "PHP and its extension stomp", "php", "--ri", "stomp")
	harness.Need(t, "Ruby and its gem stomp", "ruby", "-rstomp", "-e", "")
	harness.Need(t, "Perl and Net::Stomp", "perl", "-MNet::Stomp", "-e", "")
	if output, err := exec.Command("make", "-s").CombinedOutput(); err != nil {
		t.Fatalf("building the drivers: %v\n%s", err, output)
	}
	dir := t.TempDir()
	java.Start(t, "Driver", filepath.Join(dir, jakarta))
	for _, lib := range allLibraries {
		if lib.driver != nil {
			harness.StartProgram(t, lib.driver[0], "", absolute(t, lib.driver[1]), filepath.Join(dir, lib.name), lib.name)
		}
	}
	return drivers(dir)
}

// startActiveMQ5 adds the driver of Debian's client.
func (d drivers) startActiveMQ5(t *testing.T) {
	harness.Need(t, "Debian's activemq", "test", "-f", "/usr/share/java/activemq-client.jar")
	jvm.Build(t, "build/javax").Start(t, "Driver", filepath.Join(string(d), javax))
}

func absolute(t *testing.T, path string) string {
	path, err := filepath.Abs(path)
	if err != nil {
		t.Fatal(err)
	}
	return path
}

// driver is one client of a library. An error means that the driver is broken, not that the broker refused.
type driver interface {
	call(request frame) (answer frame, err error)
	io.Closer
}

func (d drivers) open(lib *library) (driver, error) {
	if lib == goamqp {
		return &goAMQP{}, nil
	}
	for deadline := time.Now().Add(harness.Patience); ; time.Sleep(50 * time.Millisecond) {
		conn, err := net.Dial("unix", filepath.Join(string(d), cmp.Or(lib.jvm, lib.name)))
		if err == nil {
			answers := json.NewDecoder(conn)
			answers.UseNumber()
			return &remoteDriver{conn, answers}, nil
		}
		if time.Now().After(deadline) {
			return nil, fmt.Errorf("the driver of %s does not listen: %w", lib.name, err)
		}
	}
}

type remoteDriver struct {
	net.Conn
	answers *json.Decoder
}

func (d *remoteDriver) call(request frame) (answer frame, err error) {
	_ = d.SetDeadline(time.Now().Add(3 * harness.Patience)) // fails only if the write will
	err = json.NewEncoder(d).Encode(request)
	if err == nil {
		err = d.answers.Decode(&answer)
	}
	return answer, err
}
