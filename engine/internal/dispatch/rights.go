package dispatch

import (
	"github.com/sluicemq/sluice/advisory"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/internal/access"
)

// Users returns the users, encoded.
func (l *Leader) Users() string { return string(l.log.Catalog[catalogKey(keyUsers)]) }

// SetUsers replaces the users and tells the edges, which close the connections that now have too much.
func (l *Leader) SetUsers(encoded string) error {
	if err := l.adoptUsers(encoded); err != nil {
		return err
	}
	if encoded == "" {
		l.log.Unset(catalogKey(keyUsers))
	} else {
		l.log.Set(catalogKey(keyUsers), []byte(encoded))
	}
	l.tellChanged()
	return nil
}

func (l *Leader) adoptUsers(encoded string) error {
	users, err := access.Decode(encoded)
	if err == nil {
		l.users = users
	}
	return err
}

// description is the broker as edges see it.
func (l *Leader) description() []byte {
	broker := l.broker
	broker.Users = l.Users()
	return link.Encode(broker)
}

func (l *Leader) tellChanged() {
	description := l.description()
	for _, e := range l.edges {
		if !e.courier {
			l.tell(e, link.Event{Kind: link.Changed, Data: description})
		}
	}
}

func (l *Leader) permitTargets(conn *connection, targets []message.Address) *link.Error {
	return forbidden(l.users.Rights(conn.User, conn.Verified).Check(access.Send, targets...))
}

func (l *Leader) permitSources(conn *connection, sources []message.Address) *link.Error {
	return forbidden(l.users.Rights(conn.User, conn.Verified).CheckSources(sources))
}

// permitReply keeps a client from having the broker send where the client itself may not.
func (l *Leader) permitReply(conn *connection, replyTo message.Address) *link.Error {
	if d := l.destinations[replyTo]; replyTo.IsTemporary() && (d == nil || d.creator == conn.id) {
		return nil
	}
	return l.permitTargets(conn, []message.Address{replyTo})
}

func forbidden(err error) *link.Error {
	if err == nil {
		return nil
	}
	return link.Errorf(link.Forbidden, "%v", err)
}

func (l *Leader) adviseFailedLogin(c *link.Command) *link.Error {
	info, err := link.Decode[link.Connection](c.Data)
	if err != nil {
		return invalid(err)
	}
	l.advise(notice{topic: advisory.LoginFailedTopic, headers: (&connection{Connection: info}).headers(),
		body: advisory.LoginInfo{User: info.User, Count: int64(c.Count)}})
	return nil
}
