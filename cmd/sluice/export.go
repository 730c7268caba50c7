package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/engine/admin"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/message/record"
	"github.com/sluicemq/sluice/internal/client"
	"github.com/sluicemq/sluice/internal/handover"
	"github.com/sluicemq/sluice/internal/lifecycle"
)

// bulkWindow is how many messages export and import keep on their way.
const bulkWindow = 8192

func exportCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "export QUEUE",
		Short: "Print a queue's messages as JSON lines, whole",
		Long: `Print each of a queue's messages as a line of JSON, from which sluice import can make it again. Nothing is consumed.
It covers what is in the queue when it starts, also what consumers hold, unless they acknowledge it first.`,
		Example: `  sluice export ActiveMQ.DLQ > dead.jsonl
  sluice export orders --selector "region = 'eu'" | jq -r .body`,
		ValidArgsFunction: completeDestination,
	}
	selector := selectorFlag(command)
	return connectedCommand(command, "", func(ctx context.Context, connect func() (*client.Conn, error), args []string) error {
		queue, err := admin.ReadAddressOf(message.Queue, args[0])
		if err != nil {
			return err
		}
		conn, err := connectToSluice(ctx, connect, "receive --json")
		if err != nil {
			return err
		}
		defer conn.Drop()
		count, err := export(ctx, conn, client.Subscription{From: string(queue), Selector: *selector})
		if err == nil {
			err = handover.Await(ctx, os.Stdout)
		}
		if err != nil {
			return fmt.Errorf("the export is not complete: %w", err)
		}
		_ = conn.Close() // A browser has nothing to hand back.
		fmt.Fprintf(os.Stderr, "Exported %s from %s.\n", messageCount(count), printable(admin.NameOf(queue)))
		return nil
	})
}

// connectToSluice readies the process for bulk work. Otherwise is the command that does the nearest thing with any broker.
func connectToSluice(ctx context.Context, connect func() (*client.Conn, error), otherwise string) (*client.Conn, error) {
	const noLimit = 1 << 40
	go func() { _ = lifecycle.Memory(noLimit).Run(ctx) }() // Messages pass through a heap that keeps little. It cannot fail.
	conn, err := connect()
	if err == nil && !conn.HasStoredForm() {
		conn.Drop()
		return nil, fmt.Errorf("this command needs a STOMP port of Sluice: for any other, use sluice %s", otherwise)
	}
	return conn, err
}

// export prints each message as it arrives, so that it keeps only one in memory however long they are.
func export(ctx context.Context, conn *client.Conn, from client.Subscription) (int, error) {
	from.ID, from.Ack, from.Prefetch = "1", client.AckAuto, bulkWindow
	from.Browse, from.Whole, from.Stored = true, true, true
	out, count := bufio.NewWriterSize(os.Stdout, handover.ReadSize), 0
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	finished := make(chan struct{})
	from.Deliver = func(m *client.Message) {
		var err error
		if m.End {
			err = out.Flush()
		} else {
			err = printRecord(out, m, false)
			count++
		}
		if err != nil {
			fail(err)
		} else if m.End && ctx.Err() == nil {
			close(finished)
		}
	}
	if err := conn.Subscribe(from); err != nil {
		return 0, err
	}
	select {
	case <-finished:
		return count, nil
	case <-conn.Life().Done():
		return 0, context.Cause(conn.Life())
	case <-ctx.Done():
		return 0, context.Cause(ctx)
	}
}

func printRecord(out io.Writer, m *client.Message, redelivered bool) error {
	if m.Fault != nil {
		return m.Fault
	}
	r := record.Of(m.Model)
	r.ID, r.Redelivered = m.ID, redelivered
	return r.Write(out)
}
