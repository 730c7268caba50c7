package cluster

import (
	"context"
	"errors"
	"net"
	"time"

	"github.com/sluicemq/sluice/engine/admin"
	"github.com/sluicemq/sluice/engine/internal/dispatch"
	"github.com/sluicemq/sluice/engine/internal/operate"
	"github.com/sluicemq/sluice/engine/internal/wire"
	"github.com/sluicemq/sluice/engine/link"
)

const forOperators wire.Purpose = "operate"

type operatorAnswer struct {
	operate.Answer
	Failure string
}

// Broker is the cluster's destinations, clients and policies.
func (c *Client) Broker() admin.Broker {
	return struct {
		operate.Broker
		admin.Policies
	}{c.askShard, c}
}

func (c *Client) askShard(ctx context.Context, q operate.Question) (operate.Answer, error) {
	var a operatorAnswer
	ctx, cancel := context.WithTimeout(ctx, requestPatience)
	defer cancel()
	err := c.withLeader(ctx, q.Shard, requestPatience, func(ctx, _ context.Context, address string) (err error) {
		a = (operatorAnswer{})
		if address == inProcess {
			a.Answer, err = c.local.operatorDesk(q.Shard).Answer(ctx, q)
			return err
		}
		conn, err := c.watcher.dial(ctx, address, forOperators)
		if err != nil {
			return err
		}
		defer conn.Close()
		defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
		err = wire.Ask(conn, q, &a)
		if err == nil && a.Failure != "" {
			err = errors.New(a.Failure)
		}
		return err
	})
	if err != nil {
		return operate.Answer{}, unreachable{err}
	}
	return a.Answer, nil
}

func (n *Node) serveOperator(ctx context.Context, conn net.Conn, _ wire.Greeting) {
	_ = conn.SetDeadline(time.Now().Add(requestPatience)) // if this fails, so does the read
	var q operate.Question
	if wire.Receive(conn, &q) != nil {
		return
	}
	answer, err := n.operatorDesk(q.Shard).Answer(ctx, q)
	a := operatorAnswer{Answer: answer}
	if err != nil {
		a.Failure = err.Error()
	}
	_ = wire.Send(conn, a) // the caller asks again
}

func (n *Node) operatorDesk(id link.ShardID) operate.Desk {
	return func(ctx context.Context, work func(*dispatch.Leader)) error {
		held, err := n.slots.held(id)
		if err != nil {
			return err
		}
		return held.Transact(ctx, work)
	}
}
