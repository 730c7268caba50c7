package main

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/sluicemq/sluice/collector/sqlclient"
	"github.com/sluicemq/sluice/internal/config"
)

func sqlCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   `sql ["QUERY"]`,
		Short: "Query the history",
		Long: "Run ClickHouse queries, separated by semicolons, on the history that `sluice up` or `sluice collect` keeps.\n" +
			"Without a query, it prompts on a terminal and otherwise reads standard input." + aboutSettings,
		Example: `  sluice sql
  sluice sql "SELECT destination, depth, in_rate, out_rate FROM queues"
  sluice sql --format CSVWithNames < report.sql > report.csv`,
		RunE: func(command *cobra.Command, args []string) error {
			if len(args) > 1 {
				return errors.New(`give one query, in quotes: sluice sql "SELECT * FROM events"`)
			}
			c, err := config.Load(command.Flags())
			if err != nil {
				return err
			}
			client := sqlclient.Client{Servers: c.URLs, Format: cmp.Or(c.Format, "TabSeparated")}
			if isTerminal(os.Stdout) {
				client.Format = cmp.Or(c.Format, "PrettyCompact")
			}
			return runSQL(command.Context(), client, args)
		},
	}
	config.AddFlags(command.Flags(), config.SQL)
	return command
}

func runSQL(ctx context.Context, client sqlclient.Client, args []string) error {
	switch {
	case len(args) == 0 && isTerminal(os.Stdin):
		return prompt(ctx, client)
	case len(args) == 1 && args[0] != "-":
		return client.Run(ctx, args[0], os.Stdout)
	}
	script, err := io.ReadAll(os.Stdin)
	if err != nil {
		return err
	}
	return client.Run(ctx, string(script), os.Stdout)
}

func prompt(ctx context.Context, client sqlclient.Client) error {
	terminal := int(os.Stdin.Fd())
	before, err := term.MakeRaw(terminal)
	if err != nil {
		return err
	}
	screen := sqlclient.Screen{Keys: os.Stdin, Out: os.Stdout}
	screen.Width, screen.Height, _ = term.GetSize(terminal) // Zero stands for the usual size.
	return errors.Join(client.Prompt(ctx, screen), term.Restore(terminal, before))
}
