package sqlclient

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/term"
)

const (
	greeting     = "End each query with a semicolon; try SHOW TABLES; Ctrl-C cancels, and Ctrl-D leaves."
	firstPrompt  = "sluice> "
	secondPrompt = "     -> "
	ctrlC        = 3
	// wipeLine is the keys that clear the line being typed, and enter it.
	wipeLine = "\x05\x15\r"
)

// Screen is a terminal in raw mode.
type Screen struct {
	Keys          io.Reader
	Out           io.Writer
	Width, Height int
}

// keyboard passes keys on to the line editor, but for Ctrl-C, which must also be heard while a query runs.
type keyboard struct {
	*io.PipeReader
	cancel      atomic.Pointer[context.CancelFunc] // This cancels the running query.
	interrupted atomic.Bool                        // Ctrl-C has wiped the line that comes next.
}

func (k *keyboard) listen(keys io.Reader, editor *io.PipeWriter) {
	for key := make([]byte, 1); ; {
		_, err := io.ReadFull(keys, key)
		switch cancel := k.cancel.Load(); {
		case err != nil:
		case key[0] != ctrlC:
			_, err = editor.Write(key)
		case cancel != nil:
			(*cancel)()
		default:
			k.interrupted.Store(true)
			_, err = io.WriteString(editor, wipeLine)
		}
		if err != nil {
			_ = editor.CloseWithError(err)
			return
		}
	}
}

// Prompt runs what is typed, with line editing and recall, until the user leaves or ctx ends.
func (c Client) Prompt(ctx context.Context, screen Screen) error {
	typed, editor := io.Pipe()
	defer typed.Close()
	defer context.AfterFunc(ctx, func() { _ = editor.Close() })()
	keys := &keyboard{PipeReader: typed}
	go keys.listen(screen.Keys, editor) // The goroutine ends with the next key, or with the process.
	terminal := term.NewTerminal(struct {
		io.Reader
		io.Writer
	}{keys, screen.Out}, firstPrompt)
	if screen.Width > 0 {
		_ = terminal.SetSize(screen.Width, screen.Height) // Nothing is drawn yet, so this cannot fail.
	}
	fmt.Fprintln(terminal, greeting)
	for pending := ""; ; {
		line, err := terminal.ReadLine()
		if errors.Is(err, io.EOF) || pending == "" && slices.Contains([]string{"exit", "quit", `\q`}, strings.Trim(line, " ;")) {
			return nil
		} else if err != nil {
			return err
		}
		var statements []string
		statements, pending = split(pending + line + "\n")
		interrupted := keys.interrupted.Swap(false)
		if interrupted {
			pending = ""
		}
		for _, statement := range statements {
			c.answer(ctx, statement, keys, terminal)
		}
		terminal.SetPrompt(firstPrompt)
		if pending != "" {
			terminal.SetPrompt(secondPrompt)
		}
	}
}

func (c Client) answer(ctx context.Context, statement string, keys *keyboard, out io.Writer) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	keys.cancel.Store(&cancel)
	defer keys.cancel.Store(nil)
	began := time.Now()
	switch err := c.Query(ctx, statement, out); {
	case ctx.Err() != nil:
		fmt.Fprintln(out, "cancelled")
	case err != nil:
		fmt.Fprintln(out, "error:", err)
	default:
		fmt.Fprintf(out, "(%v)\n", time.Since(began).Round(time.Millisecond))
	}
}
