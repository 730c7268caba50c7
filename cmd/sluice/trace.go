package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/collector/tracing"
	"github.com/sluicemq/sluice/engine/admin"
)

const stepTime = "2006-01-02 15:04:05.000"

func traceCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "trace SEARCH",
		Short: "Show where a message went",
		Long: "Show each step of the messages that had a header's value, and where they are now. SEARCH is NAME=VALUE, or else a\n" +
			"message id, a correlation id or a group. It asks the history that `sluice up` or `sluice collect` keeps.",
		Example: "  sluice trace orderId=4711\n  sluice trace ID:6f1c09a2b37e45d8:7 --json",
	}
	limit := command.Flags().Int("limit", tracing.DefaultLimit, "show the latest `N` messages")
	asJSON := command.Flags().Bool("json", false, "print a line of JSON for each step")
	digest := command.Flags().Bool("digest", false, "print only the digests that stand for SEARCH in SQL")
	return adminCommand(command, func(ctx context.Context, api admin.Client, args []string) error {
		query := url.Values{"q": args, "limit": {strconv.Itoa(*limit)}}
		answer, err := admin.Ask[tracing.Answer](ctx, api, http.MethodGet, "/trace?"+query.Encode(), nil)
		switch {
		case err != nil:
			return err
		case *digest && len(answer.Digests) > 0:
			fmt.Println(strings.Join(answer.Digests, ","))
			return nil
		case *asJSON:
			err = printTraceLines(answer)
		default:
			printTrace(answer)
		}
		return cmp.Or(err, printCaveats(answer, args[0]))
	})
}

func printTrace(answer tracing.Answer) {
	for i, m := range answer.Messages {
		if i > 0 {
			fmt.Println()
		}
		fmt.Printf("Message %s\n", printable(cmp.Or(m.ID, "with an unknown id")))
		printRows("TIME EVENT DESTINATION CLIENT USER PEER DETAIL", m.Steps, func(s tracing.Step) []any {
			return []any{s.Time.Local().Format(stepTime), s.Event, s.Destination, s.ClientID, s.User, s.Peer, detailOf(s)}
		})
		if m.Omitted > 0 {
			fmt.Printf("%d steps in the middle are left out. SQL has them: SELECT * FROM trace WHERE message = %d\n", m.Omitted, m.Number)
		}
		for _, gap := range m.Gaps {
			fmt.Printf("Gap: steps may be missing %s.\n", describeGap(gap))
		}
		for _, c := range m.Now {
			fmt.Printf("Now: %s.\n", printable(c.Summary))
		}
	}
}

func detailOf(s tracing.Step) string {
	var parts []string
	for _, part := range [][2]string{{"subscription ", s.Subscription}, {"copied from ", s.Source}, {"to ", s.Target}, {"", s.Reason}} {
		if part[1] != "" {
			parts = append(parts, part[0]+part[1])
		}
	}
	for _, name := range slices.Sorted(maps.Keys(s.Headers)) {
		parts = append(parts, name+"="+s.Headers[name])
	}
	return strings.Join(parts, ", ")
}

func describeGap(gap tracing.Gap) string {
	return printable(fmt.Sprintf("at %s between %s and %s: %s", cmp.Or(gap.Destination, "any destination"),
		gap.Began.Local().Format(stepTime), gap.Ended.Local().Format(stepTime), gap.Reason))
}

// traceLine is a line of JSON that is no step, in the shape of one.
type traceLine struct {
	tracing.Step
	Ended   time.Time `json:"ended,omitzero"`
	State   string    `json:"state,omitempty"`
	Summary string    `json:"summary,omitempty"`
}

// printTraceLines gives the gaps of the whole search first, so that the last line says where a message is.
func printTraceLines(answer tracing.Answer) error {
	var lines []traceLine
	addGaps := func(gaps []tracing.Gap, id string) {
		for _, gap := range gaps {
			lines = append(lines, traceLine{Ended: gap.Ended,
				Step: tracing.Step{Time: gap.Began, Event: "gap", Destination: gap.Destination, Reason: gap.Reason, MessageID: id}})
		}
	}
	if len(answer.Messages) == 0 {
		addGaps(answer.Gaps, "")
	}
	for _, m := range answer.Messages {
		for _, s := range m.Steps {
			lines = append(lines, traceLine{Step: s})
		}
		addGaps(m.Gaps, m.ID)
		for _, c := range m.Now {
			lines = append(lines, traceLine{State: c.State, Summary: c.Summary,
				Step: tracing.Step{Time: c.Since, Event: "now", Destination: c.Destination, Subscription: c.Subscription, MessageID: m.ID}})
		}
	}
	out := json.NewEncoder(os.Stdout)
	for _, line := range lines {
		if err := out.Encode(line); err != nil {
			return err
		}
	}
	return nil
}

// printCaveats says what the answer may lack. Finding nothing is an error.
func printCaveats(answer tracing.Answer, search string) error {
	if answer.More {
		fmt.Fprintln(os.Stderr, "Earlier messages match too: raise --limit, or use another header.")
	}
	if answer.Warning != "" {
		fmt.Fprintf(os.Stderr, "The latest steps may be missing: %s\n", printable(answer.Warning))
	}
	if len(answer.Messages) > 0 {
		if n := len(answer.Gaps); n > 0 {
			fmt.Fprintf(os.Stderr, "Other messages may match, since the trace has gaps. The latest is %s.\n", describeGap(answer.Gaps[n-1]))
		}
		return nil
	}
	for _, gap := range answer.Gaps {
		fmt.Fprintf(os.Stderr, "The trace has a gap %s.\n", describeGap(gap))
	}
	if answer.Since.IsZero() {
		return errors.New("the trace is empty: it has the messages that a Sluice takes while a collector watches it")
	}
	return fmt.Errorf("no message has had %.200q since %s, when the trace begins", search, answer.Since.Local().Format(stepTime))
}
