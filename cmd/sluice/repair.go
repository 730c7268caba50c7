package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/engine"
)

func repairCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "repair DIR",
		Short: "Save what is intact in a damaged data directory",
		Long: `Check the data directory of a stopped node. If it is damaged, keep all that is intact and list what is lost.

This is for a node that runs alone. In a cluster, a damaged replica heals from the others by itself.`,
		Example: `  sluice repair --dry-run ./data
  sluice repair ./data`,
	}
	dryRun := command.Flags().Bool("dry-run", false, "only list the damage, and exit with 1 if there is any")
	command.RunE = func(_ *cobra.Command, args []string) error {
		if len(args) != 1 {
			return errors.New("write it as: sluice repair DIR")
		}
		return repair(args[0], *dryRun)
	}
	return command
}

func repair(dir string, dryRun bool) error {
	r, err := engine.Repair(dir, dryRun)
	for _, line := range r.Damage {
		fmt.Println("found:", line)
	}
	for _, line := range r.Losses {
		fmt.Println("lost: ", line)
	}
	switch {
	case err != nil:
		return err
	case r.Sound():
		fmt.Printf("%s is sound, with %d messages.\n", dir, r.Kept)
	case dryRun:
		return fmt.Errorf("%s is damaged, and nothing was changed: without --dry-run, %d messages would be kept", dir, r.Kept)
	case len(r.Losses) == 0:
		fmt.Printf("%s is repaired, with all %d messages.\n", dir, r.Kept)
	default:
		fmt.Printf("%s is repaired, with %d messages.\n", dir, r.Kept)
	}
	return nil
}
