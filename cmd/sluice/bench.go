package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/engine/admin"
	"github.com/sluicemq/sluice/internal/bench"
	"github.com/sluicemq/sluice/internal/client"
)

// benchFlags are the flags that no scenario sets.
type benchFlags struct {
	broker                bench.Broker
	timing                bench.Timing
	consumeFrom, rabbitMQ string
	asJSON                bool
}

func benchCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "bench [SCENARIO,...]",
		Short: "Put a broker under load, check what it delivers, and measure it",
		Long: `Put any STOMP, AMQP 1.0 or OpenWire broker under load, and measure it. The exit status is 1 if a message is lost,
repeated, altered, reordered, refused or not confirmed. It uses destinations of its own, and leaves no messages in them.

Name scenarios or their sets. The default is ` + strings.Join(bench.Default, ",") + `.
The flags from --kind to --delay change the shape of each.
` + bench.Catalogue(),
		Example: `  sluice bench
  sluice bench standard --server amqp://mq1:5672 --json
  sluice bench durable --size 16KiB --producers 8 --duration 30s
  sluice bench fanout --server stomp://mq1 --consume-from amqp://mq2`,
	}
	var b benchFlags
	flags := command.Flags()
	flags.SortFlags = false
	new(bench.Shape).AddFlags(flags)
	flags.DurationVar(&b.timing.WarmUp, "warm-up", time.Second, "leave the first `DURATION` of each scenario uncounted")
	flags.DurationVar(&b.timing.Duration, "duration", 3*time.Second, "measure each scenario for `DURATION`")
	flags.DurationVar(&b.timing.Patience, "timeout", 30*time.Second, "fail if nothing moves for `DURATION`")
	flags.BoolVar(&b.asJSON, "json", false, "print a line of JSON for each scenario")
	flags.IntSliceVar(&b.broker.PIDs, "pid", nil, "measure the CPU time and memory of the broker's processes `PID,...`")
	flags.StringVar(&b.rabbitMQ, "rabbitmq", "", "the broker is RabbitMQ: declare its queues at this AMQP `URL`")
	flags.StringVar(&b.broker.QueueType, "queue-type", "quorum", "with --rabbitmq, declare queues of this `TYPE`: classic or quorum")
	flags.StringVar(&b.consumeFrom, "consume-from", "", "connect the consumers to `URL`, or a list (default: --server)")
	return clientCommand(command, func(ctx context.Context, servers string, login client.Login, api admin.Client, args []string) error {
		names := bench.Default
		if len(args) > 0 {
			names = strings.Split(args[0], ",")
		}
		scenarios, err := bench.Choose(names, flags)
		if err != nil {
			return err
		} else if b.timing.WarmUp < 0 || min(b.timing.Duration, b.timing.Patience) <= 0 {
			return errors.New("--duration and --timeout are above zero, and --warm-up is not below")
		} else if flags.Changed("queue-type") && b.rabbitMQ == "" {
			return errors.New("--queue-type needs --rabbitmq")
		} else if err := b.findBroker(servers, login); err != nil {
			return err
		}
		if !flags.Changed("server") || flags.Changed("url") { // Otherwise the API may be another broker's.
			b.broker.Delete = deleter(api)
		}
		return b.run(ctx, scenarios)
	})
}

func (b *benchFlags) findBroker(servers string, login client.Login) (err error) {
	b.broker.Producers, err = bench.ParseServers(servers, login)
	if err != nil {
		return fmt.Errorf("--server: %w", err)
	}
	b.broker.Consumers, err = bench.ParseServers(cmp.Or(b.consumeFrom, servers), login)
	if err != nil {
		return fmt.Errorf("--consume-from: %w", err)
	} else if b.rabbitMQ == "" {
		return nil
	}
	managers, err := client.ParseServers(b.rabbitMQ, login)
	if err != nil {
		return fmt.Errorf("--rabbitmq: %w", err)
	}
	b.broker.RabbitMQ = &managers[0]
	return nil
}

// deleter returns a function that deletes a destination. It gives up quietly, since the destinations are empty and
// the user may have no right to delete them.
func deleter(api admin.Client) func(context.Context, bool, string) bool {
	return func(ctx context.Context, topic bool, name string) bool {
		ctx, cancel := context.WithTimeout(ctx, completionPatience)
		defer cancel()
		list := "queues"
		if topic {
			list = "topics"
		}
		_, err := admin.Ask[admin.Outcome](ctx, api, http.MethodDelete, admin.PathOf(list, name), nil)
		return err == nil
	}
}

func (b *benchFlags) run(ctx context.Context, scenarios []bench.Scenario) error {
	for _, s := range scenarios {
		if err := b.broker.Check(s); err != nil {
			return err
		}
	}
	show := (&bench.Table{Out: os.Stdout, WithBroker: len(b.broker.PIDs) > 0}).Print
	if b.asJSON {
		show = func(r bench.Result) error { return json.NewEncoder(os.Stdout).Encode(r) }
	}
	for _, s := range scenarios {
		result, err := bench.Run(ctx, b.broker, s, b.timing)
		if err == context.Canceled { //nolint:errorlint // If it is joined to another error, there is more to say.
			return fmt.Errorf("%s: interrupted; no messages are left behind", s.Name)
		} else if err != nil {
			return fmt.Errorf("%s: %w", s.Name, err)
		} else if err := show(result); err != nil {
			return err
		}
	}
	return nil
}
