package main

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"reflect"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/sluicemq/sluice/engine/admin"
	"github.com/sluicemq/sluice/internal/access"
	"github.com/sluicemq/sluice/internal/config"
	"github.com/sluicemq/sluice/internal/redirect"
)

func userCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "user",
		Short: "Say who may log in, and what they may do",
		Long: `The first user turns logins on for the whole cluster. Changes apply to live connections.
A new password is asked for on a terminal, and otherwise read from standard input.`,
		Example: `  sluice user add root --admin
  export SLUICE_USER=root
  sluice user add shop --send 'queue://orders.>' --receive 'topic://prices.>'
  sluice user add group:ops --monitor
  sluice user password shop --overlap 1h
  sluice user revoke shop --receive 'topic://prices.>'`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error { return command.Help() },
	}
	add := &cobra.Command{Use: "add NAME", Short: "Add a user, or as group:NAME the rights of a group in LDAP or in tokens"}
	noPassword := add.Flags().Bool("no-password", false, "let the user log in by client certificate only")
	grant := &cobra.Command{Use: "grant NAME", Short: "Give a user roles or rights"}
	revoke := &cobra.Command{Use: "revoke NAME", Short: "Take roles or rights away, and close the connections that use them"}
	var change admin.UserChange
	password := &cobra.Command{Use: "password NAME", Short: "Set a user's password, and close that user's connections"}
	password.Flags().StringVar(&change.Overlap, "overlap", "", "keep the old password and its connections for `DURATION`, such as 1h")
	grantFlags(add, &change.Grant)
	grantFlags(grant, &change.Grant)
	grantFlags(revoke, &change.Revoke)

	askPassword := func(name string) (err error) {
		if !*noPassword && !access.IsGroup(name) {
			change.Password, err = newPassword()
		}
		return err
	}
	needGrant := func(string) error {
		if reflect.ValueOf(change).IsZero() {
			return errors.New("name something: --admin, --monitor, --send, --receive or --manage")
		}
		return nil
	}
	for _, sub := range []struct {
		command *cobra.Command
		method  string
		prepare func(name string) error
	}{
		{add, http.MethodPost, askPassword},
		{grant, http.MethodPatch, needGrant},
		{revoke, http.MethodPatch, needGrant},
		{password, http.MethodPatch, func(name string) error { return cmp.Or(access.CheckHasPassword(name), askPassword(name)) }},
		{&cobra.Command{Use: "remove NAME", Short: "Remove a user, and close that user's connections"}, http.MethodDelete, func(string) error { return nil }},
	} {
		command.AddCommand(usersCommand(sub.command, func(ctx context.Context, api admin.Client, args []string) (admin.UserList, error) {
			if err := sub.prepare(args[0]); err != nil {
				return admin.UserList{}, err
			}
			return api.ChangeUser(ctx, sub.method, args[0], change)
		}))
	}
	list := &cobra.Command{Use: "list", Short: "List the users and their rights"}
	command.AddCommand(usersCommand(list, func(ctx context.Context, api admin.Client, _ []string) (admin.UserList, error) {
		return api.ListUsers(ctx)
	}), hashCommand())
	return command
}

func grantFlags(command *cobra.Command, grant *access.Grant) {
	flags := command.Flags()
	flags.BoolVar(&grant.Admin, "admin", false, "the role that may do everything")
	flags.BoolVar(&grant.Monitor, "monitor", false, "the role that sees advisories, statistics, metrics and history")
	for _, right := range access.Rights {
		flags.StringArrayVar(grant.Patterns(right), string(right), nil, "the "+string(right)+" right on `PATTERN`; repeat for more")
	}
}

// usersCommand makes a command that prints the users as it leaves them.
func usersCommand(command *cobra.Command, run func(context.Context, admin.Client, []string) (admin.UserList, error)) *cobra.Command {
	asJSON := command.Flags().Bool("json", false, "print JSON")
	return adminCommand(command, func(ctx context.Context, api admin.Client, args []string) error {
		switch list, err := run(ctx, api, args); {
		case err != nil:
			return err
		case *asJSON:
			return json.NewEncoder(os.Stdout).Encode(list)
		case len(list.Users) == 0:
			fmt.Println("There are no users, so nobody needs to log in. Add one with: sluice user add NAME --admin")
			return nil
		default:
			return printUsers(os.Stdout, list.Users)
		}
	})
}

func printUsers(out io.Writer, users []admin.ShownUser) error {
	table := newTable(out)
	fmt.Fprintln(table, "NAME\tROLE\tLOGIN\tFROM\tSEND\tRECEIVE\tMANAGE")
	for _, u := range users {
		row := []string{u.Name, "-", "certificate", "command"}
		if u.Admin {
			row[1] = string(access.Administer)
		} else if u.Monitor {
			row[1] = string(access.Monitor)
		}
		switch {
		case access.IsGroup(u.Name):
			row[2] = "LDAP or token"
		case !u.FormerUntil.IsZero():
			row[2] = "password, and the former until " + u.FormerUntil.Local().Format(time.DateTime)
		case u.HasPassword:
			row[2] = "password"
		}
		if u.Seeded {
			row[3] = "config"
		}
		for _, right := range access.Rights {
			var patterns []string
			for _, pattern := range *u.Patterns(right) {
				patterns = append(patterns, printable(string(pattern)))
			}
			row = append(row, cmp.Or(strings.Join(patterns, ","), "-"))
		}
		fmt.Fprintln(table, strings.Join(row, "\t"))
	}
	return table.Flush()
}

func hashCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "hash",
		Short: "Print a password's hash, for password-hash in a config file",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			password, err := newPassword()
			if err == nil {
				fmt.Println(access.Hash(password))
			}
			return err
		},
	}
}

func newPassword() (string, error) {
	if !isTerminal(os.Stdin) {
		line := bufio.NewScanner(os.Stdin)
		line.Scan() // Without a line, the password is empty.
		if err := cmp.Or(line.Err(), access.CheckPassword(line.Text())); err != nil {
			return "", fmt.Errorf("standard input: %w", err)
		}
		return line.Text(), nil
	}
	password, err := askSecret("New password: ")
	err = cmp.Or(err, access.CheckPassword(password))
	if err != nil {
		return "", err
	}
	if again, err := askSecret("Again: "); again != password {
		return "", cmp.Or(err, errors.New("the two passwords differ, so nothing was changed"))
	}
	return password, nil
}

// askSecret reads from the terminal in raw mode, where Ctrl-C ends the reading and the echo comes back.
func askSecret(prompt string) (string, error) {
	terminal := int(os.Stdin.Fd())
	before, err := term.MakeRaw(terminal)
	if err != nil {
		return "", err
	}
	secret, err := term.NewTerminal(struct {
		io.Reader
		io.Writer
	}{os.Stdin, os.Stderr}, "").ReadPassword(prompt)
	if errors.Is(err, io.EOF) {
		err = errors.New("no password was given")
	}
	return secret, errors.Join(err, term.Restore(terminal, before))
}

// prepareClient gives a command that is a client its TLS settings and, on a terminal, its password.
func prepareClient(command *cobra.Command, _ []string) error {
	if command.Flags().Lookup("tls-ca") == nil {
		return nil
	}
	c, err := config.Load(command.Flags())
	if err != nil {
		return err
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.TLSClientConfig, err = c.ClientTLS()
	if err != nil {
		return err
	}
	http.DefaultClient.Transport = redirect.KeepMethod{Next: transport}
	if c.User == "" || c.Password != "" || len(transport.TLSClientConfig.Certificates) > 0 || !isTerminal(os.Stdin) {
		return nil
	}
	password, err := askSecret("Password of " + c.User + ": ")
	return errors.Join(err, os.Setenv("SLUICE_PASSWORD", password))
}
