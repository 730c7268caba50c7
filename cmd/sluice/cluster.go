package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/engine/admin"
	"github.com/sluicemq/sluice/internal/config"
)

const progressEvery = 200 * time.Millisecond

func clusterCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "cluster",
		Short: "Show and balance a cluster, or take a node out of it",
		Args:  cobra.NoArgs,
		RunE:  func(command *cobra.Command, _ []string) error { return command.Help() },
	}
	command.AddCommand(statusCommand(), drainCommand(), removeCommand(), queuesCommand(), moveCommand(), rebalanceCommand())
	return command
}

// adminCommand makes a command that uses the API. It takes the arguments in its Use, those in brackets optionally.
func adminCommand(command *cobra.Command, run func(context.Context, admin.Client, []string) error) *cobra.Command {
	config.AddFlags(command.Flags(), config.Admin)
	command.RunE = func(command *cobra.Command, args []string) error {
		if most := strings.Count(command.Use, " "); len(args) > most || len(args) < most-strings.Count(command.Use, "[") {
			return fmt.Errorf("write it as: %s %s", command.Parent().CommandPath(), command.Use)
		}
		c, err := config.Load(command.Flags())
		if err != nil {
			return err
		}
		return run(command.Context(), admin.Client{URLs: c.URLs}, args)
	}
	return command
}

func statusCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "status",
		Short:   "List the nodes, the shards and the moves under way",
		Long:    "List the nodes and shards as the one at --url sees them. The exit status is 1 while a shard has no leader, or a node is down or cannot write.",
		Example: "  sluice cluster status --url node1:8161,node2:8161",
	}
	asJSON := command.Flags().Bool("json", false, "print JSON")
	return adminCommand(command, func(ctx context.Context, api admin.Client, _ []string) error {
		status, err := api.Status(ctx)
		if err != nil {
			return err
		}
		status = withProcesses(ctx, api, status)
		if *asJSON {
			err = json.NewEncoder(os.Stdout).Encode(status)
		} else {
			err = cmp.Or(printStatus(os.Stdout, status), printProcesses(os.Stdout, status.Processes))
		}
		return cmp.Or(err, leaderless(status), unhealthy(status))
	})
}

func unhealthy(status admin.Status) error {
	if ailing := ailments(status); ailing != "" {
		return errors.New(printable(ailing))
	}
	return nil
}

func leaderless(status admin.Status) error {
	if status.Leader == "" {
		return errors.New("no leader: " + printable(status.Problem))
	}
	for _, shard := range status.Shards {
		if shard.Leader == "" {
			return fmt.Errorf("shard %d has no leader: %s", shard.ID, printable(shard.Problem))
		}
	}
	return nil
}

func drainCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "drain NODE",
		Short: "Move a node's data and leadership to the others",
		Long: `Move a node's data and leadership to the others, and wait until that is done. NODE is a name, address or id.

The node stays a member and goes on serving its clients. Ctrl-C ends the wait, not the move.`,
		Example: "  sluice cluster drain node2\n  sluice cluster drain node2 --undo",
	}
	undo := command.Flags().Bool("undo", false, "let the node hold data again")
	return adminCommand(command, func(ctx context.Context, api admin.Client, args []string) error {
		if *undo {
			_, err := api.Steer(ctx, args[0], admin.Stay)
			if err == nil {
				fmt.Printf("%s may hold data again.\n", args[0])
			}
			return err
		}
		_, err := drain(ctx, api, args[0])
		return err
	})
}

func removeCommand() *cobra.Command {
	return adminCommand(&cobra.Command{
		Use:   "remove NODE",
		Short: "Drain a node, and then take it out of the cluster",
		Long: `Drain a node, and then take it out of the cluster for good. NODE is a name, address or id.

A node that is running stops by itself. One that is dead can be removed too.`,
		Example: "  sluice cluster remove node2",
	}, func(ctx context.Context, api admin.Client, args []string) error {
		m, err := drain(ctx, api, args[0])
		if err == nil {
			_, err = api.Steer(ctx, m.ID, admin.Leave)
		}
		if err == nil {
			fmt.Printf("%s has been removed.\n", printable(m.Name))
		}
		return err
	})
}

// drain shows the progress of a node's data until none is left there.
func drain(ctx context.Context, api admin.Client, node string) (m admin.Member, err error) {
	status, err := api.Steer(ctx, node, admin.Drain)
	for shown := ""; err == nil; status, err = api.Status(ctx) {
		found := status.Find(cmp.Or(m.ID, node))
		if len(found) == 0 {
			return m, fmt.Errorf("%s has left the cluster meanwhile", node)
		}
		m = found[0]
		if m.Replicas == 0 {
			fmt.Printf("%s holds no data any more.\n", printable(m.Name))
			if kept := status.Voters(); kept < status.Replicas {
				fmt.Printf("The cluster has %d of the %d replicas that it wants: join another node.\n", kept, status.Replicas)
			}
			return m, nil
		} else if !m.Draining {
			return m, fmt.Errorf("the drain of %s has been undone meanwhile", node)
		}
		if now := progress(status); now != shown {
			shown = now
			fmt.Fprintf(os.Stderr, "draining %s: %s\n", printable(m.Name), printable(now))
		}
		if err := wait(ctx); err != nil {
			return m, err
		}
	}
	return m, err
}

func progress(status admin.Status) string {
	for _, m := range status.Moves {
		if m.Kind == admin.AddReplica {
			return describeMove(status, m)
		}
	}
	for _, shard := range status.Shards {
		if shard.Problem != "" {
			return fmt.Sprintf("shard %d: %s", shard.ID, shard.Problem)
		}
	}
	return "moving its replicas"
}

// wait pauses between two looks at a change that goes on without us.
func wait(ctx context.Context) error {
	select {
	case <-time.After(progressEvery):
		return nil
	case <-ctx.Done():
		return errors.New("stopped waiting; the move goes on, and `sluice cluster status` shows how far it is")
	}
}
