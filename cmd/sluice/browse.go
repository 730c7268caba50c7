package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"maps"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/engine/admin"
	"github.com/sluicemq/sluice/engine/message"
)

func browseCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "browse QUEUE",
		Short:   "Show a queue's messages without consuming them",
		Example: "  sluice browse orders\n  sluice browse ActiveMQ.DLQ --selector \"region = 'eu'\" --body-bytes 4096 --json",
	}
	selector := selectorFlag(command)
	limit := command.Flags().Int("limit", 20, "show at most `N`; 0 shows all")
	bodyBytes := command.Flags().Int("body-bytes", 200, "show `N` bytes of each body")
	return report(command, func(ctx context.Context, api admin.Client, args []string) (admin.Page[admin.Message], error) {
		queue, err := admin.ReadAddressOf(message.Queue, args[0])
		if err != nil {
			return admin.Page[admin.Message]{}, err
		}
		query := url.Values{"selector": {*selector}, "body_bytes": {strconv.Itoa(*bodyBytes)}}
		return fetchPages[admin.Message](ctx, api, admin.DestinationPath(queue)+"/messages", query, *limit)
	}, func(page admin.Page[admin.Message], _ []string) {
		out := bufio.NewWriter(os.Stdout)
		for _, m := range page.Items {
			printBrowsed(out, m)
		}
		_ = out.Flush() // A failure to print has nowhere to be reported.
		fmt.Fprintf(os.Stderr, "Showed %d of %s.\n", len(page.Items), messageCount(page.Total))
	})
}

func selectorFlag(command *cobra.Command) *string {
	return command.Flags().String("selector", "", "only the messages that match this `SELECTOR`")
}

func printBrowsed(out io.Writer, m admin.Message) {
	facts := []string{printable(m.ID), byteCount(m.Size), fmt.Sprint("priority ", m.Priority)}
	if m.Timestamp != 0 {
		facts = append(facts, "sent "+ago(m.Timestamp)+" ago")
	}
	if m.InFlight {
		facts = append(facts, "in flight")
	}
	fmt.Fprintln(out, strings.Join(facts, ", "))
	fmt.Fprintf(out, "  place %s\n", m.Place)
	if m.Origin != "" {
		fmt.Fprintf(out, "  dead letter from %s: %s\n", printable(string(m.Origin)), printable(m.Reason))
	}
	for _, name := range slices.Sorted(maps.Keys(m.Headers)) {
		fmt.Fprintf(out, "  %s: %s\n", printable(name), printable(m.Headers[name]))
	}
	body := printable(m.Body)
	if m.Base64 {
		body = "(base64) " + body
	}
	if m.Truncated {
		body += "..."
	}
	fmt.Fprintf(out, "  %s\n\n", body)
}
