package admin

import (
	"net/http"
	"time"

	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/internal/access"
)

// writePatience keeps a caller who does not read from holding a body in memory.
const writePatience = 30 * time.Second

// downloadBody is the route that answers with a message's body as a file.
func downloadBody(b Broker) route {
	return func(x *exchange) func() (any, error) {
		x.name(message.Queue)
		x.may(access.Receive, x.address)
		return func() (any, error) {
			file := download{w: x.w}
			err := b.Body(x.Context(), x.address, x.PathValue("place"), &file)
			if err != nil && file.begun {
				panic(http.ErrAbortHandler) // Only a broken connection tells the caller that the file is not whole.
			}
			return nil, err
		}
	}
}

type download struct {
	w     http.ResponseWriter
	begun bool
}

func (d *download) Write(data []byte) (int, error) {
	d.begun = true
	d.w.Header().Set("Content-Type", "application/octet-stream")
	d.w.Header().Set("X-Content-Type-Options", "nosniff")
	_ = http.NewResponseController(d.w).SetWriteDeadline(time.Now().Add(writePatience)) // Every real connection supports it.
	return d.w.Write(data)
}
