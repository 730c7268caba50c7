// Package handover passes messages through standard output and input, so that `sluice receive` acknowledges none
// before it is safe.
//
// The writer waits until a file is synced, or until a pipe is empty. The reader of a pipe leaves what it has read
// in the pipe until it has dealt with it. Between the two, an empty pipe thus means that all has been dealt with.
// Only Linux lets a pipe be used in this way.
package handover

import (
	"context"
	"io"
	"io/fs"
	"os"
)

// ReadSize is the most that one Read gives. The less a caller asks for, the more often it waits to settle.
const ReadSize = 1 << 20

// Await returns once all that has been written to out is on disk, or has been taken by the reader of its pipe.
func Await(ctx context.Context, out *os.File) error {
	switch info, err := out.Stat(); {
	case err != nil:
		return err
	case info.Mode().IsRegular():
		return out.Sync()
	case info.Mode()&fs.ModeNamedPipe != 0:
		return awaitEmpty(ctx, out)
	}
	return nil
}

// IsPipe reports whether what is read from a file cannot be read again.
func IsPipe(in *os.File) bool {
	info, err := in.Stat()
	return err == nil && info.Mode()&fs.ModeNamedPipe != 0
}

// Reader reads until its input or ctx ends. If the input is a pipe, each Read first calls settle, and takes the
// bytes of the Read before out of the pipe only if that succeeds.
func Reader(ctx context.Context, in *os.File, settle func() error) io.Reader {
	if !IsPipe(in) {
		return interruptible(ctx, in.Read)
	}
	source := newLagging(in)
	read := interruptible(ctx, source.Read)
	return readerFunc(func(b []byte) (int, error) {
		if err := settle(); err != nil {
			return 0, err
		}
		return read(b)
	})
}

type readerFunc func([]byte) (int, error)

func (read readerFunc) Read(b []byte) (int, error) { return read(b) }

// interruptible leaves a read behind when ctx ends, since one of standard input cannot be ended. The bytes that
// it may yet get go to a buffer of its own.
func interruptible(ctx context.Context, read readerFunc) readerFunc {
	buffer := make([]byte, ReadSize)
	return func(b []byte) (int, error) {
		if ctx.Err() != nil {
			return 0, ctx.Err()
		}
		var n int
		done, size := make(chan error, 1), min(len(b), len(buffer))
		go func() {
			var err error
			n, err = read(buffer[:size])
			done <- err
		}()
		select {
		case err := <-done:
			return copy(b, buffer[:n]), err
		case <-ctx.Done():
			return 0, ctx.Err()
		}
	}
}
