package main

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/engine/admin"
	"github.com/sluicemq/sluice/engine/message"
)

const aboutClearing = `

It covers the messages that are there when it starts, but for those that consumers hold. Clients go on meanwhile.
Ctrl-C stops it, and what was done stays done.`

func purgeCommand() *cobra.Command {
	return clearCommand(admin.Purging, "Purged", &cobra.Command{
		Use:     "purge QUEUE",
		Short:   "Remove a queue's messages for good",
		Long:    "Remove a queue's messages for good. They count as dropped.",
		Example: "  sluice purge orders\n  sluice purge orders --selector \"region = 'eu'\"\n  sluice purge orders --place 0-5-6000002000000007-1a2f3c09b37",
	})
}

func moveMessagesCommand() *cobra.Command {
	return clearCommand(admin.Moving, "Moved", &cobra.Command{
		Use:     "move QUEUE TO",
		Short:   "Move messages to another queue",
		Long:    "Move messages to another queue, in order. A crash loses none and doubles none.",
		Example: "  sluice move orders orders.parked --selector \"region = 'eu'\" --limit 1000",
	})
}

func replayCommand() *cobra.Command {
	return clearCommand(admin.Replaying, "Replayed", &cobra.Command{
		Use:   "replay QUEUE",
		Short: "Return dead letters to the queues that they came from",
		Long: "Return dead letters to the queues that they came from, with no expiry and no failures against them.\n" +
			"Those from topics and temporary queues stay: use move for them.",
		Example: "  sluice replay ActiveMQ.DLQ\n  sluice replay ActiveMQ.DLQ --selector \"\\\"original-destination\\\" = 'queue://orders'\"",
	})
}

func clearCommand(action admin.Action, did string, command *cobra.Command) *cobra.Command {
	command.Long += aboutClearing
	selector := selectorFlag(command)
	limit := command.Flags().Int64("limit", 0, "at most `N` messages (default: all)")
	place := command.Flags().String("place", "", "only the one message at this `PLACE`, as browse shows it")
	return report(command, func(ctx context.Context, api admin.Client, args []string) (o admin.Outcome, err error) {
		queues := make([]message.Address, 2)
		for i, arg := range args {
			queues[i], err = admin.ReadAddressOf(message.Queue, arg)
			if err != nil {
				return o, err
			}
		}
		for _, name := range []string{"selector", "place"} {
			if flag := command.Flag(name); flag.Changed && strings.TrimSpace(flag.Value.String()) == "" { // This is most likely an unset shell variable.
				return o, fmt.Errorf("--%s is empty: leave it out to %s every message", name, action)
			}
		}
		var meter meter
		defer meter.end()
		what := admin.Clearing{Action: action, Queue: queues[0], Place: *place, Selector: *selector, Limit: *limit, Target: queues[1]}
		return api.Clear(ctx, what, func(o admin.Outcome) {
			meter.show(o.Examined, o.Total, did+" "+messageCount(o.Count))
		})
	}, func(o admin.Outcome, _ []string) {
		fmt.Printf("%s %s.\n", did, messageCount(o.Count))
		if o.OfTopics > 0 {
			fmt.Printf("Left %d that came from a topic, and from no durable subscription that still exists: `sluice move` can take them to a queue.\n", o.OfTopics)
		}
		if left := o.Skipped - o.OfTopics; left > 0 && action == admin.Replaying {
			fmt.Printf("Left %d that consumers hold, or that came from no queue you may send to.\n", left)
		} else if left > 0 {
			fmt.Printf("Left %d that consumers hold.\n", left)
		}
	})
}

// meter shows progress on standard error: in place on a terminal, and otherwise in a line a second.
type meter struct{ shown time.Time }

func (m *meter) show(done, total int64, text string) {
	format, every := "%3d%%  %s\n", time.Second
	if isTerminal(os.Stderr) {
		format, every = "\r%3d%%  %s\033[K", 100*time.Millisecond
	}
	if m.shown.IsZero() {
		m.shown = time.Now() // Work that is soon done shows no progress.
	} else if time.Since(m.shown) >= every {
		m.shown = time.Now()
		fmt.Fprintf(os.Stderr, format, min(100*done/max(total, 1), 100), text)
	}
}

func (m *meter) end() {
	if !m.shown.IsZero() && isTerminal(os.Stderr) {
		fmt.Fprint(os.Stderr, "\r\033[K")
	}
}

func pauseCommand(pause bool) *cobra.Command {
	verb, did, short := "resume", "Resumed", "Let a paused queue deliver again"
	if pause {
		verb, did, short = "pause", "Paused", "Stop a queue's deliveries; it still takes messages"
	}
	return report(&cobra.Command{Use: verb + " QUEUE", Short: short, Example: "  sluice " + verb + " orders"},
		func(ctx context.Context, api admin.Client, args []string) (admin.Destination, error) {
			queue, err := admin.ReadAddressOf(message.Queue, args[0])
			if err != nil {
				return admin.Destination{}, err
			}
			return admin.Ask[admin.Destination](ctx, api, http.MethodPost, admin.DestinationPath(queue)+"/"+verb, nil)
		}, func(d admin.Destination, _ []string) {
			fmt.Printf("%s %s, which has %s.\n", did, d.Name, messageCount(d.Messages))
		})
}

func declareCommand() *cobra.Command {
	return report(&cobra.Command{
		Use:   "declare DESTINATION",
		Short: "Make a queue or a topic before any client names it",
		Long: "Make a queue or a topic, unless it exists. A virtual topic's queue gets that topic's messages from then on.\n" +
			"To keep it from being deleted or removed when idle, give it the policy `declare: true` instead.",
		Example: "  sluice declare Consumer.billing.VirtualTopic.orders\n  sluice declare /topic/prices",
	}, func(ctx context.Context, api admin.Client, args []string) (admin.Destination, error) {
		return admin.Ask[admin.Destination](ctx, api, http.MethodPut, destinationPath(args[0]), nil)
	}, func(d admin.Destination, _ []string) {
		fmt.Printf("Declared %s, which has %s.\n", d.Name, messageCount(d.Messages))
	})
}

func deleteCommand() *cobra.Command {
	return report(&cobra.Command{
		Use:     "delete DESTINATION",
		Short:   "Delete a queue or a topic, with its messages",
		Long:    "Delete a queue or a topic that has no consumers. Its messages count as dropped, and its scheduled ones are cancelled.\nThe next client to name it makes it anew.",
		Example: "  sluice delete orders\n  sluice delete /topic/prices",
	}, func(ctx context.Context, api admin.Client, args []string) (admin.Outcome, error) {
		return admin.Ask[admin.Outcome](ctx, api, http.MethodDelete, destinationPath(args[0]), nil)
	}, func(o admin.Outcome, args []string) {
		lost := messageCount(o.Count)
		if o.Jobs > 0 {
			lost += " and " + jobCount(o.Jobs)
		}
		fmt.Printf("Deleted %s with %s.\n", args[0], lost)
	})
}
