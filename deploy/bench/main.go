// Bench is `make bench`. It starts Sluice and each installed peer in turn, runs `sluice bench` against them, and
// prints a Markdown table. Everything listens on loopback. It ends only what it started, and deletes its data.
package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/pflag"

	"github.com/sluicemq/sluice/internal/bench"
	"github.com/sluicemq/sluice/internal/bench/load"
	"github.com/sluicemq/sluice/internal/client"
	"github.com/sluicemq/sluice/internal/config"
)

// comparison is what was asked for.
type comparison struct {
	sluice, source, rabbitMQPrefix, data string
	warmUp, jvmWarmUp, duration          time.Duration
	sync                                 time.Duration // It is what a sync on the data disk was found to take.
	runs                                 int
	protocols                            []client.Protocol
	cores                                cores
	topology                             topology
	scenarios                            []bench.Scenario
	freePort                             func() int
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
	c, err := readFlags(os.Args[1:])
	if err == nil {
		err = c.run(ctx, os.Stdout)
	}
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func readFlags(args []string) (c *comparison, err error) {
	c, flags := &comparison{freePort: ports{}.next}, pflag.NewFlagSet("bench", pflag.ExitOnError)
	flags.StringVar(&c.sluice, "sluice", "bin/sluice", "the program to measure, and to make the load")
	flags.StringVar(&c.source, "source", ".", "the root of Sluice's source")
	flags.StringVar(&c.rabbitMQPrefix, "rabbitmq", "", "the prefix under which RabbitMQ is installed, if it is not on PATH")
	flags.StringVar(&c.data, "data", "bin", "the folder in which the brokers' data is kept meanwhile")
	flags.DurationVar(&c.warmUp, "warm-up", 2*time.Second, "the time that is not counted")
	flags.DurationVar(&c.jvmWarmUp, "jvm-warm-up", 12*time.Second, "the warm-up of a JVM's first run of each scenario over each protocol")
	flags.IntVar(&c.runs, "runs", 3, "how often each figure is measured")
	flags.DurationVar(&c.duration, "duration", 5*time.Second, "the time that is counted")
	name := flags.String("topology", "single", "single, cluster, slow-disk, routes or features")
	scenarios := flags.StringSlice("scenarios", nil, "those of sluice bench to run")
	beside := flags.StringSlice("beside", nil, "the peers or routes to compare with, or none")
	over := flags.StringSlice("protocols", []string{"stomp", "amqp", "openwire"}, "the protocols to measure")
	cpus := flags.IntSlice("cpus", nil, "the cores of the broker and of the load, and a spare one")
	new(bench.Shape).AddFlags(flags)
	_ = flags.Parse(args) // It exits on an error.
	if flags.NArg() > 0 {
		return nil, fmt.Errorf("%q is no flag: join the names of a list with commas", flags.Arg(0))
	} else if c.runs < 1 {
		return nil, errors.New("--runs is at least 1")
	}
	var known bool
	c.topology, known = topologies[*name]
	if !known {
		return nil, fmt.Errorf("there is no topology %q: %s", *name, config.Suggest(*name, slices.Sorted(maps.Keys(topologies))))
	} else if len(*scenarios) == 0 {
		*scenarios = c.topology.scenarios
	}
	var faults [5]error
	c.scenarios, faults[0] = bench.Choose(*scenarios, flags)
	c.cores, faults[1] = chooseCores(*cpus)
	c.sluice, faults[2] = filepath.Abs(c.sluice)
	faults[3] = c.topology.keep(*beside)
	c.protocols, faults[4] = chooseProtocols(*over)
	return c, errors.Join(faults[:]...)
}

func chooseProtocols(names []string) (chosen []client.Protocol, err error) {
	known := map[string]client.Protocol{"stomp": client.STOMP, "amqp": client.AMQP, "openwire": client.OpenWire}
	for _, name := range names {
		protocol, found := known[strings.ToLower(name)]
		if !found {
			return nil, fmt.Errorf("there is no protocol %q: %s", name, config.Suggest(name, slices.Sorted(maps.Keys(known))))
		}
		chosen = append(chosen, protocol)
	}
	return chosen, nil
}

func (c *comparison) run(ctx context.Context, out io.Writer) (err error) {
	c.data, err = filepath.Abs(c.data)
	if err != nil {
		return err
	}
	c.data, err = os.MkdirTemp(c.data, "bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(c.data)
	if c.topology.sync > 0 {
		var unmount func() error
		unmount, err = c.mountSlowDisk(ctx)
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, unmount()) }()
	}
	c.sync, err = syncTime(c.data)
	if err != nil {
		return err
	} else if c.sync < c.topology.sync {
		return fmt.Errorf("a sync on the slow disk takes only %s", c.sync)
	}
	t := &table{topology: c.topology, scenarios: c.scenarios, protocols: c.protocols, cells: map[cellKey]cell{}}
	t.notes = []string{c.cores.describe(c.topology.routes), c.describeRuns(),
		fmt.Sprintf("Writing and syncing 4 KiB on the data disk takes %d µs.", c.sync.Microseconds())}
	for _, each := range c.topology.columns {
		if each.missing != nil && each.missing(c) != "" {
			t.notes = append(t.notes, fmt.Sprintf("%s was skipped: %s.", each.title, each.missing(c)))
			fmt.Fprintln(os.Stderr, t.notes[len(t.notes)-1])
			continue
		}
		t.columns = append(t.columns, each)
		if err := c.fill(ctx, t, each); ctx.Err() != nil {
			return errors.New("interrupted")
		} else if err != nil {
			t.failed(each, "", err)
		}
	}
	fmt.Fprint(out, "\n", t)
	if t.sluiceFailed {
		return errors.New("a run of Sluice failed")
	}
	return nil
}

func (c *comparison) describeRuns() string {
	text := fmt.Sprintf("A timed run takes %s, after a warm-up of %s, or of %s for a JVM's first.", c.duration, c.warmUp, max(c.warmUp, c.jvmWarmUp))
	if c.runs > 1 {
		text += fmt.Sprintf(" A figure is the median of %d runs, and ± is half the way from the lowest to the highest.", c.runs)
	}
	return text
}

// trial is one run for one cell.
type trial struct {
	bench.Scenario
	protocol client.Protocol
}

// trials lists a column's runs. Those of one cell lie apart, so that a passing disturbance spoils only one of them.
func (c *comparison) trials(in column) (once []trial) {
	protocols := c.protocols
	if in.role == ceiling {
		protocols = []client.Protocol{load.NATS}
	}
	for _, s := range c.scenarios {
		for _, protocol := range protocols {
			if in.enters == nil || in.enters(s, protocol) {
				once = append(once, trial{s, protocol})
			}
		}
	}
	return slices.Repeat(once, c.runs)
}

// fill runs every scenario that a column enters.
func (c *comparison) fill(ctx context.Context, t *table, in column) error {
	var b *broker
	defer func() { b.stop() }()
	for _, each := range c.trials(in) {
		key := cellKey{in.key, each.Name, each.protocol}
		if t.cells[key].failed {
			continue
		} else if b == nil || each.MeasuresMemory() { // A broker's memory depends on what it did before.
			b.stop()
			b = &broker{comparison: c, dir: filepath.Join(c.data, in.key)}
			if err := errors.Join(os.Mkdir(b.dir, 0o700), in.start(ctx, b)); err != nil {
				return err
			}
			if b.version != "" {
				t.note(b.version + " was measured.")
			}
		}
		warmUp := c.warmUp
		if b.warmed != nil && !b.warmed[key] {
			warmUp, b.warmed[key] = max(warmUp, c.jvmWarmUp), true
		}
		result, err := b.measure(ctx, each.Scenario, each.protocol, warmUp)
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case err == nil:
			t.enter(in, each.Scenario, each.protocol, result)
		case !strings.Contains(err.Error(), bench.ErrUnsupported.Error()):
			t.cells[key] = cell{failed: true}
			t.failed(in, " over "+string(each.protocol), err)
			b.stop()
			b = nil
		}
	}
	return nil
}

func (b *broker) measure(ctx context.Context, s bench.Scenario, protocol client.Protocol, warmUp time.Duration) (result bench.Result, err error) {
	args := append([]string{"bench", s.Name, "--json", "--server", b.urls[protocol], "--consume-from", cmp.Or(b.consumerURLs[protocol], b.urls[protocol]),
		"--warm-up", warmUp.String(), "--duration", b.duration.String()}, b.flags...)
	for _, change := range s.Changes {
		args = append(args, "--"+change)
	}
	for _, p := range b.processes {
		if p.counts {
			args = append(args, "--pid", fmt.Sprint(p.Process.Pid))
		}
	}
	var complaint bytes.Buffer
	cmd := command(ctx, b.cores.load, b.sluice, args...)
	cmd.Stderr = &complaint
	line, err := cmd.Output()
	if err != nil {
		return result, errors.New(cmp.Or(strings.TrimSpace(strings.TrimPrefix(complaint.String(), "sluice: ")), err.Error()))
	}
	err = json.Unmarshal(line, &result)
	return result, err
}
