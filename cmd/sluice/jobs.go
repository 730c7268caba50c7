package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/engine/admin"
)

func jobsCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "jobs [FILTER]",
		Short: "List scheduled messages, or cancel them",
		Long: "List the scheduled messages whose destination contains FILTER, or matches it if it has wildcards.\n" +
			"They are shown in the order of their times. With --limit 0 the first is thus the next to fire.",
		Example: "  sluice jobs orders\n  sluice jobs cancel orders ID:6f1c09a2b37e45d8:7\n  sluice jobs cancel orders --all",
		Args:    cobra.ArbitraryArgs,
	}
	limit := command.Flags().Int("limit", admin.DefaultPage, "list at most `N`; 0 lists all")
	command.AddCommand(cancelJobsCommand())
	return report(command, func(ctx context.Context, api admin.Client, args []string) (admin.Page[admin.Job], error) {
		page, err := fetchPages[admin.Job](ctx, api, "/jobs", url.Values{"filter": args}, *limit)
		slices.SortStableFunc(page.Items, func(a, b admin.Job) int { return cmp.Compare(a.Due, b.Due) })
		return page, err
	}, func(page admin.Page[admin.Job], _ []string) {
		printRows("ID DESTINATION DUE SIZE FIRED REPEATS", page.Items, func(job admin.Job) []any {
			return []any{job.ID, job.Destination, time.UnixMilli(job.Due).Format(time.RFC3339), byteCount(job.Size), job.Fired, repeatsOf(job)}
		})
		if page.Next != "" {
			fmt.Fprintf(os.Stderr, "These are %d of %d, and others may be due sooner: add a filter, or --limit 0 for all.\n", len(page.Items), page.Total)
		}
		if len(page.Missing) > 0 {
			fmt.Fprintf(os.Stderr, "The jobs of shards %v are missing: see sluice cluster status.\n", page.Missing)
		}
	})
}

func repeatsOf(job admin.Job) string {
	var parts []string
	if job.Cron != "" {
		parts = append(parts, "cron "+job.Cron)
	}
	if period := time.Duration(job.Period) * time.Millisecond; job.Repeat < 0 {
		parts = append(parts, fmt.Sprint("every ", period))
	} else if job.Repeat > 0 {
		parts = append(parts, fmt.Sprintf("%d more, every %s", job.Repeat, period))
	}
	return strings.Join(parts, ", then ")
}

func cancelJobsCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "cancel DESTINATION [ID]",
		Short:   "Cancel one scheduled message of a queue or a topic, or all of them",
		Long:    "Cancel one scheduled message of a queue or a topic, or all of them. They count as dropped. Copies that have fired stay.",
		Example: "  sluice jobs cancel orders ID:6f1c09a2b37e45d8:7\n  sluice jobs cancel /topic/prices --all",
	}
	all := command.Flags().Bool("all", false, "cancel every job of the destination")
	return report(command, func(ctx context.Context, api admin.Client, args []string) (admin.Outcome, error) {
		path := destinationPath(args[0])
		switch {
		case *all && len(args) == 1:
			path += "/jobs"
		case !*all && len(args) == 2 && args[1] != "":
			path += admin.PathOf("jobs", args[1])
		default:
			return admin.Outcome{}, errors.New("give either a job's ID or --all")
		}
		return admin.Ask[admin.Outcome](ctx, api, http.MethodDelete, path, nil)
	}, func(o admin.Outcome, _ []string) { fmt.Printf("Cancelled %s.\n", jobCount(o.Count)) })
}

func jobCount(n int64) string {
	return strings.Replace(messageCount(n), "message", "scheduled message", 1)
}
