package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/collector"
	"github.com/sluicemq/sluice/engine/admin"
	"github.com/sluicemq/sluice/engine/dialect"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/internal/certs"
	"github.com/sluicemq/sluice/internal/config"
)

const completionPatience = 2 * time.Second

// addOperating adds the commands that work on a running broker's messages and clients.
func addOperating(root *cobra.Command) {
	root.AddGroup(&cobra.Group{ID: "broker", Title: "The broker:"}, &cobra.Group{ID: "messages", Title: "Messages and clients:"})
	root.AddCommand(backupCommand(), restoreCommand(), configCommand())
	for _, command := range root.Commands() {
		command.GroupID = "broker"
	}
	for _, command := range []*cobra.Command{
		sendCommand(), receiveCommand(), browseCommand(), traceCommand(), exportCommand(), importCommand(),
		listQueuesCommand(), topicsCommand(), consumersCommand(), subscriptionsCommand(), connectionsCommand(),
		transactionsCommand(), jobsCommand(), bridgeCommand(),
		purgeCommand(), moveMessagesCommand(), replayCommand(), pauseCommand(true), pauseCommand(false), declareCommand(), deleteCommand(),
	} {
		command.GroupID = "messages"
		root.AddCommand(command)
	}
}

// report makes a command of a request to the API, whose answer is printed by show or, with --json, as it came.
func report[T any](command *cobra.Command, ask func(context.Context, admin.Client, []string) (T, error), show func(T, []string)) *cobra.Command {
	asJSON := command.Flags().Bool("json", false, "print JSON")
	command.ValidArgsFunction = completeDestination
	return adminCommand(command, func(ctx context.Context, api admin.Client, args []string) error {
		answer, err := ask(ctx, api, args)
		if err != nil {
			return err
		} else if *asJSON {
			return json.NewEncoder(os.Stdout).Encode(answer)
		}
		show(answer, args)
		return nil
	})
}

// destinationPath is the API's path of an argument that names a queue or a topic.
func destinationPath(arg string) string {
	return admin.DestinationPath(dialect.ReadAddress(message.Queue, arg))
}

// completeDestination offers the broker's queues, or its topics after /topic/, for an argument that takes one.
func completeDestination(command *cobra.Command, args []string, typed string) (names []cobra.Completion, _ cobra.ShellCompDirective) {
	words := strings.Fields(command.Use)[1:]
	c, err := config.Load(command.Flags())
	if err != nil || len(args) >= len(words) || words[len(args)] != "QUEUE" && words[len(args)] != "TO" && words[len(args)] != "DESTINATION" {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	ctx, cancel := context.WithTimeout(command.Context(), completionPatience)
	defer cancel()
	begun := dialect.ReadAddress(message.Queue, typed)
	list, start := "/queues", begun.Name()
	if begun.IsTopic() {
		list = "/topics"
	}
	page, _ := admin.Ask[admin.Page[admin.Destination]](ctx, admin.Client{URLs: c.URLs}, http.MethodGet, list+"?filter="+url.QueryEscape(start), nil)
	for _, d := range page.Items { // There are none if the broker cannot be asked.
		if rest, found := strings.CutPrefix(d.Name, start); found {
			names = append(names, typed+rest)
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}

// printRows prints a table whose heading is words separated by spaces.
func printRows[T any](heading string, rows []T, cells func(T) []any) {
	table := newTable(os.Stdout)
	fmt.Fprintln(table, strings.ReplaceAll(heading, " ", "\t"))
	for _, row := range rows {
		var texts []string
		for _, cell := range cells(row) {
			text := fmt.Sprint(cell)
			if text == "" {
				text = "-"
			}
			texts = append(texts, printable(text))
		}
		fmt.Fprintln(table, strings.Join(texts, "\t"))
	}
	_ = table.Flush() // A failure to print has nowhere to be reported.
}

// ago is how long it is since a time in Unix milliseconds, or empty for none.
func ago(since int64) string {
	if since == 0 {
		return ""
	}
	return max(0, time.Since(time.UnixMilli(since))).Round(time.Second).String()
}

func byteCount(n int64) string {
	size, unit := float64(n), -1
	for ; size >= 1024 && unit < 3; unit++ {
		size /= 1024
	}
	if unit < 0 {
		return fmt.Sprintf("%d B", n)
	}
	return fmt.Sprintf("%.1f %ciB", size, "KMGT"[unit])
}

func messageCount[N int | int64](n N) string {
	if n == 1 {
		return "1 message"
	}
	return fmt.Sprintf("%d messages", n)
}

func configCommand() *cobra.Command {
	check := &cobra.Command{
		Use:     "check FILE",
		Short:   "Find the faults in a config file, without starting anything",
		Long:    "Read a config file and the SLUICE_* variables as a server would, with the certificates and passwords that they name.",
		Example: "  sluice config check sluice.yaml && systemctl reload sluice",
	}
	config.AddFlags(check.Flags(), 0)
	check.RunE = func(_ *cobra.Command, args []string) error {
		if len(args) == 1 {
			_ = check.Flags().Set("config", args[0]) // The flag takes any text.
		} else if len(args) > 1 || !check.Flags().Changed("config") && os.Getenv("SLUICE_CONFIG") == "" {
			return fmt.Errorf("write it as: %s FILE", check.CommandPath())
		}
		c, err := config.Load(check.Flags())
		if err == nil {
			err = checkConfig(c)
		}
		if err == nil {
			fmt.Println("The configuration is sound.")
		}
		return err
	}
	command := &cobra.Command{Use: "config", Short: "Check a config file, or make one from ActiveMQ's", Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error { return command.Help() }}
	command.AddCommand(check, importConfigCommand())
	return command
}

// checkConfig makes the checks that a server makes after it has read its settings.
func checkConfig(c *config.Config) error {
	for _, warning := range config.MisspeltVariables() {
		fmt.Fprintln(os.Stderr, warning)
	}
	_, err := c.Seeds()
	err = cmp.Or(err, c.CheckTLS())
	if err == nil && c.TLS.Cert != "" {
		_, err = certs.NewServer(c.TLS, slog.Default())
	}
	if err == nil && c.ClickHouse != "" {
		_, err = collector.ParseDSN(c.ClickHouse)
	}
	return err
}
