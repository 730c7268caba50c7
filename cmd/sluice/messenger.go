package main

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/engine/admin"
	"github.com/sluicemq/sluice/engine/dialect"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/message/record"
	"github.com/sluicemq/sluice/internal/audit"
	"github.com/sluicemq/sluice/internal/client"
	"github.com/sluicemq/sluice/internal/config"
	"github.com/sluicemq/sluice/internal/handover"
)

// closeGrace is how long the broker has to act on the last acknowledgements.
const closeGrace = 10 * time.Second

const aboutDestinations = `

DESTINATION is a queue's name, or /topic/NAME. The broker may be any that speaks STOMP, AMQP 1.0 or OpenWire.`

// clientCommand makes a command that is a client of the broker that --server names.
func clientCommand(command *cobra.Command, run func(_ context.Context, servers string, _ client.Login, _ admin.Client, args []string) error) *cobra.Command {
	server := command.Flags().String("server", "", "use the broker at `URL`, such as stomp://HOST:PORT, amqps://HOST:PORT or tcp://HOST:PORT (OpenWire), or a list (default: the stomp setting)")
	return adminCommand(command, func(ctx context.Context, api admin.Client, args []string) error {
		c, err := config.Load(command.Flags())
		if err != nil {
			return err
		}
		login := client.Login{User: c.User, Password: c.Password}
		login.TLS, err = c.ClientTLS()
		if err != nil {
			return err
		}
		if *server == "" && command.Flags().Changed("url") {
			return fmt.Errorf("%s does not use the HTTP API for messages: name the broker with --server", command.Name())
		}
		err = run(ctx, cmp.Or(*server, c.OwnSTOMP()), login, api, args)
		if isUnreachable(err) {
			return fmt.Errorf("%w: start the broker, or name another with --server", err)
		}
		return err
	})
}

func isUnreachable(err error) bool {
	failed, ok := errors.AsType[*net.OpError](err)
	return ok && failed.Op == "dial"
}

// connectedRun is the work of a command that needs a connection. It calls connect once its own flags are checked.
type connectedRun func(_ context.Context, connect func() (*client.Conn, error), args []string) error

// messengerCommand makes a command that sends or receives.
func messengerCommand(command *cobra.Command, run connectedRun) *cobra.Command {
	command.Long += aboutDestinations
	command.ValidArgsFunction = completeDestination
	return connectedCommand(command, audit.CommandClient+rand.Text(), run)
}

func connectedCommand(command *cobra.Command, clientID string, run connectedRun) *cobra.Command {
	clientCommand(command, func(ctx context.Context, list string, login client.Login, _ admin.Client, args []string) error {
		servers, err := client.ParseServers(list, login)
		if err != nil {
			return err
		}
		options := client.Options{ClientID: clientID, Grace: closeGrace}
		return run(ctx, func() (*client.Conn, error) { return client.DialAny(ctx, servers, options) }, args)
	})
	_ = command.Flags().MarkHidden("url") // It fails only for a flag that does not exist.
	return command
}

func sendCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "send DESTINATION [BODY]",
		Short: "Send messages",
		Long:  "Send a message, and wait until the broker has confirmed it. Without BODY, it is standard input.",
		Example: `  sluice send orders '{"id": 1}' --header region=eu
  seq 1000 | sluice send /topic/numbers --lines
  sluice send orders --json < orders.jsonl
  sluice send scans --server amqp://mq1:5672 < scan.pdf`,
	}
	m := client.Message{Priority: new(uint8)}
	flags := command.Flags()
	pairs := flags.StringArrayP("header", "H", nil, "add a header `NAME=VALUE`; repeat for more")
	count, byLine := flags.Int("count", 1, "send each message `N` times"), flags.Bool("lines", false, "make a message of each line")
	flags.Uint8Var(m.Priority, "priority", message.DefaultPriority, "give them priority `N`, from 0 to 9")
	flags.DurationVar(&m.TTL, "ttl", 0, "let them expire after `DURATION`")
	transient := flags.Bool("transient", false, "do not mark them as persistent")
	asJSON := flags.Bool("json", false, "read whole messages as JSON, as receive --json and export write them")
	for _, name := range []string{"header", "count", "lines", "priority", "ttl", "transient"} {
		command.MarkFlagsMutuallyExclusive("json", name)
	}
	return messengerCommand(command, func(ctx context.Context, connect func() (*client.Conn, error), args []string) (err error) {
		m.To, m.Persistent = args[0], !*transient
		m.Headers, err = readHeaders(*pairs)
		if err != nil {
			return err
		} else if *m.Priority > message.MaxPriority || m.TTL < 0 || *count < 1 {
			return errors.New("--priority is from 0 to 9, and --count and --ttl are above zero")
		}
		conn, err := connect()
		if err != nil {
			return err
		}
		defer context.AfterFunc(ctx, conn.Drop)()
		out := client.Outbox{Conn: conn}
		input := handover.Reader(ctx, os.Stdin, func() error { return out.Flush(ctx) })
		if len(args) > 1 {
			input = strings.NewReader(args[1])
		}
		var whole []byte
		if *asJSON {
			err = postRecords(ctx, input, dialect.ReadAddress(message.Queue, m.To), &out)
		} else {
			whole, err = postInput(input, *byLine, func(body []byte) (err error) {
				m.Body = body
				for i := 0; i < *count && err == nil; i++ {
					err = out.Send(ctx, &m)
				}
				return err
			})
		}
		err = cmp.Or(out.Flush(ctx), err)
		_ = conn.Close() // The confirms have told what the broker took.
		sent := out.Confirmed()
		if err != nil && sent == 0 && len(whole) > 0 && len(args) == 1 && handover.IsPipe(os.Stdin) {
			return keepUnsent(whole, err)
		}
		if err == nil {
			fmt.Fprintf(os.Stderr, "Sent %s to %s.\n", messageCount(sent), m.To)
		} else if sent > 0 {
			err = fmt.Errorf("after %s: %w", messageCount(sent), err)
		}
		return err
	})
}

func readHeaders(pairs []string) (map[string]any, error) {
	headers := map[string]any{}
	for _, pair := range pairs {
		name, value, found := strings.Cut(pair, "=")
		if !found || name == "" {
			return nil, fmt.Errorf("--header %.40q: write it as NAME=VALUE", pair)
		}
		headers[name] = value
	}
	return headers, nil
}

// postInput posts the input by lines, or as one body, which it then returns.
func postInput(input io.Reader, byLine bool, post func([]byte) error) (whole []byte, err error) {
	if byLine {
		return nil, postLines(input, post)
	}
	whole, err = io.ReadAll(input)
	if err != nil {
		return whole, err
	}
	return whole, post(whole)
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

// postRecords posts each whole record before it reads on.
func postRecords(ctx context.Context, input io.Reader, to message.Address, out *client.Outbox) error {
	for records := record.NewReader(bufio.NewReaderSize(input, handover.ReadSize)); ; {
		m, err := readRecord(records, to)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if out.Conn.IsSluice() && !out.Conn.HasStoredForm() && !m.Model.Key.IsSet() { // The broker would read an old key anew.
			m.Model.Amend(nil, message.Setting{Name: message.HiddenKey, Value: message.StringScalar("")})
		}
		if err := out.Send(ctx, m); err != nil {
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
	from := client.Subscription{ID: "1", Prefetch: client.Window}
	flags, selector := command.Flags(), selectorFlag(command)
	flags.IntVar(&from.Limit, "count", 0, "stop after `N` messages, and fail if there are fewer")
	wait := flags.Duration("wait", 0, "stop when no message has come for `DURATION`")
	asJSON, raw := flags.Bool("json", false, "print each whole, as a line of JSON"), flags.Bool("raw", false, "print the bodies alone, byte for byte")
	return messengerCommand(command, func(ctx context.Context, connect func() (*client.Conn, error), args []string) error {
		from.From, from.Selector = args[0], *selector
		from.Whole, from.Stored = *asJSON, *asJSON
		if from.Limit < 0 || *wait < 0 || *asJSON && *raw {
			return errors.New("--count and --wait are above zero, and --json does not go with --raw")
		}
		conn, err := connect()
		if err != nil {
			return err
		}
		out, toTerminal := bufio.NewWriter(os.Stdout), isTerminal(os.Stdout)
		count, err := consume(ctx, conn, from, *wait, func(messages []*client.Message) error {
			for _, m := range messages {
				var err error
				if *asJSON { // An AMQP broker need not say that a message is fresh.
					err = printRecord(out, m, m.Failures > 0 || !m.Fresh && conn.Server().Protocol != client.AMQP)
				} else {
					err = printBody(out, m, *raw, toTerminal)
				}
				if err != nil {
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
		err = cmp.Or(err, conn.Close())
		if err == nil && count < from.Limit {
			err = fmt.Errorf("only %d of %s came", count, messageCount(from.Limit))
		}
		return err
	})
}

// consume shows the messages that have arrived together, and then acknowledges them. It ends without an error at the
// subscription's limit, when ctx ends, or when no message has come for the wait, unless that is zero.
func consume(ctx context.Context, conn *client.Conn, from client.Subscription, wait time.Duration, show func([]*client.Message) error) (count int, err error) {
	if err := conn.Subscribe(from); err != nil {
		return 0, err
	}
	for limit := cmp.Or(from.Limit, math.MaxInt); count < limit; {
		waiting, cancel := context.WithTimeout(ctx, cmp.Or(wait, math.MaxInt64))
		messages, err := conn.Receive(waiting, min(from.Prefetch, limit-count))
		cancel()
		if len(messages) == 0 {
			return count, err
		} else if err := show(messages); err != nil {
			return count, err
		} else if err := conn.Ack(messages...); err != nil {
			return count, err
		}
		count += len(messages)
	}
	return count, nil
}

func printBody(out io.Writer, m *client.Message, raw, toTerminal bool) (err error) {
	switch {
	case raw:
		_, err = out.Write(m.Body)
	case toTerminal:
		_, err = fmt.Fprintln(out, printable(string(m.Body)))
	default:
		_, err = fmt.Fprintf(out, "%s\n", m.Body)
	}
	return err
}
