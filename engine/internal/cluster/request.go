package cluster

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"net"
	"time"

	"github.com/sluicemq/sluice/engine/internal/wire"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/policy"
)

// request asks the leader for a change.
type request struct {
	Register *member // with Replicas, unless that is zero
	Replicas int
	Steer    *member
	Policies *[]byte
	Users    *usersRequest
}

type response struct {
	Roster roster
	Users  string
	// A Refusal is final. After a Failure the request is worth repeating.
	Refusal, Failure string
}

// SetPolicies makes a set the cluster's policies, and returns once that is committed.
func (c *Client) SetPolicies(ctx context.Context, set policy.Set) error {
	encoded := append([]byte{}, set.Encode()...) // nil would not survive JSON
	return c.ask(ctx, request{Policies: &encoded})
}

func (n *Node) serveRequest(ctx context.Context, conn net.Conn, _ wire.Greeting) {
	_ = conn.SetDeadline(time.Now().Add(requestPatience)) // if this fails, so does the read
	var q request
	if wire.Receive(conn, &q) == nil {
		_ = wire.Send(conn, n.carryOut(ctx, q)) // the caller asks again
	}
}

func (n *Node) carryOut(ctx context.Context, q request) response {
	if q.Users != nil {
		return n.swapUsers(ctx, *q.Users)
	}
	if q.Policies != nil {
		set, err := policy.Decode(*q.Policies)
		if err != nil {
			return response{Refusal: err.Error()}
		} else if err := n.slots[link.Home].setPolicies(ctx, set); err != nil {
			return response{Failure: err.Error()}
		}
		return response{}
	}
	return n.editRoster(ctx, func(r *roster) error {
		switch {
		case q.Register != nil:
			if err := n.admit(*q.Register); err != nil {
				return err
			}
			r.Replicas = cmp.Or(q.Replicas, r.Replicas)
			return r.register(*q.Register)
		case q.Steer != nil:
			return r.setCourse(q.Steer.ID, q.Steer.Draining, q.Steer.Leaving)
		}
		return nil
	})
}

// editRoster changes the roster in one step, if this node leads, and answers with the committed result.
func (n *Node) editRoster(ctx context.Context, edit func(*roster) error) response {
	first := encode(n.survey.currentRoster())
	var a response
	err := n.slots[link.Home].editRoster(ctx, func(stored []byte) []byte {
		if stored == nil {
			stored = first // the founders agreed on it before there was a log
		}
		err := json.Unmarshal(stored, &a.Roster)
		if err == nil {
			err = edit(&a.Roster)
		}
		if err != nil {
			a.Refusal = err.Error()
			return stored
		}
		if a.Roster.prune(); !bytes.Equal(encode(a.Roster), stored) {
			a.Roster.Version++
		}
		return encode(a.Roster)
	})
	if err == nil && a.Refusal == "" {
		err = n.survey.adopt(a.Roster)
	}
	if err != nil {
		return response{Failure: err.Error()}
	}
	return a
}
