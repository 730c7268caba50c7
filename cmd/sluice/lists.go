package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/engine/admin"
	"github.com/sluicemq/sluice/engine/message"
)

// fetchPages joins pages until it has limit rows, or all for zero.
func fetchPages[T any](ctx context.Context, api admin.Client, path string, query url.Values, limit int) (all admin.Page[T], err error) {
	if limit < 0 {
		return all, errors.New("--limit is a number of rows, or 0 for all")
	}
	for all.Items = []T{}; ; query.Set("after", all.Next) {
		query.Set("limit", strconv.Itoa(admin.MaxPage))
		if limit > 0 {
			query.Set("limit", strconv.Itoa(min(limit-len(all.Items), admin.MaxPage)))
		}
		page, err := admin.Ask[admin.Page[T]](ctx, api, http.MethodGet, path+"?"+query.Encode(), nil)
		page.Items = append(all.Items, page.Items...)
		page.Missing = append(all.Missing, page.Missing...)
		all = page
		if err != nil || all.Next == "" || limit > 0 && len(all.Items) >= limit {
			return all, err
		}
	}
}

// fetchSorted sorts a long list here, since the broker would rank all of it again for each page. The first request
// also has the broker check the key, and measure the rates that it may name.
func fetchSorted[T any](ctx context.Context, api admin.Client, path string, query url.Values, order admin.Order[T]) (admin.Page[T], error) {
	all, err := fetchPages[T](ctx, api, path, query, admin.MaxPage)
	if err != nil || all.Next == "" {
		return all, err
	}
	all, err = fetchPages[T](ctx, api, path, url.Values{"filter": query["filter"]}, 0)
	all.Items = order.Sort(all.Items, query.Get("sort"))
	return all, err
}

// listCommand makes a command that prints a list of the API. Its optional last argument is the filter.
func listCommand[T any](command *cobra.Command, path func([]string) string, order admin.Order[T], heading string, cells func(T) []any) *cobra.Command {
	sort := command.Flags().String("sort", "name", "sort by `KEY`: "+strings.Join(order.Sorts(), ", "))
	limit := command.Flags().Int("limit", admin.DefaultPage, "list at most `N`; 0 lists all")
	_ = command.RegisterFlagCompletionFunc("sort", cobra.FixedCompletions(order.Sorts(), cobra.ShellCompDirectiveNoFileComp)) // The flag was defined just above.
	return report(command, func(ctx context.Context, api admin.Client, args []string) (admin.Page[T], error) {
		query := url.Values{"sort": {*sort}}
		if len(args) == strings.Count(command.Use, " ") {
			query.Set("filter", args[len(args)-1])
		}
		if *limit == 0 && *sort != "name" {
			return fetchSorted(ctx, api, path(args), query, order)
		}
		return fetchPages[T](ctx, api, path(args), query, *limit)
	}, func(page admin.Page[T], _ []string) {
		printRows(heading, page.Items, cells)
		if page.Next != "" {
			fmt.Fprintf(os.Stderr, "These are %d of %d: add a filter, or --limit 0 for all.\n", len(page.Items), page.Total)
		}
		if len(page.Missing) > 0 {
			fmt.Fprintf(os.Stderr, "The figures of shards %v are missing: see sluice cluster status.\n", page.Missing)
		}
	})
}

func always(path string) func([]string) string { return func([]string) string { return path } }

func listQueuesCommand() *cobra.Command {
	return listCommand(&cobra.Command{
		Use:     "queues [FILTER]",
		Short:   "List queues",
		Long:    "List the queues whose names contain FILTER, or match it if it has wildcards.",
		Example: "  sluice queues\n  sluice queues 'orders.>' --sort messages --limit 10\n  sluice queues --json --limit 0",
	}, always("/queues"), admin.DestinationOrder, "QUEUE MESSAGES SIZE IN-FLIGHT OLDEST CONSUMERS ENQUEUED DEQUEUED STATE", func(d admin.Destination) []any {
		state := ""
		if d.Paused {
			state = "paused"
		} else if d.Moving {
			state = "moving"
		}
		return []any{d.Name, d.Messages, byteCount(d.Bytes), d.InFlight, ago(d.Oldest), d.Consumers, d.Enqueued, d.Dequeued, state}
	})
}

func topicsCommand() *cobra.Command {
	return listCommand(&cobra.Command{
		Use:     "topics [FILTER]",
		Short:   "List topics",
		Long:    "List the topics whose names contain FILTER, or match it if it has wildcards. MESSAGES wait in their durable subscriptions.",
		Example: "  sluice topics\n  sluice topics prices --sort enqueued",
	}, always("/topics"), admin.DestinationOrder, "TOPIC MESSAGES CONSUMERS PRODUCERS ENQUEUED DEQUEUED", func(d admin.Destination) []any {
		return []any{d.Name, d.Messages, d.Consumers, d.Producers, d.Enqueued, d.Dequeued}
	})
}

func consumersCommand() *cobra.Command {
	path := func(args []string) string { return destinationPath(args[0]) + "/consumers" }
	return listCommand(&cobra.Command{
		Use:     "consumers DESTINATION [FILTER]",
		Short:   "List those who read a queue or a topic",
		Example: "  sluice consumers orders --sort in_flight\n  sluice consumers /topic/prices",
	}, path, admin.ConsumerOrder, "CONNECTION CLIENT USER PEER IN-FLIGHT ACKED LAST-ACK SELECTOR", func(c admin.Consumer) []any {
		return []any{c.Connection, c.ClientID, c.User, c.Peer, c.InFlight, c.Acked, ago(c.LastAck), c.Selector}
	})
}

func subscriptionsCommand() *cobra.Command {
	command := listCommand(&cobra.Command{
		Use:     "subscriptions [FILTER]",
		Short:   "List durable and shared subscriptions, or delete one",
		Example: "  sluice subscriptions --sort messages\n  sluice subscriptions delete 42",
		Args:    cobra.ArbitraryArgs,
	}, always("/subscriptions"), admin.SubscriptionOrder, "ID NAME CLIENT TOPICS MESSAGES OLDEST CONSUMERS SELECTOR", func(s admin.Subscription) []any {
		return []any{s.ID, s.Name, s.ClientID, firstName(s.Topics), s.Messages, ago(s.Oldest), s.Consumers, s.Selector}
	})
	command.AddCommand(report(&cobra.Command{
		Use:     "delete ID",
		Short:   "Delete a durable subscription that has no consumer, with its messages",
		Example: "  sluice subscriptions delete 42",
	}, func(ctx context.Context, api admin.Client, args []string) (admin.Outcome, error) {
		return admin.Ask[admin.Outcome](ctx, api, http.MethodDelete, admin.PathOf("subscriptions", args[0]), nil)
	}, func(o admin.Outcome, args []string) {
		fmt.Printf("Deleted subscription %s with %s.\n", args[0], messageCount(o.Count))
	}))
	return command
}

// firstName stands for a list that may be too long for a table.
func firstName(addresses []message.Address) string {
	if len(addresses) > 1 {
		return fmt.Sprintf("%s and %d more", addresses[0].Name(), len(addresses)-1)
	}
	return addresses[0].Name()
}

func connectionsCommand() *cobra.Command {
	command := listCommand(&cobra.Command{
		Use:     "connections [FILTER]",
		Short:   "List clients' connections, or close one",
		Long:    "List the connections whose id, client id, user, address or node contains FILTER.",
		Example: "  sluice connections 10.0.3.7\n  sluice connections close ID:6f1c09a2b37e45d8 --reason 'holds orders without acking'",
		Args:    cobra.ArbitraryArgs,
	}, always("/connections"), admin.ConnectionOrder, "ID CLIENT USER PEER PROTOCOL VIA CONSUMERS PRODUCERS AGE", func(c admin.Connection) []any {
		return []any{c.ID, c.ClientID, c.User, c.Peer, c.Protocol, c.Edge, c.Consumers, c.Producers, ago(c.Since)}
	})
	closer := &cobra.Command{
		Use:     "close ID",
		Short:   "Close a connection; the messages that it holds go to other consumers",
		Example: "  sluice connections close ID:6f1c09a2b37e45d8 --reason 'holds orders without acking'",
	}
	reason := closer.Flags().String("reason", "", "tell the client and the history this `TEXT`")
	command.AddCommand(report(closer, func(ctx context.Context, api admin.Client, args []string) (admin.Outcome, error) {
		return admin.Ask[admin.Outcome](ctx, api, http.MethodPost, admin.PathOf("connections", args[0])+"/close", admin.Closing{Reason: *reason})
	}, func(_ admin.Outcome, args []string) { fmt.Printf("Closed %s.\n", args[0]) }))
	return command
}

func transactionsCommand() *cobra.Command {
	command := listCommand(&cobra.Command{
		Use:     "transactions [FILTER]",
		Short:   "List XA transactions that are in doubt, or resolve one",
		Long:    "List the XA transactions that are prepared, and wait to be told how they end. Resolve one only if its transaction manager never will.",
		Example: "  sluice transactions --sort oldest\n  sluice transactions commit 131077:0a0b:0c",
		Args:    cobra.ArbitraryArgs,
	}, always("/transactions"), admin.TransactionOrder, "XID CLIENT USER AGE", func(t admin.Transaction) []any {
		return []any{string(t.XID), t.ClientID, t.User, ago(t.Prepared)}
	})
	command.AddCommand(
		resolveCommand("commit", "Committed", "Commit a transaction that is in doubt"),
		resolveCommand("rollback", "Rolled back", "Roll back a transaction that is in doubt"),
	)
	return command
}

func resolveCommand(verb, did, short string) *cobra.Command {
	return report(&cobra.Command{Use: verb + " XID", Short: short, Example: "  sluice transactions " + verb + " 131077:0a0b:0c"},
		func(ctx context.Context, api admin.Client, args []string) (admin.Outcome, error) {
			return admin.Ask[admin.Outcome](ctx, api, http.MethodPost, admin.PathOf("transactions", args[0])+"/"+verb, nil)
		}, func(_ admin.Outcome, args []string) { fmt.Printf("%s %s.\n", did, args[0]) })
}
