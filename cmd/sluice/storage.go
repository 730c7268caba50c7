package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/engine"
)

func checkStorageCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "check-storage DIR",
		Short: "Test whether a file system can be a shared store",
		Long: `Test locking between processes, syncing and its latency, and the steps of a takeover, in a folder inside DIR.

It is safe while a node is active on DIR. Run it then on each standby's machine, to see that the lock reaches there.`,
		Example: "  sluice check-storage /mnt/shared/sluice",
	}
	hold := command.Flags().Bool("hold", false, "be the other process of the locking test")
	_ = command.Flags().MarkHidden("hold") // The flag was defined just above.
	command.RunE = func(_ *cobra.Command, args []string) error {
		if len(args) != 1 {
			return errors.New("write it as: sluice check-storage DIR")
		} else if *hold {
			return engine.HoldStorage(args[0], os.Stdin, os.Stdout)
		}
		return checkStorage(args[0])
	}
	return command
}

func checkStorage(dir string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	failed := false
	holder := func(dir string) *exec.Cmd { return exec.Command(self, "check-storage", "--hold", "--", dir) }
	err = engine.CheckStorage(dir, holder, func(f engine.Finding) {
		verdict := "ok"
		if f.Err != nil {
			verdict = "FAILED"
			f.Detail = f.Err.Error()
			failed = true
		}
		fmt.Printf("%-6s  %-11s  %s\n", verdict, f.Test, f.Detail)
	})
	if failed {
		return errors.Join(fmt.Errorf("%s is not fit to be a shared store", dir), err)
	} else if err == nil {
		fmt.Println("\nNo test can show that the storage keeps synced writes, in order, through a power cut, or that it shuts out\na machine that has lost the lock. Ask its maker.")
	}
	return err
}
