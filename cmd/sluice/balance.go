package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/engine/admin"
)

func queuesCommand() *cobra.Command {
	command := &cobra.Command{Use: "queues", Short: "List the queues and topics, each with its shard", Example: "  sluice cluster queues"}
	asJSON := command.Flags().Bool("json", false, "print JSON")
	return adminCommand(command, func(ctx context.Context, api admin.Client, _ []string) error {
		queues, err := api.Queues(ctx)
		if err != nil {
			return err
		}
		slices.SortStableFunc(queues, func(a, b admin.Queue) int { return strings.Compare(a.Name, b.Name) })
		if *asJSON {
			return json.NewEncoder(os.Stdout).Encode(queues)
		}
		return printQueues(os.Stdout, queues)
	})
}

// stayedAfter is how long a move may show no sign of life before it counts as given up.
const stayedAfter = 5 * time.Second

func moveCommand() *cobra.Command {
	return adminCommand(&cobra.Command{
		Use:   "move QUEUE SHARD",
		Short: "Move a queue, or topic://NAME, to another shard",
		Long: `Move a queue or a topic, and any that are kept with it, to another shard, and wait until that is done.

It stays in use meanwhile, and keeps its messages and their order. Ctrl-C ends the wait, not the move.`,
		Example: "  sluice cluster move orders 2\n  sluice cluster move topic://prices 3",
	}, func(ctx context.Context, api admin.Client, args []string) error {
		address := admin.PlacedAddress(args[0])
		if err := address.Check(); err != nil {
			return err
		}
		name := admin.PlacedName(address)
		to, err := strconv.Atoi(args[1])
		if err != nil {
			return fmt.Errorf("%.40q is not a shard's number: see `sluice cluster status`", args[1])
		}
		if _, err := api.Move(ctx, name, to); err != nil {
			return err
		}
		for show, lastMoving := (news{}), time.Now(); ; {
			queues, err := api.Queues(ctx)
			if err != nil {
				return err
			}
			at := slices.IndexFunc(queues, func(q admin.Queue) bool { return q.Name == name && (q.Shard != to || q.Moving()) })
			if at < 0 {
				fmt.Printf("%s is on shard %d.\n", name, to)
				return nil
			} else if q := queues[at]; q.LeavingFor != 0 {
				show.update(admin.Status{Moves: []admin.Relocation{{Kind: admin.MoveQueue, Queue: name, From: q.Shard, Shard: to, Bytes: q.Bytes}}})
			}
			if slices.ContainsFunc(queues, admin.Queue.Moving) {
				lastMoving = time.Now()
			} else if time.Since(lastMoving) > stayedAfter {
				return fmt.Errorf("%s has stayed on shard %d: a topic moves only when its subscribers have acknowledged all that it has sent", name, queues[at].Shard)
			}
			if err := wait(ctx); err != nil {
				return err
			}
		}
	})
}

func rebalanceCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "rebalance",
		Short: "Show the plan for evening out the nodes, and follow it to its end",
		Long: `Show the moves of queues, replicas and leaders that would even out the nodes, and follow them to their end.

The cluster makes them by itself too, but waits to see whether an imbalance lasts. This command ends that wait.`,
		Example: "  sluice cluster rebalance --plan\n  sluice cluster rebalance",
	}
	planOnly := command.Flags().Bool("plan", false, "only show the moves that are planned or under way")
	return adminCommand(command, func(ctx context.Context, api admin.Client, _ []string) error {
		show, start := news{}, api.Rebalance
		if *planOnly {
			start = api.Status
		}
		status, err := start(ctx)
		for ; err == nil; status, err = api.Status(ctx) {
			if status.Leader == "" && *planOnly {
				return leaderless(status)
			}
			show.update(status)
			if *planOnly || !status.Rebalancing {
				if len(status.Moves) == 0 || !*planOnly {
					fmt.Println("Nothing is left to move.")
				}
				return nil
			}
			if err := wait(ctx); err != nil {
				return err
			}
		}
		return err
	})
}

// news prints each state of a move once.
type news map[string]bool

func (n news) update(status admin.Status) {
	for _, m := range status.Moves {
		if line := describeMove(status, m); !n[line] {
			n[line] = true
			fmt.Println(printable(line))
		}
	}
}
