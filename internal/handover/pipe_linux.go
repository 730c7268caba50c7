package handover

import (
	"context"
	"errors"
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sluicemq/sluice/internal/backoff"
)

// The kernel tells nobody that a pipe is empty, so it is looked at after pauses that grow.
const (
	shortestPause = 50 * time.Microsecond
	longestPause  = 20 * time.Millisecond
)

func awaitEmpty(ctx context.Context, pipe *os.File) error {
	for retry := (backoff.Backoff{First: shortestPause, Max: longestPause}); ; {
		// With no event asked for, only the reader's end cuts the pause short.
		closed, _ := unix.Ppoll([]unix.PollFd{{Fd: int32(pipe.Fd())}}, new(unix.NsecToTimespec(int64(retry.Next()))), nil) // A signal cuts it short too, which does no harm.
		switch unread, err := unix.IoctlGetInt(int(pipe.Fd()), unix.TIOCINQ); {
		case err != nil || unread == 0:
			return err
		case closed > 0:
			return errors.New("the command that reads the pipe ended before it had taken them")
		case ctx.Err() != nil:
			return errors.New("the command that reads the pipe had not taken them yet")
		}
	}
}

// lagging reads a copy of what is in a pipe, and takes those bytes out of it at the next Read.
type lagging struct {
	pipe *os.File
	left int64
}

func newLagging(pipe *os.File) io.Reader {
	enlarge(pipe)
	return &lagging{pipe: pipe}
}

func enlarge(pipe *os.File) {
	_, _ = unix.FcntlInt(pipe.Fd(), unix.F_SETPIPE_SZ, ReadSize) // A small pipe is only slower.
}

func (l *lagging) Read(b []byte) (int, error) {
	if _, err := io.CopyN(io.Discard, l.pipe, l.left); err != nil {
		return 0, err
	}
	l.left = 0
	copied, into, err := os.Pipe()
	if err != nil {
		return 0, err
	}
	defer copied.Close()
	defer into.Close()
	enlarge(into)
	for {
		switch n, err := unix.Tee(int(l.pipe.Fd()), int(into.Fd()), len(b), 0); {
		case errors.Is(err, unix.EINTR), errors.Is(err, unix.EAGAIN):
			_, _ = unix.Poll([]unix.PollFd{{Fd: int32(l.pipe.Fd()), Events: unix.POLLIN}}, -1) // Tee reports a fault.
		case err != nil:
			return 0, os.NewSyscallError("tee", err)
		case n == 0:
			return 0, io.EOF
		default:
			l.left = n
			return io.ReadFull(copied, b[:n])
		}
	}
}
