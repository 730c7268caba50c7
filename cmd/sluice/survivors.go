package main

import (
	"context"
	"fmt"
	"os"

	"github.com/sluicemq/sluice/engine"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/internal/config"
)

// restoreMembers makes a data directory from those of stopped members.
func restoreMembers(ctx context.Context, dirs []string, c *config.Config, onlyCheck bool) error {
	survivors, err := engine.OpenSurvivors(dirs)
	if err != nil {
		return err
	}
	defer survivors.Close()
	if err := printCopies(survivors); err != nil {
		return err
	}
	if onlyCheck {
		printShortfalls(survivors.Shards, nil)
		return nil
	}
	var meter meter
	done, err := survivors.Restore(ctx, c.Data, c.Name, meter.showBytes)
	meter.end()
	if err != nil {
		return err
	}
	printShortfalls(survivors.Shards, done.Stale)
	printReconciled(done)
	var messages int64
	for _, n := range done.Messages {
		messages += n
	}
	fmt.Printf(`
%[1]s now has %[2]d messages, and is the first node of a new cluster. Next:
  1. Keep the members of cluster %[3]s stopped. They can join the new one only with an empty --data.
  2. Run: sluice node --data %[1]s --cluster HOST:PORT
  3. Restart each gateway with --nodes HOST:PORT.
  4. Restart the collector only if its --broker now names no gateway or node, or if it has --nodes.
`, c.Data, messages, survivors.Cluster())
	return nil
}

func printCopies(survivors *engine.Survivors) error {
	fmt.Printf("These are the copies of cluster %s.\n\n", survivors.Cluster())
	table := newTable(os.Stdout)
	fmt.Fprintln(table, "SHARD\tDIRECTORY\tTERM\tENTRY\tLAST WRITTEN\tSIZE\tUSE")
	for id, shard := range survivors.Shards {
		if len(shard.Copies) == 0 {
			fmt.Fprintf(table, "%d\t-\t-\t-\t-\t-\tmissing\n", id)
		}
		for i, c := range shard.Copies {
			use, written := "no", "-"
			if i == 0 {
				use = "newest"
			}
			if !c.Written.IsZero() {
				written = c.Written.UTC().Format("2006-01-02T15:04:05.000Z")
			}
			fmt.Fprintf(table, "%d\t%s\t%d\t%d\t%s\t%s\t%s\n", id, printable(c.Dir), c.Last.Term, c.Last.Index, written, mebibytes(c.Bytes), use)
		}
	}
	fmt.Fprintln(table)
	return table.Flush()
}

// printShortfalls says of each shard what may be lost.
func printShortfalls(shards []engine.ShardCopies, stale map[link.ShardID]bool) {
	for id, shard := range shards {
		for _, fault := range shard.Unusable {
			fmt.Printf("Shard %d has a copy that cannot be used, in %s\n", id, printable(fault))
		}
		switch {
		case len(shard.Copies) == 0 && link.ShardID(id) == link.Home:
			fmt.Printf("Shard %d is missing: the users, policies, profiles, topics and subscriptions are lost.\n", id)
		case len(shard.Copies) == 0:
			fmt.Printf("Shard %d is missing: its queues start empty, and its part of every transaction is lost.\n", id)
		case shard.Complete():
			fmt.Printf("Shard %d has all that it confirmed.\n", id)
		case stale[link.ShardID(id)]:
			fmt.Printf("Shard %d is too far behind the others: it lacks its part of transactions that they keep, or messages that they passed to it.\n", id)
		default:
			fmt.Printf("Shard %d may lack what was confirmed after its copy was last written. Its messages are marked as redelivered.\n", id)
		}
	}
}

func printReconciled(done engine.Reconciled) {
	for _, line := range []struct {
		count int
		text  string
	}{
		{done.Finished, "Transactions that were completed on the shards that were behind"},
		{done.Withdrawn, "Transactions that were withdrawn, because only a part of them survived"},
		{done.DeadLettered, "Their messages that are now dead letters"},
		{done.Gone, "Their messages that had already been consumed or passed on"},
		{done.Resent, "Messages between shards that are sent again"},
	} {
		if line.count > 0 {
			fmt.Printf("%s: %d.\n", line.text, line.count)
		}
	}
}
