package admin

import (
	"context"
	"io"
	"net/http"

	"github.com/sluicemq/sluice/internal/access"
)

// BackupPath is below Root.
const BackupPath = "/backup"

// Backups writes a copy of all that a running broker has confirmed.
type Backups interface {
	Backup(ctx context.Context, w io.Writer) error
}

// Backup is what such a copy says about itself.
type Backup struct {
	Format int    `json:"format"`
	Broker string `json:"broker"`
	Time   int64  `json:"time"`
	Shards int    `json:"shards"`
	Bytes  int64  `json:"bytes"` // The size is approximate.
}

// BackupHandler serves BackupPath.
func BackupHandler(b Backups) http.Handler {
	return access.Require(access.Administer, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/octet-stream")
		body := &begun{Writer: w}
		if err := b.Backup(r.Context(), body); err != nil && body.written {
			panic(http.ErrAbortHandler) // The connection breaks, so that no client takes a part for the whole.
		} else if err != nil {
			refuse(w, err)
		}
	}))
}

type begun struct {
	io.Writer
	written bool
}

func (b *begun) Write(data []byte) (int, error) {
	b.written = true
	return b.Writer.Write(data)
}
