package bridge

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"time"

	"github.com/sluicemq/sluice/advisory"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/internal/client"
)

// patience is how long a broker has to answer.
const patience = 30 * time.Second

var errNoAnswer = fmt.Errorf("the broker has not answered for %v", patience)

func within(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, patience, errNoAnswer)
}

// replies is a temporary queue at which a broker answers requests. It has a connection of its own.
type replies struct {
	end   *end
	whole bool // The answers are jobs, and not maps or texts.

	conn         *client.Conn
	subscription *client.Subscription
}

const replyQueue = "/temp-queue/sluice-bridge"

// open returns the connection, on which the queue is then ready.
func (r *replies) open(ctx context.Context) (*client.Conn, error) {
	conn, err := r.end.get(ctx)
	if err != nil || conn == r.conn {
		return conn, err
	}
	r.subscription = &client.Subscription{ID: "replies", From: replyQueue, Prefetch: client.Window, Whole: r.whole}
	if !r.whole {
		r.subscription.Transformation = advisory.MapJSON
	}
	if err := attach(ctx, conn, r.subscription); err != nil {
		return nil, err
	}
	r.conn = conn
	return conn, nil
}

// attach drops the connection if the broker does not answer, since the subscription might still begin later.
func attach(ctx context.Context, conn *client.Conn, s *client.Subscription) error {
	waiting, cancel := within(ctx)
	defer cancel()
	err := conn.Attach(waiting, s)
	if err != nil && ctx.Err() == nil && waiting.Err() != nil {
		conn.Drop()
		return errNoAnswer
	}
	return err
}

// request makes a message to which a broker replies. Headers are names and values in turn.
func request(to string, headers ...string) *client.Message {
	m := &client.Message{To: to, Headers: map[string]any{"reply-to": replyQueue}}
	for ; len(headers) > 0; headers = headers[2:] {
		m.Headers[headers[0]] = headers[1]
	}
	return m
}

// ask sends a request, and hands the replies to take in batches. After a failure it drops the connection, so that no
// later request gets this one's replies.
func (r *replies) ask(ctx context.Context, m *client.Message, take func([]*client.Message) error) error {
	conn, err := r.open(ctx)
	if err != nil {
		return err
	}
	mark := rand.Text()
	err = confirmed(ctx, conn, m)
	if err == nil {
		err = confirmed(ctx, conn, r.echo(mark))
	}
	for over := false; err == nil && !over; {
		over, err = r.takeBatch(ctx, mark, take)
	}
	if err != nil {
		conn.Drop()
	}
	return err
}

func ignore([]*client.Message) error { return nil }

func confirmed(ctx context.Context, conn *client.Conn, m *client.Message) error {
	ctx, cancel := within(ctx)
	defer cancel()
	confirm, err := conn.Send(m)
	if err != nil {
		return err
	}
	return confirm(ctx)
}

// echo makes a message that follows the last reply, for ActiveMQ does not mark that. Sluice asks other nodes for its
// statistics, which a message to ourselves would overtake, so there the echo is a request that gets only its end mark.
func (r *replies) echo(mark string) *client.Message {
	if r.conn.IsSluice() && !r.whole {
		return request("/topic/"+advisory.StatisticsDestination+advisory.Prefix+"None", "correlation-id", mark, advisory.RequestEndWithNull, "true")
	}
	return &client.Message{To: replyQueue, Headers: map[string]any{"correlation-id": mark}, Body: []byte(mark), Priority: new(uint8)}
}

func (r *replies) takeBatch(ctx context.Context, mark string, take func([]*client.Message) error) (over bool, err error) {
	waiting, cancel := within(ctx)
	defer cancel()
	batch, err := r.conn.Receive(waiting, client.Window)
	if len(batch) == 0 {
		return false, cmp.Or(err, context.Cause(waiting))
	} else if err := r.conn.Ack(batch...); err != nil {
		return false, err
	}
	count := len(batch)
	batch = slices.DeleteFunc(batch, func(m *client.Message) bool {
		return m.Get("correlation-id") == mark || m.Model != nil && m.Model.Field(message.CorrelationIDField).String() == mark
	})
	return len(batch) < count, take(batch)
}

// stragglers hands over the replies that come behind the echo, for as long as more are expected and they keep coming.
func (r *replies) stragglers(ctx context.Context, expected func() bool, take func([]*client.Message) error) error {
	for expected() {
		waiting, cancel := context.WithTimeout(ctx, time.Second)
		batch, err := r.conn.Receive(waiting, client.Window)
		cancel()
		if len(batch) == 0 {
			return err
		} else if err := cmp.Or(r.conn.Ack(batch...), take(batch)); err != nil {
			return err
		}
	}
	return nil
}

// statistics returns the replies to a request for statistics. ActiveMQ without its plugin gives none.
func (r *replies) statistics(ctx context.Context, to string, headers ...string) (all []advisory.Map, err error) {
	err = r.ask(ctx, request(to, headers...), func(batch []*client.Message) error {
		for _, m := range batch {
			reply, err := advisory.DecodeMap(m.Body)
			if err != nil {
				return fmt.Errorf("the statistics are unreadable: %w", err)
			}
			all = append(all, reply)
		}
		return nil
	})
	return all, err
}
