//go:build !linux

package handover

import (
	"context"
	"os"
)

func awaitEmpty(context.Context, *os.File) error { return nil }

type lagging struct{ pipe *os.File }

func (l *lagging) Read(b []byte) (int, error) { return l.pipe.Read(b) }
