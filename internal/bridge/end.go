package bridge

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sluicemq/sluice/internal/client"
)

const (
	// grace is how long a bridge that is told to stop has to finish what is under way.
	grace = 10 * time.Second
	// redialPause keeps many lanes from each dialling a broker that is down.
	redialPause = 200 * time.Millisecond
)

// broker is one side of the bridge.
type broker struct {
	role    string // It is "source" or "target".
	servers []client.Server
	log     *slog.Logger

	mu      sync.Mutex
	ends    []*end
	clients map[string]*end // The key is a client id, which only one connection may have.
	down    bool
}

// name is the same for each order of a failover list.
func (b *broker) name() string {
	var names []string
	for _, s := range b.servers {
		names = append(names, strings.ToLower(s.Address())+"/"+s.VirtualHost)
	}
	return slices.Min(names)
}

// newEnd returns a connection of the caller's own.
func (b *broker) newEnd() *end {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.ends = append(b.ends, &end{broker: b})
	return b.ends[len(b.ends)-1]
}

// as returns the connection that all users of a client id share. The empty id is for those that need none.
func (b *broker) as(clientID string) *end {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.clients[clientID] == nil {
		b.clients[clientID] = &end{broker: b, clientID: clientID}
		b.ends = append(b.ends, b.clients[clientID])
	}
	return b.clients[clientID]
}

func (b *broker) dial(ctx context.Context, clientID string) (*client.Conn, error) {
	conn, err := client.DialAny(ctx, b.servers, client.Options{ClientID: clientID, Grace: grace, HeartBeats: true})
	down := err != nil && !client.IsRefusal(err)
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case down == b.down, ctx.Err() != nil:
	case down:
		b.log.Warn("cannot reach the "+b.role, "error", err)
	default:
		b.log.Info("the " + b.role + " is back")
	}
	b.down = down
	if down {
		return nil, outage{fmt.Errorf("the %s is down: %w", b.role, err)}
	}
	return conn, err
}

func (b *broker) isDown() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.down
}

// close returns once the broker has acted on all acknowledgements. Nothing may use a connection any more.
func (b *broker) close() {
	var closing sync.WaitGroup
	for _, e := range b.ends {
		if e.conn != nil {
			closing.Go(func() { _ = e.conn.Close() }) // What was not acknowledged stays with the source.
		}
	}
	closing.Wait()
}

// outage marks the failure to reach a broker, which is logged once rather than by each lane.
type outage struct{ error }

func (o outage) Unwrap() error { return o.error }

func isOutage(err error) bool {
	_, is := errors.AsType[outage](err)
	return is
}

// end is a connection that is made again whenever it has ended.
type end struct {
	broker   *broker
	clientID string

	mu      sync.Mutex
	conn    *client.Conn
	failure error
	dialed  time.Time
	users   int
}

// use keeps a client id only while some lane needs it, for its owner cannot connect meanwhile.
func (e *end) use(ctx context.Context) (done func()) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.users++
	return func() {
		e.mu.Lock()
		defer e.mu.Unlock()
		e.users--
		if e.users == 0 && e.clientID != "" && e.conn != nil && ctx.Err() == nil {
			_ = e.conn.Close() // No lane holds a message of it.
		}
	}
}

// get returns a connection that lasts for the grace beyond ctx, which must therefore be the bridge's own.
func (e *end) get(ctx context.Context) (*client.Conn, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if (e.conn == nil || e.conn.Life().Err() != nil) && (e.failure == nil || time.Since(e.dialed) > redialPause) {
		e.conn, e.failure = e.broker.dial(ctx, e.clientID)
		e.dialed = time.Now()
	}
	return e.conn, e.failure
}
