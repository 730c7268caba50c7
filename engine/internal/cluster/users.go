package cluster

import (
	"context"

	"github.com/sluicemq/sluice/engine/internal/dispatch"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/internal/access"
)

// usersRequest replaces the users if they are still as they were. The answer has them as they are then.
type usersRequest struct{ Were, Become string }

// EditUsers implements admin.Users. edit runs in this process, and again if another change gets in between.
func (c *Client) EditUsers(ctx context.Context, edit func(access.Users) error) (access.Users, error) {
	a, err := c.exchange(ctx, request{Users: &usersRequest{}})
	for err == nil {
		var users access.Users
		if users, err = access.Decode(a.Users); err != nil {
			break
		} else if err = edit(users); err != nil {
			break
		}
		swap := usersRequest{Were: a.Users, Become: users.Encode()}
		if swap.Become != swap.Were {
			a, err = c.exchange(ctx, request{Users: &swap})
		}
		if err == nil && a.Users == swap.Become {
			return users, nil
		}
	}
	return nil, err
}

func (n *Node) swapUsers(ctx context.Context, q usersRequest) response {
	var a response
	err := n.slots.all()[link.Home].transact(ctx, func(l *dispatch.Leader) {
		if l.Users() == q.Were && q.Become != q.Were {
			if err := l.SetUsers(q.Become); err != nil {
				a.Refusal = err.Error()
			}
		}
		a.Users = l.Users()
	})
	if err != nil {
		return response{Failure: err.Error()}
	}
	return a
}
