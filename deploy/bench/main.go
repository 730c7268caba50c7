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
	"github.com/sluicemq/sluice/internal/client"
	"github.com/sluicemq/sluice/internal/config"
)

// comparison is what was asked for.
type comparison struct {
	sluice, rabbitMQPrefix, data string
	warmUp, duration             time.Duration
	cores                        cores
	topology                     topology
	scenarios                    []bench.Scenario
	freePort                     func() int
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
	flags.StringVar(&c.rabbitMQPrefix, "rabbitmq", "", "the prefix under which RabbitMQ is installed, if it is not on PATH")
	flags.StringVar(&c.data, "data", "bin", "the folder in which the brokers' data is kept meanwhile")
	flags.DurationVar(&c.warmUp, "warm-up", 2*time.Second, "the time that is not counted; a JVM gets six times that")
	flags.DurationVar(&c.duration, "duration", 5*time.Second, "the time that is counted")
	name := flags.String("topology", "single", "single, cluster, routes or features")
	scenarios := flags.StringSlice("scenarios", nil, "those of sluice bench to run")
	beside := flags.StringSlice("beside", nil, "the peers or routes to compare with, or none")
	cpus := flags.IntSlice("cpus", nil, "the cores of the broker and of the load, and a spare one")
	new(bench.Shape).AddFlags(flags)
	_ = flags.Parse(args) // It exits on an error.
	if flags.NArg() > 0 {
		return nil, fmt.Errorf("%q is no flag: join the names of a list with commas", flags.Arg(0))
	}
	var known bool
	c.topology, known = topologies[*name]
	if !known {
		return nil, fmt.Errorf("there is no topology %q: %s", *name, config.Suggest(*name, slices.Sorted(maps.Keys(topologies))))
	} else if len(*scenarios) == 0 {
		*scenarios = c.topology.scenarios
	}
	var faults [4]error
	c.scenarios, faults[0] = bench.Choose(*scenarios, flags)
	c.cores, faults[1] = chooseCores(*cpus)
	c.sluice, faults[2] = filepath.Abs(c.sluice)
	faults[3] = c.topology.keep(*beside)
	return c, errors.Join(faults[:]...)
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
	sync, err := syncTime(c.data)
	if err != nil {
		return err
	}
	t := &table{topology: c.topology, scenarios: c.scenarios, cells: map[cellKey]cell{}}
	t.notes = []string{c.cores.describe(c.topology.routes), fmt.Sprintf("A timed figure is one run of %s after a warm-up of %s. Writing and syncing 4 KiB on the data disk takes %d µs.",
		c.duration, c.warmUp, sync.Microseconds())}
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

// fill runs every scenario that a column enters.
func (c *comparison) fill(ctx context.Context, t *table, in column) error {
	var b *broker
	defer func() { b.stop() }()
	for _, s := range c.scenarios {
		for _, protocol := range protocols {
			if in.enters != nil && !in.enters(s, protocol) {
				continue
			}
			if b == nil || s.MeasuresMemory() { // A broker's memory depends on what it did before.
				b.stop()
				b = &broker{comparison: c, dir: filepath.Join(c.data, in.key)}
				if err := errors.Join(os.Mkdir(b.dir, 0o700), in.start(ctx, b)); err != nil {
					return err
				}
				t.noteVersion(b.version)
			}
			result, err := b.measure(ctx, s, protocol)
			switch {
			case ctx.Err() != nil:
				return ctx.Err()
			case err == nil:
				t.enter(in, s, protocol, result)
			case !strings.Contains(err.Error(), bench.ErrUnsupported.Error()):
				t.cells[cellKey{in.key, s.Name, protocol}] = cell{failed: true}
				t.failed(in, " over "+string(protocol), err)
				b.stop()
				b = nil
			}
		}
	}
	return nil
}

var protocols = []client.Protocol{client.STOMP, client.AMQP, client.OpenWire}

func (b *broker) measure(ctx context.Context, s bench.Scenario, protocol client.Protocol) (result bench.Result, err error) {
	args := append([]string{"bench", s.Name, "--json", "--server", b.urls[protocol], "--consume-from", cmp.Or(b.consumerURLs[protocol], b.urls[protocol]),
		"--warm-up", max(b.warmUp, b.longerWarmUp).String(), "--duration", b.duration.String()}, b.flags...)
	for _, change := range s.Changes {
		args = append(args, "--"+change)
	}
	for _, p := range b.processes {
		if p.counts {
			args = append(args, "--pid", fmt.Sprint(p.Process.Pid))
		}
	}
	var complaint bytes.Buffer
	load := command(ctx, b.cores.load, b.sluice, args...)
	load.Stderr = &complaint
	line, err := load.Output()
	if err != nil {
		return result, errors.New(cmp.Or(strings.TrimSpace(strings.TrimPrefix(complaint.String(), "sluice: ")), err.Error()))
	}
	err = json.Unmarshal(line, &result)
	return result, err
}
