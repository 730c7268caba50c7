package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/engine/admin"
	"github.com/sluicemq/sluice/engine/dialect"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/policy"
	"github.com/sluicemq/sluice/internal/config"
	"github.com/sluicemq/sluice/internal/units"
)

func policyCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "policy",
		Short: "Show and change how queues and topics behave",
		Long: `A change applies to the whole cluster at once, and lasts until the next: a config file that has not been edited does not undo it.
PATTERN is for queues, unless it begins with /topic/ or topic://.`,
		Example: `  sluice policy list
  sluice policy set 'orders.>' --max-bytes 1GiB --nack-retries 5
  sluice policy set '/topic/prices.*' --retain 1
  sluice policy list orders.eu`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error { return command.Help() },
	}
	command.AddCommand(
		report(&cobra.Command{Use: "list [DESTINATION]", Short: "List the policies in force and where they came from, or those that decide about one destination"},
			func(ctx context.Context, api admin.Client, args []string) (admin.PolicyList, error) {
				return admin.Ask[admin.PolicyList](ctx, api, http.MethodGet, "/policies?destination="+url.QueryEscape(optional(args, 0)), nil)
			}, printPolicies),
		setPolicyCommand(),
		report(&cobra.Command{Use: "remove PATTERN", Short: "Remove a policy"},
			func(ctx context.Context, api admin.Client, args []string) (admin.PolicyList, error) {
				return admin.Ask[admin.PolicyList](ctx, api, http.MethodDelete, policyPath(args[0]), nil)
			}, printPolicies),
		replacePoliciesCommand(),
	)
	return command
}

func policyPath(pattern string) string {
	return admin.PathOf("policies", string(dialect.ReadAddress(message.Queue, pattern)))
}

func setPolicyCommand() *cobra.Command {
	command := &cobra.Command{Use: "set PATTERN", Short: "Add a policy, or change some of its settings"}
	for _, key := range policy.Keys() {
		command.Flags().String(key, "", "set it to `VALUE`, written as in a config file")
	}
	unset := command.Flags().StringSlice("unset", nil, "take this `SETTING` out of the policy; repeat for more")
	return report(command, func(ctx context.Context, api admin.Client, args []string) (admin.PolicyList, error) {
		change := admin.PolicyChange{Set: admin.Settings{}, Unset: *unset}
		for _, key := range policy.Keys() {
			if flag := command.Flag(key); flag.Changed {
				change.Set[key] = flag.Value.String()
			}
		}
		return admin.Ask[admin.PolicyList](ctx, api, http.MethodPatch, policyPath(args[0]), change)
	}, printPolicies)
}

func replacePoliciesCommand() *cobra.Command {
	command := report(&cobra.Command{Use: "replace FILE", Short: "Replace all policies with those of a config file, or of - for standard input"},
		func(ctx context.Context, api admin.Client, args []string) (list admin.PolicyList, err error) {
			text, err := readProfile(args[0])
			if err != nil {
				return list, err
			}
			set, err := config.PoliciesOf(text)
			if err != nil {
				return list, fmt.Errorf("%s: %w", args[0], err)
			}
			return admin.Ask[admin.PolicyList](ctx, api, http.MethodPut, "/policies", admin.ListPolicies(set.Written(), nil))
		}, printPolicies)
	command.ValidArgsFunction = nil // The shell then completes file names.
	return command
}

// readable writes a size with a unit. The API gives it as a number of bytes.
func readable(key, value string) string {
	if bytes, err := units.Size(value); err == nil && bytes > 0 && (key == "max-bytes" || key == "max-pending") {
		return units.FormatSize(bytes)
	}
	return value
}

func printPolicies(list admin.PolicyList, _ []string) {
	if len(list.Policies) == 0 {
		fmt.Println("No policy applies, so every setting has its default.")
		return
	}
	printRows("PATTERN FROM AGE SETTINGS", list.Policies, func(p admin.Policy) []any {
		var settings []string
		for _, key := range slices.Sorted(maps.Keys(p.Settings)) {
			settings = append(settings, key+"="+readable(key, p.Settings[key]))
		}
		from := strings.TrimSpace(string(p.Source) + " " + p.By)
		return []any{p.Pattern, cmp.Or(from, "an earlier release"), ago(p.Changed), strings.Join(settings, " ")}
	})
}
