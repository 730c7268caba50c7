// Package descriptors keeps clients from using up a process's file descriptors, so that some are always left for the
// log and the cluster.
package descriptors

import (
	"log/slog"
	"math"
	"net"
	"time"

	"golang.org/x/sys/unix"
)

const logEvery = time.Minute

// Class is who comes to a listener. Its value is how many quarters of the reserve they must leave.
type Class uint64

// Operators and health checks still get in when messaging clients no longer do.
const (
	Messaging Class = 4
	HTTP      Class = 3
)

// Guard returns a listener that closes new connections at once while descriptors are short. It is for one goroutine.
func Guard(listener net.Listener, class Class, log *slog.Logger) net.Listener {
	return &guarded{Listener: listener, class: class, log: log}
}

type guarded struct {
	net.Listener
	class    Class
	log      *slog.Logger
	loggedAt time.Time
	refused  int // It counts the clients refused since loggedAt.
}

func (g *guarded) Accept() (net.Conn, error) {
	for {
		conn, err := g.Listener.Accept()
		if err != nil {
			return nil, err
		}
		limit := limit()
		if lowestFree() <= limit-reserve(limit)*uint64(g.class)/4 {
			return conn, nil
		}
		_ = conn.Close() // Nothing has been written to it.
		g.refused++
		if time.Since(g.loggedAt) >= logEvery {
			g.log.Warn("refusing clients for lack of file descriptors: close connections, or raise the limit (ulimit -n, LimitNOFILE)",
				"listener", g.Addr(), "limit", limit, "refused", g.refused)
			g.loggedAt = time.Now()
			g.refused = 0
		}
	}
}

// reserve allows for the files of a dozen shards, and for more where the limit is high.
func reserve(limit uint64) uint64 { return min(limit/2, 512+limit/32) }

// limit is read each time, for an operator may raise it while the process runs.
func limit() uint64 {
	var files unix.Rlimit
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &files) // It fails only for a wrong argument.
	return min(files.Cur, math.MaxInt32)
}

// lowestFree is at most the number of open descriptors, since the system always hands out the lowest. Keeping clients
// below a number so keeps those above it for the rest, with nothing to count.
func lowestFree() uint64 {
	fd, err := unix.FcntlInt(uintptr(unix.Stderr), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return math.MaxUint64
	}
	_ = unix.Close(fd) // It is only a copy.
	return uint64(fd)
}
