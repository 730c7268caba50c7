package main

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/internal/activemqxml"
)

func importConfigCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "import activemq.xml",
		Short: "Print the config file that is equivalent to ActiveMQ's",
		Long: `Print a config file with the listeners, policies, destinations, users and rights of ActiveMQ's activemq.xml.
It reads the properties files and login.config beside that. Comments at the top name all that is not carried over.`,
		Example: "  sluice config import /opt/activemq/conf/activemq.xml > sluice.yaml",
		RunE: func(command *cobra.Command, args []string) error {
			if len(args) != 1 {
				return fmt.Errorf("write it as: %s FILE", command.CommandPath())
			}
			return importConfig(args[0])
		},
	}
}

func importConfig(path string) error {
	xml := os.Stdin
	if path != "-" {
		var err error
		xml, err = os.Open(path)
		if err != nil {
			return err
		}
		defer xml.Close()
	}
	config, notes, err := activemqxml.Import(xml, filepath.Dir(path))
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	if !isTerminal(os.Stdout) { // On a terminal, the comments are in view already.
		for _, note := range notes {
			fmt.Fprintln(os.Stderr, note)
		}
	}
	_, err = os.Stdout.Write(config)
	return err
}
