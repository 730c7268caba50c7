package session

import (
	"cmp"
	"context"
	"strings"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
)

// tokenQueue is where a client of any protocol sends a new token, to keep its connection. Nothing is stored there.
const tokenQueue = message.Address(message.Queue) + "$token"

// errNoToken marks the producers of tokenQueue, and refuses whatever they send that is too long to be a token.
var errNoToken = link.Errorf(link.Invalid, "%s takes only a token, as the whole body of a message", tokenQueue)

// takeToken lets the connection last as long as the token in a message does. There is no Input until that is checked.
func (p *Producer) takeToken(m *message.Message, reply Reply) {
	var content message.Content
	content.Open(m, message.ChunkSize)
	token := strings.TrimSpace(string(content.Next(m.Body)))
	c := p.c
	reply = c.replies.keep(reply)
	c.login.checking = true
	go func() {
		ctx, cancel := context.WithTimeout(c.edge.life, c.Limits().LoginTimeout)
		defer cancel()
		next, err := c.edge.config.Gate.CheckToken(ctx, token)
		c.locked(func() {
			c.login.checking = false
			if err == nil {
				err = c.login.user.Prolong(next)
			}
			if err == nil {
				prolonged := *c.login.user
				prolonged.Expires = next.Expires
				c.login.user = &prolonged
				c.timers.watchExpiry()
			} else {
				reply.To = cmp.Or[Replier](reply.To, p.outlet)
			}
			c.replies.refuse(reply, loginError(err))
		})
	}()
}
