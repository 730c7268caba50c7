package main

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/term"

	"github.com/sluicemq/sluice/internal/config"
	"github.com/sluicemq/sluice/internal/server"
)

const aboutSettings = `

Each flag is also a key in the --config file and a variable: --log-level, log-level:, SLUICE_LOG_LEVEL.`

func rootCommand() *cobra.Command {
	cobra.EnableCommandSorting = false
	root := &cobra.Command{
		Use:   "sluice",
		Short: "Sluice is a message broker for OpenWire, STOMP and AMQP 1.0 that keeps its own history in ClickHouse.",
		Example: `  sluice up                            start everything on this machine
  sluice sql "SELECT * FROM events"    see what has happened`,
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.PersistentPreRunE = prepareClient
	root.SetFlagErrorFunc(explainFlag)
	root.AddCommand(upCommand(), nodeCommand(), gatewayCommand(), collectCommand(), clusterCommand(), profileCommand(), userCommand(), policyCommand(), checkStorageCommand(), repairCommand(), sqlCommand(), demoCommand(), benchCommand(), versionCommand())
	addOperating(root)
	return root
}

func upCommand() *cobra.Command {
	return serverCommand(config.Up, &cobra.Command{
		Use:   "up",
		Short: "Run a broker and record its history",
		Long: `Run a broker node, the collector and embedded ClickHouse in one go.

The first start downloads ClickHouse. Messaging does not wait for it, and carries on without it.`,
		Example: `  sluice up
  sluice up --config sluice.yaml --data /var/lib/sluice
  sluice up --stomp 0 --amqp 0 --http 0`,
	})
}

func nodeCommand() *cobra.Command {
	return serverCommand(config.Node, &cobra.Command{
		Use:   "node",
		Short: "Run a broker node, alone or in a cluster",
		Long: `Run a broker node, which stores messages and accepts clients, without history.

SIGHUP makes it apply what has been edited in the users and policies of its --config file.`,
		Example: `  sluice node
  sluice node --config sluice.yaml --cluster 127.0.0.1:7000
  sluice node --cluster mq1:7000 --peers mq1:7000,mq2:7000,mq3:7000
  sluice node --cluster mq4:7000 --join mq1:7000`,
	})
}

func gatewayCommand() *cobra.Command {
	return serverCommand(config.Gateway, &cobra.Command{
		Use:     "gateway --nodes A,B,C",
		Short:   "Run a stateless front for nodes",
		Long:    "Accept clients on behalf of a cluster. They stay connected when a node dies or restarts. No message is kept on disk.",
		Example: "  sluice gateway --nodes 127.0.0.1:7000 --stomp 61614 --amqp 5673 --openwire 61617 --http 8162",
	})
}

func collectCommand() *cobra.Command {
	return serverCommand(config.Collect, &cobra.Command{
		Use:   "collect --broker URL ...",
		Short: "Record the history of Sluice or ActiveMQ brokers",
		Long:  "Record the advisories and statistics of Sluice or ActiveMQ brokers in ClickHouse, and answer SQL about them.",
		Example: `  sluice collect --broker stomp://127.0.0.1:61613 --http 8162
  sluice collect --broker stomp://mq1:61613 --broker stomp://mq2:61613 --clickhouse clickhouse://db:9000`,
	})
}

// serverCommand makes a command run a process of the given kind.
func serverCommand(kind config.Command, command *cobra.Command) *cobra.Command {
	config.AddFlags(command.Flags(), kind)
	command.Long += aboutSettings
	command.Args = func(_ *cobra.Command, args []string) error {
		if len(args) > 0 {
			return fmt.Errorf("%s takes only flags, but got %.40q: see sluice %[1]s --help", command.Name(), args[0])
		}
		return nil
	}
	command.RunE = func(*cobra.Command, []string) error {
		c, err := config.Load(command.Flags())
		if err != nil {
			return err
		}
		options := server.Options{Kind: kind, Command: command.Name(), Version: version(), Config: c, Log: os.Stderr, Announce: announce}
		if isTerminal(os.Stderr) {
			options.Progress = os.Stderr
		}
		return server.Run(command.Context(), options)
	}
	return command
}

func versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Args:  cobra.NoArgs,
		Run: func(*cobra.Command, []string) {
			fmt.Printf("sluice %s (%s, %s/%s)\n", version(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
		},
	}
}

// version is the module's, which the go command takes from the git tag or commit.
func version() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		return info.Main.Version
	}
	return "(unknown)"
}

func explainFlag(command *cobra.Command, err error) error {
	unknown, ok := errors.AsType[*pflag.NotExistError](err)
	if !ok || unknown.GetSpecifiedShortnames() != "" || !command.HasParent() {
		return fmt.Errorf("%w: see %s --help", err, command.CommandPath())
	}
	var flags []string
	command.Flags().VisitAll(func(f *pflag.Flag) { flags = append(flags, f.Name) })
	name := unknown.GetSpecifiedName()
	return fmt.Errorf("%s has no flag --%s: %s", command.Name(), name, config.Suggest(name, flags))
}

func isTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }
