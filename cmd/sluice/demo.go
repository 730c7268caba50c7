package main

import (
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/internal/client"
	"github.com/sluicemq/sluice/internal/demo"
	"github.com/sluicemq/sluice/internal/server"
)

func demoCommand() *cobra.Command {
	var stomp, amqp string
	command := &cobra.Command{
		Use:   "demo",
		Short: "Make traffic to look at in the console",
		Long:  "Play a small web shop against a running broker, over STOMP and AMQP, until Ctrl-C:\n\n" + demo.Story,
		Example: `  sluice demo
  sluice demo --stomp stomp://user:secret@mq:61613 --amqp amqp://user:secret@mq:5672`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) (err error) {
			var broker demo.Broker
			broker.STOMP, err = demoServers(client.STOMP, stomp)
			if err != nil {
				return err
			}
			broker.AMQP, err = demoServers(client.AMQP, amqp)
			if err != nil {
				return err
			}
			err = broker.Check(command.Context())
			if isUnreachable(err) {
				return fmt.Errorf("%w; run `sluice up` first, or name the broker with --stomp and --amqp", err)
			} else if err != nil {
				return err
			}
			fmt.Printf("The demo shop is open. Watch it in the console:\n\n%s\nCtrl-C stops it.\n", demo.Story)
			broker.Run(command.Context(), slog.New(slog.NewTextHandler(os.Stderr, nil)))
			fmt.Println("The demo shop is closed. Its queues, named demo.*, and its dead letters stay until you delete them.")
			return nil
		},
	}
	command.Flags().StringVar(&stomp, "stomp", "stomp://127.0.0.1:61613", "connect STOMP clients to `URL`; stomp+ssl:// is TLS")
	command.Flags().StringVar(&amqp, "amqp", "amqp://127.0.0.1:5672", "connect AMQP clients to `URL`; amqps:// is TLS")
	return command
}

// demoFlags points the demo at a server's listeners, since another broker may have the usual ports.
func demoFlags(endpoints []server.Endpoint) (flags string, served bool) {
	defaults, found := demoCommand().Flags(), 0
	for _, e := range endpoints {
		flag := defaults.Lookup(e.Name)
		if flag == nil || e.URL == "" {
			continue
		}
		found++
		if e.URL != flag.DefValue {
			flags += " --" + e.Name + " " + quote(e.URL)
		}
	}
	return flags, found == 2
}

// demoServers never repeats the list in an error, since it may hold a password.
func demoServers(protocol client.Protocol, list string) ([]client.Server, error) {
	servers, err := client.ParseServers(list, client.Login{})
	if err != nil || slices.ContainsFunc(servers, func(s client.Server) bool { return s.Protocol != protocol }) {
		return nil, fmt.Errorf("--%s needs a URL of the form %[1]s://[user:password@]host:port", strings.ToLower(string(protocol)))
	}
	return servers, nil
}
