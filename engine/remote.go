package engine

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"time"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/link/tcplink"
)

// RemoteConfig says how to reach a cluster from outside.
type RemoteConfig struct {
	// Nodes are the cluster addresses of some members.
	Nodes []string
	Log   *slog.Logger
}

// Remote returns a way to the leader for a process that is no member, such as a gateway.
func Remote(config RemoteConfig) link.Leader { return remote(config) }

type remote RemoteConfig

func (r remote) Attach(ctx context.Context, hello link.Hello, sink link.Sink) (link.Attachment, error) {
	var failures []error
	dialer := net.Dialer{Timeout: time.Second}
	for _, address := range r.Nodes {
		conn, err := dialer.DialContext(ctx, "tcp", address)
		if err == nil {
			var attachment link.Attachment
			if attachment, err = tcplink.Attach(ctx, conn, hello, sink); err == nil {
				return attachment, nil
			}
		}
		failures = append(failures, err)
	}
	return nil, errors.Join(failures...)
}

func (n *Node) serveEdges(ctx context.Context) error {
	defer context.AfterFunc(ctx, func() { _ = n.config.Cluster.Close() })()
	for {
		conn, err := n.config.Cluster.Accept()
		if ctx.Err() != nil {
			return nil
		} else if err != nil {
			return err
		}
		go func() { _ = tcplink.Serve(ctx, conn, n.home) }()
	}
}
