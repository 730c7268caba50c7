package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"runtime/debug"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/internal/bridge"
	"github.com/sluicemq/sluice/internal/client"
	"github.com/sluicemq/sluice/internal/config"
)

func bridgeCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "bridge --from URL --to URL [DESTINATION...]",
		Short: "Move messages from one broker to another",
		Long: `Move messages between any two of ActiveMQ, Artemis, RabbitMQ and Sluice. A message leaves the source only once the
target has confirmed it, and reaches Sluice exactly once and in order. The bridge runs until Ctrl-C, through outages.

Without DESTINATION it takes all queues, durable subscriptions and scheduled jobs, and those that appear later.
A DESTINATION is one of these, and may end with the option to=DESTINATION:

  orders, 'orders.>'                                  a queue, or all that match
  '/topic/prices?client-id=app&subscription=feed'     a durable subscription with its backlog
  /topic/prices                                       what is published to a topic from now on
  /topic/ActiveMQ.Scheduler.Management                the scheduled jobs`,
		Example: `  sluice bridge --from tcp://old:61616 --to tcp://new:61616 --plan
  sluice bridge --from tcp://old:61616 --to tcp://new:61616 --drain
  sluice bridge --from amqp://ann:secret@rabbit:5672 --to amqp://new:5672 orders invoices`,
	}
	var options bridge.Options
	flags := command.Flags()
	from := flags.String("from", "", "take from the broker at `URL`, such as tcp://HOST:PORT, amqp://HOST:PORT or stomp://HOST:PORT, or a list")
	to := flags.String("to", "", "send to the broker at `URL`, or a list")
	plan := flags.Bool("plan", false, "show what would move, and move nothing")
	flags.BoolVar(&options.Drain, "drain", false, "end once the source is empty, and fail if it cannot be emptied")
	flags.StringVar(&options.State, "state", "", "keep in `DIR` the keys of messages that their source cannot tell apart (default: in the user's cache)")
	config.AddFlags(flags, config.Admin)
	_ = flags.MarkHidden("url") // It fails only for a flag that does not exist.
	command.RunE = func(command *cobra.Command, args []string) error {
		if *from == "" || *to == "" || *plan && options.Drain {
			return errors.New("bridge needs --from and --to, and takes only one of --plan and --drain: see sluice bridge --help")
		}
		c, err := config.Load(flags)
		if err != nil {
			return err
		}
		login := client.Login{User: c.User, Password: c.Password}
		login.TLS, err = c.ClientTLS()
		if err != nil {
			return err
		} else if err := readBridge(&options, *from, *to, login, args); err != nil {
			return err
		}
		if *plan {
			report, err := bridge.Plan(command.Context(), options)
			if err != nil {
				return err
			}
			return printPlan(os.Stdout, report)
		}
		// The heap is small and turns over fast, so by default a third of the time would go to collecting it.
		debug.SetGCPercent(800)
		debug.SetMemoryLimit(2 * bridge.MemoryBudget)
		options.Progress = progressLogger(options.Log)
		report, err := bridge.Run(command.Context(), options)
		if !options.Drain {
			return err
		}
		return printDrain(os.Stdout, report, err)
	}
	return command
}

func readBridge(options *bridge.Options, from, to string, login client.Login, args []string) (err error) {
	options.Log = slog.New(slog.NewTextHandler(os.Stderr, nil))
	if cache, err := os.UserCacheDir(); options.State == "" && err == nil {
		options.State = filepath.Join(cache, "sluice", "bridge")
	}
	options.From, err = client.ParseServers(from, login)
	if err != nil {
		return fmt.Errorf("--from: %w", err)
	}
	options.To, err = client.ParseServers(to, login)
	if err != nil {
		return fmt.Errorf("--to: %w", err)
	}
	for _, arg := range args {
		choice, err := bridge.ParseChoice(arg)
		if err != nil {
			return err
		}
		options.Choices = append(options.Choices, choice)
	}
	return nil
}

// progressLogger logs every two seconds while something changes.
func progressLogger(log *slog.Logger) func(bridge.Progress) {
	var last bridge.Progress
	since := time.Now()
	return func(p bridge.Progress) {
		elapsed := time.Since(since)
		if elapsed < 2*time.Second {
			return
		}
		if p != last {
			log.Info("progress", "moved", p.Moved, "per_second", int(float64(p.Moved-last.Moved)/elapsed.Seconds()), "left", p.Left, "held_up", p.HeldUp)
		}
		last, since = p, time.Now()
	}
}

func printPlan(out io.Writer, report bridge.Report) error {
	table := newTable(out)
	fmt.Fprintln(table, "NAME\tAT SOURCE\tAT TARGET\tSELECTOR\tNOTE")
	for _, line := range report.Lines {
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\n", printable(line.String()), line.Count, line.AtTarget, printable(cmp.Or(line.Selector, "-")), printable(line.Note))
	}
	printBlindSpots(table, report)
	return table.Flush()
}

func printBlindSpots(out io.Writer, report bridge.Report) {
	for _, spot := range report.BlindSpots {
		fmt.Fprintf(out, "\nWarning: %s\n", printable(spot))
	}
}

func printDrain(out io.Writer, report bridge.Report, outcome error) error {
	if outcome != nil && len(report.Lines)+len(report.BlindSpots) == 0 {
		return outcome
	}
	table, moved := newTable(out), 0
	fmt.Fprintln(table, "NAME\tMOVED\tAT SOURCE\tAT TARGET\tNOTE")
	for _, line := range report.Lines {
		moved += int(line.Moved)
		fmt.Fprintf(table, "%s\t%d\t%s\t%s\t%s\n", printable(line.String()), line.Moved, line.Count, line.AtTarget, printable(line.Note))
	}
	printBlindSpots(table, report)
	if outcome == nil {
		fmt.Fprintf(table, "\nDrained: %s moved, and none is left.\n", messageCount(moved))
	}
	return cmp.Or(table.Flush(), outcome)
}
