package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/engine"
	"github.com/sluicemq/sluice/engine/admin"
	"github.com/sluicemq/sluice/internal/config"
)

func backupCommand() *cobra.Command {
	return adminCommand(&cobra.Command{
		Use:   "backup FILE",
		Short: "Copy all that a running broker holds into a file",
		Long: `Copy the messages, subscriptions, users, policies and profiles of a running broker, as of one moment, into FILE.

FILE is replaced only by a backup that is whole. "-" is standard output. The history is not part of it.`,
		Example: "  sluice backup monday.backup\n  sluice backup - --url mq1:8161 | zstd > monday.backup.zst",
	}, func(ctx context.Context, api admin.Client, args []string) error {
		if args[0] == "-" {
			return backUp(ctx, api, os.Stdout)
		} else if info, err := os.Stat(args[0]); err == nil && !info.Mode().IsRegular() {
			return fmt.Errorf(`%s is not a plain file: name one, or "-" for standard output`, args[0])
		}
		file, err := os.CreateTemp(filepath.Dir(args[0]), filepath.Base(args[0])+".partial-")
		if err != nil {
			return err
		}
		defer os.Remove(file.Name())
		if err := errors.Join(backUp(ctx, api, file), file.Sync(), file.Close()); err != nil {
			return err
		}
		return os.Rename(file.Name(), args[0])
	})
}

func backUp(ctx context.Context, api admin.Client, to io.Writer) error {
	body, err := api.Open(ctx, http.MethodGet, admin.BackupPath, nil)
	if err != nil {
		return err
	}
	defer body.Close()
	var meter meter
	about, err := engine.CheckBackup(io.TeeReader(body, to), meter.showBytes)
	meter.end()
	if err == nil {
		fmt.Fprintf(os.Stderr, "Backed up %s.\n", describeBackup(about))
	}
	return err
}

func (m *meter) showBytes(done, total int64) {
	m.show(done, total, byteCount(min(done, total))+" of "+byteCount(total))
}

func describeBackup(b admin.Backup) string {
	return fmt.Sprintf("%s of broker %s as of %s", byteCount(b.Bytes), printable(b.Broker), time.UnixMilli(b.Time).Format(time.RFC3339))
}

func restoreCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "restore FILE | DIR...",
		Short: "Make a data directory from a backup, or from what is left of a cluster",
		Long: `Make a new data directory from a backup, or from standard input for "-".

After the loss of a cluster's majority, name instead the data directories of all its members that are left, remote
replicas included. They must be stopped, and are not changed. The newest copy of each shard is taken.

A node that starts on it has all the data, and is the first of a new cluster that others can join.`,
		Example: "  sluice restore monday.backup --data restored && sluice up --data restored\n  sluice restore monday.backup --check\n" +
			"  sluice restore node1 node2 --data restored",
	}
	config.AddFlags(command.Flags(), 0)
	command.Flags().String("data", "./data", "restore into `DIR`, which must be new or empty")
	check := command.Flags().Bool("check", false, "only test that the backup is whole, or list what the directories hold")
	command.RunE = func(_ *cobra.Command, args []string) error {
		c, err := config.Load(command.Flags())
		if err != nil {
			return err
		}
		for _, path := range args {
			if info, err := os.Stat(path); err != nil && path != "-" {
				return err
			} else if len(args) > 1 && (path == "-" || !info.IsDir()) {
				return fmt.Errorf("%s is not a directory: name one backup, or only members' data directories", path)
			}
		}
		if len(args) == 0 {
			return errors.New("write it as: sluice restore FILE, or: sluice restore DIR [DIR...]")
		} else if info, err := os.Stat(args[0]); err == nil && info.IsDir() {
			return restoreMembers(command.Context(), args, c, *check)
		}
		file := os.Stdin
		if args[0] != "-" {
			file, err = os.Open(args[0])
			if err != nil {
				return err
			}
		}
		defer file.Close()
		defer context.AfterFunc(command.Context(), func() { _ = file.Close() })()
		return restore(file, c, *check)
	}
	return command
}

func restore(from io.Reader, c *config.Config, onlyCheck bool) (err error) {
	var meter meter
	var about admin.Backup
	verdict := c.Data + " now has"
	if onlyCheck {
		verdict = "The backup is whole, with"
		about, err = engine.CheckBackup(from, meter.showBytes)
	} else {
		about, err = engine.Restore(c.Data, c.Name, from, meter.showBytes)
	}
	meter.end()
	if err == nil {
		fmt.Printf("%s %s.\n", verdict, describeBackup(about))
	}
	return err
}
