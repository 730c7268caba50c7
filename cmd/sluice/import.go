package main

import (
	"bufio"
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/engine/dialect"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/message/record"
	"github.com/sluicemq/sluice/internal/client"
	"github.com/sluicemq/sluice/internal/handover"
)

func importCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "import [FILE]",
		Short: "Store messages from JSON lines, all or none",
		Long: `Store the messages that sluice export has written, in order and in one transaction. Without FILE, read standard input.
A dead letter goes back to the queue that it came from, and any other message to the one that it was exported from.

The broker remembers the files that it has taken, so after any failure or interruption just run the command again.`,
		Example: `  sluice import dead.jsonl
  jq '.headers.region = "eu"' dead.jsonl | sluice import --to orders`,
	}
	to := command.Flags().String("to", "", "store them all in this `DESTINATION`")
	again := command.Flags().Bool("again", false, "store them even if the same file has been imported before")
	return connectedCommand(command, "", func(ctx context.Context, connect func() (*client.Conn, error), args []string) error {
		im := importer{again: *again}
		if *to != "" {
			im.to = dialect.ReadAddress(message.Queue, *to)
			if err := im.to.Check(); err != nil {
				return fmt.Errorf("--to: %w", err)
			}
		}
		conn, err := connectToSluice(ctx, connect, "send --json")
		if err != nil {
			return err
		}
		defer conn.Drop()
		im.out = client.Outbox{Conn: conn, Window: bulkWindow}
		return withFile(ctx, args, func(file *os.File) error { return im.run(ctx, file) })
	})
}

// withFile gives use an input that it can read twice. What has been taken out of a pipe may be the only copy, so that
// is kept if use fails.
func withFile(ctx context.Context, args []string, use func(*os.File) error) (err error) {
	in := os.Stdin
	if len(args) > 0 && args[0] != "-" {
		in, err = os.Open(args[0])
		if err != nil {
			return err
		}
		defer in.Close()
	}
	if info, err := in.Stat(); err != nil {
		return err
	} else if info.Mode().IsRegular() || info.IsDir() {
		return use(in)
	}
	copied, err := os.CreateTemp("", "sluice-unsent-")
	if err != nil {
		return err
	}
	defer copied.Close()
	_, err = io.Copy(copied, handover.Reader(ctx, in, copied.Sync))
	if err == nil {
		err = use(copied)
	}
	if err != nil {
		return fmt.Errorf("%w; the input is kept in %s", err, copied.Name())
	}
	return os.Remove(copied.Name())
}

// importer sends one file in one transaction, which is named after the file so that the broker takes it only once.
type importer struct {
	to    message.Address
	again bool
	out   client.Outbox

	lines   []int32 // It has the line of each message that has been sent.
	expired int
}

func (im *importer) run(ctx context.Context, file *os.File) error {
	name, err := im.nameOf(file)
	if err == nil {
		err = im.out.Conn.BeginOnce(name)
	}
	if err == nil {
		err = im.sendAll(ctx, record.NewReader(bufio.NewReaderSize(file, handover.ReadSize)))
	}
	if client.IsRepeat(err) {
		fmt.Fprintln(os.Stderr, "These messages have been imported before, so none was stored now. To store them once more, add --again.")
		return nil
	} else if err != nil {
		return fmt.Errorf("nothing was imported: %w", err)
	}
	if err := im.out.Conn.Commit(ctx); err != nil && im.again {
		return fmt.Errorf("the import is not confirmed: %w; look whether it was stored before you repeat it with --again", err)
	} else if err != nil {
		return fmt.Errorf("the import is not confirmed: %w; run it again, and it is stored only once", err)
	}
	_ = im.out.Conn.Close() // The commit has told all.
	fmt.Fprintf(os.Stderr, "Imported %s.\n", messageCount(len(im.lines)))
	if im.expired > 0 {
		fmt.Fprintf(os.Stderr, "Of those, %d had expired, and will not be delivered. To prevent that, set expires to 0.\n", im.expired)
	}
	return nil
}

// nameOf reads the whole file, and leaves it at its start.
func (im *importer) nameOf(file *os.File) (string, error) {
	sum := sha256.New()
	fmt.Fprintln(sum, im.to)
	_, err := io.Copy(sum, io.NewSectionReader(file, 0, 1<<62))
	if err == nil {
		_, err = file.Seek(0, io.SeekStart)
	}
	if im.again {
		return rand.Text(), err
	}
	return fmt.Sprintf("%.16x", sum.Sum(nil)), err
}

func (im *importer) sendAll(ctx context.Context, records *record.Reader) error {
	for {
		m, err := readRecord(records, im.to)
		if errors.Is(err, io.EOF) {
			return im.blame(im.out.Flush(ctx))
		} else if err != nil {
			return err
		}
		m.Model.Key = message.Key{} // The transaction's name keeps it from being stored twice.
		if m.Model.Expires != 0 && m.Model.Expires <= time.Now().UnixMilli() {
			im.expired++
		}
		im.lines = append(im.lines, int32(records.Line()))
		if err := cmp.Or(im.out.Send(ctx, m), context.Cause(ctx)); err != nil {
			return im.blame(err)
		}
	}
}

// blame names the line of the message that the broker has refused.
func (im *importer) blame(err error) error {
	if first := im.out.Confirmed(); client.IsRefusal(err) && first < len(im.lines) {
		return fmt.Errorf("line %d: %w", im.lines[first], err)
	}
	return err
}

// readRecord returns the next message, addressed to a destination or else to where it belongs. It ends with io.EOF.
func readRecord(records *record.Reader, to message.Address) (*client.Message, error) {
	r, err := records.Read()
	if errors.Is(err, io.EOF) {
		return nil, err
	}
	var m *message.Message
	if err == nil {
		m, err = r.Message(time.Now().UnixMilli())
	}
	if err == nil && to == "" {
		to, err = homeOf(m)
	}
	if err != nil {
		return nil, fmt.Errorf("line %d: %w", records.Line(), err)
	}
	record.SendTo(m, to)
	return &client.Message{To: string(to), Model: m, ID: r.ID, Stored: true}, nil
}

func homeOf(m *message.Message) (message.Address, error) {
	switch {
	case m.Death != nil && m.Death.Origin.Scheme() != message.Queue: // A topic's other subscribers have had it.
		return "", fmt.Errorf("this dead letter came from %.100q, which is no lasting queue: say where it goes with --to", m.Death.Origin)
	case m.Death != nil:
		return m.Death.Origin, nil
	case m.To == "" || m.To.IsTemporary():
		return "", errors.New("the message has no lasting destination: give it one, or use --to")
	}
	return m.To, nil
}
