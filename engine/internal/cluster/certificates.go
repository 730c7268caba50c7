package cluster

import (
	"maps"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/sluicemq/sluice/engine/internal/wire"
)

// certificate says when that of a node or a gateway ends.
type certificate struct {
	Process string
	Expires int64 // in Unix milliseconds
}

// SetCertificate says when this process's certificate ends, so that the whole cluster can warn of that.
func (c *Client) SetCertificate(process string, expires time.Time) {
	c.watcher.certificate.Store(&certificate{process, expires.UnixMilli()})
}

// callerCertificates has those of the gateways that watch a node. Each tells of its own on the stream by which it gets
// reports, and the node passes them all on.
type callerCertificates struct {
	mu       sync.Mutex
	byStream map[net.Conn]certificate
}

// follow runs until the stream is closed.
func (cc *callerCertificates) follow(conn net.Conn) {
	for open := true; open; {
		var told certificate
		open = wire.Receive(conn, &told) == nil
		cc.mu.Lock()
		if open {
			cc.byStream[conn] = told
		} else {
			delete(cc.byStream, conn)
		}
		cc.mu.Unlock()
	}
}

func (cc *callerCertificates) all() []certificate {
	cc.mu.Lock()
	defer cc.mu.Unlock()
	return slices.Collect(maps.Values(cc.byStream))
}

// certificates lists the earliest end under each name, since gateways on one host may share theirs.
func (p view) certificates() map[string]int64 {
	ends := map[string]int64{}
	for _, seen := range p.peers {
		for _, c := range seen.Certificates {
			if end, known := ends[c.Process]; seen.fault == nil && (!known || c.Expires < end) {
				ends[c.Process] = c.Expires
			}
		}
	}
	return ends
}
