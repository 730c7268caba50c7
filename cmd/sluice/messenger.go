package main

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/engine/admin"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/internal/config"
	"github.com/sluicemq/sluice/internal/handover"
	"github.com/sluicemq/sluice/internal/messenger"
)

const aboutDestinations = `

DESTINATION is a queue's name, or /topic/NAME. The broker may be any that speaks STOMP or AMQP 1.0.`

// clientCommand makes a command that is a client of the broker that --server names.
func clientCommand(command *cobra.Command, run func(_ context.Context, servers string, _ messenger.Login, _ admin.Client, args []string) error) *cobra.Command {
	server := command.Flags().String("server", "", "use the broker at `URL`, such as stomp://HOST:PORT or amqps://HOST:PORT, or a list (default: the stomp setting)")
	return adminCommand(command, func(ctx context.Context, api admin.Client, args []string) error {
		c, err := config.Load(command.Flags())
		if err != nil {
			return err
		}
		login := messenger.Login{User: c.User, Password: c.Password}
		login.TLS, err = c.ClientTLS()
		if err != nil {
			return err
		}
		if *server == "" && command.Flags().Changed("url") {
			return fmt.Errorf("%s does not use the HTTP API for messages: name the broker with --server", command.Name())
		}
		return run(ctx, cmp.Or(*server, c.OwnSTOMP()), login, api, args)
	})
}

// messengerCommand makes a command that sends or receives. It calls connect once its own flags are checked.
func messengerCommand(command *cobra.Command, run func(_ context.Context, connect func() (messenger.Client, error), args []string) error) *cobra.Command {
	command.Long += aboutDestinations
	command.ValidArgsFunction = completeDestination
	clientCommand(command, func(ctx context.Context, servers string, login messenger.Login, _ admin.Client, args []string) error {
		return run(ctx, func() (messenger.Client, error) { return messenger.Dial(ctx, servers, login) }, args)
	})
	_ = command.Flags().MarkHidden("url") // it exists
	return command
}

func sendCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "send DESTINATION [BODY]",
		Short: "Send messages",
		Long:  "Send a message, and wait until the broker has confirmed it. Without BODY, it is standard input.",
		Example: `  sluice send orders '{"id": 1}' --header region=eu
  seq 1000 | sluice send /topic/numbers --lines
  sluice send scans --server amqp://mq1:5672 < scan.pdf`,
	}
	var how messenger.Sending
	flags := command.Flags()
	pairs := flags.StringArrayP("header", "H", nil, "add a header `NAME=VALUE`; repeat for more")
	count, byLine := flags.Int("count", 1, "send each message `N` times"), flags.Bool("lines", false, "make a message of each line")
	flags.Uint8Var(&how.Priority, "priority", message.DefaultPriority, "give them priority `N`, from 0 to 9")
	flags.DurationVar(&how.TTL, "ttl", 0, "let them expire after `DURATION`")
	flags.BoolVar(&how.Transient, "transient", false, "do not mark them as persistent")
	return messengerCommand(command, func(ctx context.Context, connect func() (messenger.Client, error), args []string) error {
		headers, err := readHeaders(*pairs)
		if err != nil {
			return err
		} else if how.To = args[0]; how.Priority > message.MaxPriority || how.TTL < 0 || *count < 1 {
			return errors.New("--priority is from 0 to 9, and --count and --ttl are above zero")
		}
		client, err := connect()
		if err != nil {
			return err
		}
		defer client.Close()
		var whole []byte
		sent, err := client.Send(ctx, how, func(out *messenger.Outbox) (err error) {
			post := func(body []byte) (err error) {
				for i := 0; i < *count && err == nil; i++ {
					err = out.Post(messenger.Message{Headers: headers, Body: body})
				}
				return err
			}
			input := handover.Reader(ctx, os.Stdin, out.Flush)
			if len(args) > 1 {
				input = strings.NewReader(args[1])
			}
			if *byLine {
				return postLines(input, post)
			} else if whole, err = io.ReadAll(input); err != nil {
				return err
			}
			return post(whole)
		})
		if err != nil && sent == 0 && len(whole) > 0 && len(args) == 1 && handover.IsPipe(os.Stdin) {
			return keepUnsent(whole, err)
		}
		if err == nil {
			fmt.Fprintf(os.Stderr, "Sent %s to %s.\n", messageCount(sent), how.To)
		} else if sent > 0 {
			err = fmt.Errorf("after %s: %w", messageCount(sent), err)
		}
		return err
	})
}

func readHeaders(pairs []string) (map[string]string, error) {
	headers := map[string]string{}
	for _, pair := range pairs {
		name, value, found := strings.Cut(pair, "=")
		if !found || name == "" {
			return nil, fmt.Errorf("--header %.40q: write it as NAME=VALUE", pair)
		}
		headers[name] = value
	}
	return headers, nil
}

// postLines posts each whole line before it reads on.
func postLines(input io.Reader, post func([]byte) error) error {
	for lines := bufio.NewReaderSize(input, handover.ReadSize); ; {
		line, err := lines.ReadBytes('\n')
		if err == nil || errors.Is(err, io.EOF) && len(line) > 0 {
			err = cmp.Or(post(bytes.TrimSuffix(bytes.TrimSuffix(line, []byte("\n")), []byte("\r"))), err)
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

// keepUnsent saves a body that has been taken out of a pipe, for it may be the only copy.
func keepUnsent(body []byte, cause error) error {
	file, err := os.CreateTemp("", "sluice-unsent-")
	if err == nil {
		_, err = file.Write(body)
		err = errors.Join(err, file.Sync(), file.Close())
	}
	if err != nil {
		return fmt.Errorf("%w; nor can the body be kept: %w", cause, err)
	}
	return fmt.Errorf("%w; the body is kept in %s", cause, file.Name())
}

func receiveCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "receive DESTINATION",
		Short: "Consume messages and print them",
		Long: `Print each message's body on a line, and acknowledge it once it is synced to the file, or taken from the pipe, that it is
printed to. It goes on until Ctrl-C, --count or --wait ends it. To move messages to another queue, use sluice move.`,
		Example: `  sluice receive orders --count 1
  sluice receive '/topic/prices.>' --json
  sluice receive scans --server amqp://mq1:5672 --count 1 --raw > scan.pdf`,
	}
	var how messenger.Receiving
	flags, selector := command.Flags(), selectorFlag(command)
	flags.IntVar(&how.Count, "count", 0, "stop after `N` messages, and fail if there are fewer")
	flags.DurationVar(&how.Wait, "wait", 0, "stop when no message has come for `DURATION`")
	asJSON, raw := flags.Bool("json", false, "print a line of JSON for each, with its headers"), flags.Bool("raw", false, "print the bodies alone, byte for byte")
	return messengerCommand(command, func(ctx context.Context, connect func() (messenger.Client, error), args []string) error {
		how.From, how.Selector = args[0], *selector
		if how.Count < 0 || how.Wait < 0 || *asJSON && *raw {
			return errors.New("--count and --wait are above zero, and --json does not go with --raw")
		}
		client, err := connect()
		if err != nil {
			return err
		}
		defer client.Close()
		out, toTerminal := bufio.NewWriter(os.Stdout), isTerminal(os.Stdout)
		count, err := client.Receive(ctx, how, func(messages []messenger.Message) error {
			for _, m := range messages {
				if err := printReceived(out, m, *asJSON, *raw, toTerminal); err != nil {
					return err
				}
			}
			err := out.Flush()
			if err == nil {
				err = handover.Await(ctx, os.Stdout)
			}
			if err != nil {
				return fmt.Errorf("left %s unacknowledged: %w", messageCount(len(messages)), err)
			}
			return nil
		})
		if err == nil && count < how.Count {
			err = fmt.Errorf("only %d of %s came", count, messageCount(how.Count))
		}
		return err
	})
}

func printReceived(out io.Writer, m messenger.Message, asJSON, raw, toTerminal bool) (err error) {
	switch {
	case asJSON && utf8.Valid(m.Body):
		err = json.NewEncoder(out).Encode(admin.Draft{Headers: m.Headers, Body: string(m.Body)})
	case asJSON:
		err = json.NewEncoder(out).Encode(admin.Draft{Headers: m.Headers, Body: base64.StdEncoding.EncodeToString(m.Body), Base64: true})
	case raw:
		_, err = out.Write(m.Body)
	case toTerminal:
		_, err = fmt.Fprintln(out, printable(string(m.Body)))
	default:
		_, err = fmt.Fprintf(out, "%s\n", m.Body)
	}
	return err
}
