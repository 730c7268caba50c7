//go:build !linux

package handover

import (
	"context"
	"io"
	"os"
)

func awaitEmpty(context.Context, *os.File) error { return nil }

func newLagging(pipe *os.File) io.Reader { return pipe }
