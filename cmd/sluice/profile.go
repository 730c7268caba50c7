package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/aymanbagabas/go-udiff"
	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/engine/admin"
	"github.com/sluicemq/sluice/internal/config"
)

func profileCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "profile",
		Short: "Keep config files in the cluster, for nodes and gateways to fetch",
		Long:  "A profile is a named, versioned config file. A node or a gateway that is started with --profile NAME follows it.",
		Example: `  sluice profile put edge edge.yaml
  sluice gateway --nodes 127.0.0.1:7000 --profile edge`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error { return command.Help() },
	}
	for _, sub := range []struct {
		use, short string
		run        func(profiles, []string) error
	}{
		{"put NAME FILE", "Make a file, or - for standard input, the newest version", profiles.put},
		{"get NAME [VERSION]", "Print a version, by default the newest, with its secrets hidden", profiles.get},
		{"list", "List the profiles, and the processes on them", profiles.list},
		{"diff NAME [VERSION|FILE] [VERSION|FILE]", "Show the last change, the changes since a version, what a file would change, or how two differ", profiles.diff},
		{"history NAME", "List the versions that are kept", profiles.history},
		{"rollback NAME [VERSION]", "Make an earlier version, by default the one before, the newest again", profiles.rollback},
		{"delete NAME", "Delete a profile with its history; its processes stay on their local copies", profiles.delete},
	} {
		command.AddCommand(adminCommand(&cobra.Command{Use: sub.use, Short: sub.short}, func(ctx context.Context, api admin.Client, args []string) error {
			return sub.run(func(q admin.ProfileRequest) (admin.ProfileAnswer, error) { return api.Profiles(ctx, q) }, args)
		}))
	}
	return command
}

// profiles asks the cluster, on behalf of the subcommands.
type profiles func(admin.ProfileRequest) (admin.ProfileAnswer, error)

// version gets the one that is written in text, or for "" the newest.
func (ask profiles) version(name, text string) (p admin.Profile, err error) {
	q := admin.ProfileRequest{Op: admin.Get, Name: name}
	if text != "" {
		q.Version, err = admin.ParseVersion(text)
		if err != nil {
			return p, err
		}
	}
	a, err := ask(q)
	if err != nil {
		return p, err
	}
	return a.Profiles[0], nil
}

// previous gets the version before the newest.
func (ask profiles) previous(name string) (admin.Profile, error) {
	newest, err := ask.version(name, "")
	if err != nil {
		return newest, err
	} else if newest.Version == 1 {
		return newest, fmt.Errorf("the profile %q has only its first version", name)
	}
	return ask.version(name, strconv.Itoa(newest.Version-1))
}

func optional(args []string, i int) string {
	if i < len(args) {
		return args[i]
	}
	return ""
}

func readProfile(path string) (string, error) {
	file := os.Stdin
	if path != "-" {
		var err error
		file, err = os.Open(path)
		if err != nil {
			return "", err
		}
		defer file.Close()
	}
	text, err := io.ReadAll(io.LimitReader(file, admin.MaxProfileSize+1))
	if len(text) > admin.MaxProfileSize {
		err = fmt.Errorf("%s: %w", path, admin.ErrTooLarge)
	}
	return string(text), err
}

func (ask profiles) put(args []string) error {
	text, err := readProfile(args[1])
	if err != nil {
		return err
	}
	return ask.change(admin.ProfileRequest{Op: admin.Put, Name: args[0], Text: text})
}

func (ask profiles) rollback(args []string) (err error) {
	var to admin.Profile
	if len(args) == 1 {
		to, err = ask.previous(args[0])
	} else {
		to, err = ask.version(args[0], args[1])
	}
	if err != nil {
		return err
	}
	return ask.change(admin.ProfileRequest{Op: admin.Rollback, Name: to.Name, Version: to.Version})
}

func (ask profiles) change(q admin.ProfileRequest) error {
	a, err := ask(q)
	switch {
	case err != nil:
		return fmt.Errorf("profile %s: %w", printable(q.Name), err)
	case a.Unchanged:
		fmt.Printf("Profile %s is unchanged, at version %d.\n", q.Name, a.Profiles[0].Version)
	case q.Op == admin.Rollback:
		fmt.Printf("Profile %s is now at version %d, a copy of version %d.\n", q.Name, a.Profiles[0].Version, q.Version)
	default:
		fmt.Printf("Profile %s is now at version %d.\n", q.Name, a.Profiles[0].Version)
	}
	all, err := ask(admin.ProfileRequest{Op: admin.List})
	if err == nil && !slices.ContainsFunc(all.Processes, func(p admin.Process) bool { return p.Profile == q.Name }) {
		fmt.Fprintf(os.Stderr, "No process uses it, so it has no effect yet. Start one with --profile %s.\n", q.Name)
	}
	return nil
}

func (ask profiles) get(args []string) error {
	p, err := ask.version(args[0], optional(args, 1))
	fmt.Print(p.Text)
	return err
}

func (ask profiles) delete(args []string) error {
	_, err := ask(admin.ProfileRequest{Op: admin.Delete, Name: args[0]})
	if err == nil {
		fmt.Printf("Profile %s has been deleted.\n", args[0])
	}
	return err
}

// side gets one of the two texts of a diff. A file has no version.
func (ask profiles) side(name, versionOrFile string) (admin.Profile, error) {
	if strings.Trim(versionOrFile, "0123456789") == "" {
		return ask.version(name, versionOrFile)
	}
	text, err := readProfile(versionOrFile)
	if err != nil {
		return admin.Profile{}, err
	} else if err := config.CheckProfile(text); err != nil {
		return admin.Profile{}, fmt.Errorf("%s: %w", versionOrFile, err)
	}
	return admin.Profile{Name: versionOrFile, Text: config.HideSecrets(text)}, nil
}

func (ask profiles) diff(args []string) (err error) {
	var from, to admin.Profile
	if len(args) == 1 {
		from, err = ask.previous(args[0])
	} else {
		from, err = ask.side(args[0], args[1])
	}
	if err == nil {
		to, err = ask.side(args[0], optional(args, 2))
	}
	if err != nil {
		return err
	}
	if len(args) == 2 && from.Version == 0 {
		from, to = to, from
	}
	label := func(p admin.Profile) string {
		if p.Version == 0 {
			return p.Name
		}
		return fmt.Sprintf("%s, version %d", p.Name, p.Version)
	}
	fmt.Print(udiff.Unified(label(from), label(to), from.Text, to.Text))
	if strings.Contains(from.Text, config.Hidden) && strings.Contains(to.Text, config.Hidden) {
		fmt.Fprintln(os.Stderr, "Secrets are hidden, and so is any change to one.")
	}
	return nil
}

func (ask profiles) history(args []string) error {
	a, err := ask(admin.ProfileRequest{Op: admin.History, Name: args[0]})
	if err != nil {
		return err
	}
	table := newTable(os.Stdout)
	fmt.Fprintln(table, "VERSION\tTIME\tBYTES\tORIGIN")
	for _, p := range a.Profiles {
		origin := "put"
		if p.Restores != 0 {
			origin = fmt.Sprint("rollback to ", p.Restores)
		} else if p.Time.IsZero() {
			origin = "built in"
		}
		fmt.Fprintf(table, "%d\t%s\t%d\t%s\n", p.Version, when(p), p.Bytes, origin)
	}
	return table.Flush()
}

func (ask profiles) list([]string) error {
	a, err := ask(admin.ProfileRequest{Op: admin.List})
	if err != nil {
		return err
	}
	table := newTable(os.Stdout)
	fmt.Fprintln(table, "PROFILE\tVERSION\tCHANGED")
	for _, p := range a.Profiles {
		fmt.Fprintf(table, "%s\t%d\t%s\n", printable(p.Name), p.Version, when(p))
	}
	return cmp.Or(table.Flush(), printProcesses(os.Stdout, a.Processes))
}

func when(p admin.Profile) string {
	if p.Time.IsZero() {
		return "-"
	}
	return p.Time.Format(time.RFC3339)
}

// withProcesses adds those that are registered to a status, unless the leader fails to say so in time.
func withProcesses(ctx context.Context, api admin.Client, status admin.Status) admin.Status {
	if status.Leader == "" {
		return status
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	a, err := api.Profiles(ctx, admin.ProfileRequest{Op: admin.List})
	status.Processes = a.Processes
	if err != nil {
		fmt.Fprintln(os.Stderr, "cannot list the processes on profiles:", err)
	}
	return status
}

func printProcesses(out io.Writer, processes []admin.Process) error {
	table := newTable(out)
	for i, p := range processes {
		if i == 0 {
			fmt.Fprintln(table, "\nPROCESS\tCOMMAND\tPROFILE\tVERSION\tSTATE")
		}
		version, state := strconv.Itoa(p.Version), []string{}
		if p.Version == 0 {
			version = "local copy"
		}
		if len(p.RestartRequired) > 0 {
			state = append(state, "restart required: "+strings.Join(p.RestartRequired, ", "))
		}
		if p.Problem != "" {
			state = append(state, p.Problem)
		}
		if p.Once {
			state = append(state, "fetched once")
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\n", printable(p.Name), printable(p.Command), printable(p.Profile), version,
			printable(cmp.Or(strings.Join(state, "; "), "in force")))
	}
	return table.Flush()
}
