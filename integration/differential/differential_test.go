package differential

import (
	"fmt"
	"maps"
	"os"
	"reflect"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/sluicemq/sluice/integration/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// atOnce bounds the scenarios that run together. They mostly wait, so it is more than the number of cores.
const atOnce = 12

type scenario struct {
	name string
	play func(*run)
}

func nameOf(function any) string {
	name := runtime.FuncForPC(reflect.ValueOf(function).Pointer()).Name()
	return name[strings.LastIndex(name, ".")+1:]
}

// plain makes scenarios that choose their own libraries.
func plain(scripts ...func(*run)) (scenarios []scenario) {
	for _, script := range scripts {
		scenarios = append(scenarios, scenario{nameOf(script), script})
	}
	return scenarios
}

// withEach makes a scenario for each script and library.
func withEach(libraries []*library, scripts ...func(*run, *library)) (scenarios []scenario) {
	for _, script := range scripts {
		for _, lib := range libraries {
			scenarios = append(scenarios, scenario{nameOf(script) + "/" + lib.name, func(r *run) { script(r, lib) }})
		}
	}
	return scenarios
}

// between makes a scenario for each script and ordered pair of libraries.
func between(libraries []*library, scripts ...func(r *run, from, to *library)) (scenarios []scenario) {
	for _, script := range scripts {
		for _, from := range libraries {
			for _, to := range libraries {
				scenarios = append(scenarios, scenario{nameOf(script) + "/" + from.name + "/" + to.name, func(r *run) {
					r.mixed = from.protocol != to.protocol
					script(r, from, to)
				}})
			}
		}
	}
	return scenarios
}

var javaScenario = regexp.MustCompile(`(?m)^    public void (\w+)\(\)`)

// inJava makes a scenario for each public method of a class and each of the JMS clients.
func inJava(t *testing.T, class string, libraries ...*library) (scenarios []scenario) {
	source, err := os.ReadFile("java/" + class + ".java")
	if err != nil {
		t.Fatal(err)
	}
	for _, method := range javaScenario.FindAllStringSubmatch(string(source), -1) {
		for _, lib := range libraries {
			name := class + "/" + method[1] + "/" + lib.name
			scenarios = append(scenarios, scenario{name, func(r *run) { r.inJava(lib, class+"."+method[1]) }})
		}
	}
	return scenarios
}

// only keeps the scenarios whose names match a regular expression.
func only(names string, scenarios []scenario) []scenario {
	wanted := regexp.MustCompile(names)
	return slices.DeleteFunc(scenarios, func(s scenario) bool { return !wanted.MatchString(s.name) })
}

// comparison is scenarios, and the routes to Sluice on which they must go as they do on the peer.
type comparison struct {
	routes    []*broker
	scenarios []scenario
}

func compare(t *testing.T, drivers drivers, peer *broker, comparisons ...comparison) {
	listed := readDifferences(t, peer.name)
	var all sync.WaitGroup
	var names []string
	slots := make(chan struct{}, atOnce)
	for _, c := range comparisons {
		for _, s := range c.scenarios {
			names = append(names, s.name)
			slots <- struct{}{}
			all.Go(func() {
				defer func() { <-slots }()
				t.Run(s.name, func(t *testing.T) {
					runs := playOn(append([]*broker{peer}, c.routes...), drivers, s)
					judge(t, runs[0], runs[1:], listed.of(s.name))
				})
			})
		}
	}
	all.Wait()
	for _, d := range listed {
		if !slices.ContainsFunc(names, d.scenarios.MatchString) {
			t.Errorf("differences.txt:%d names no scenario", d.line)
		}
	}
}

func playOn(brokers []*broker, drivers drivers, s scenario) (runs []*run) {
	var all sync.WaitGroup
	for _, b := range brokers {
		r := &run{broker: b, drivers: drivers, rabbitMQ: brokers[0].name == "RabbitMQ"}
		runs = append(runs, r)
		all.Go(func() { r.play(s.play) })
	}
	all.Wait()
	return runs
}

func judge(t *testing.T, peer *run, routes []*run, listed differences) {
	if problem, crashed := peer.seen[failed]; crashed || len(peer.seen) == 0 {
		t.Fatalf("the scenario does not work on %s: %s\nit saw %q", peer.broker.name, problem, peer.seen)
	}
	if os.Getenv("SHOW") != "" {
		for _, key := range slices.Sorted(maps.Keys(peer.seen)) {
			t.Logf("%s: %s", key, peer.seen[key])
		}
	}
	where := map[string][]string{} // the routes on which each complaint holds
	for _, r := range routes {
		for _, complaint := range listed.check(peer.seen, r.seen) {
			where[complaint] = append(where[complaint], r.broker.name)
		}
	}
	for _, complaint := range slices.Sorted(maps.Keys(where)) {
		t.Errorf("%s  (%s)", complaint, strings.Join(where[complaint], ", "))
	}
	for _, r := range []*run{peer, routes[0]} {
		if t.Failed() && r.errors != nil {
			t.Log(fmt.Sprint("errors from ", r.broker.name, ":\n", strings.Join(r.errors, "\n")))
		}
	}
}
