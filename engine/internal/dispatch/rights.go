package dispatch

import (
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/internal/access"
)

// encodedUsers returns the users, encoded.
func (cfg *settings) encodedUsers() string { return string(cfg.log.Catalog[catalogKey(keyUsers)]) }

// setUsers replaces the users and tells the edges, which close the connections that now have too much.
func (cfg *settings) setUsers(encoded string) error {
	if err := cfg.adoptUsers(encoded); err != nil {
		return err
	}
	if encoded == "" {
		cfg.log.Unset(catalogKey(keyUsers))
	} else {
		cfg.log.Set(catalogKey(keyUsers), []byte(encoded))
	}
	cfg.noteLasting()
	cfg.tellChanged()
	return nil
}

func (cfg *settings) adoptUsers(encoded string) error {
	users, err := access.Decode(encoded)
	if err == nil {
		cfg.users = users
	}
	return err
}

func (cfg *settings) permitTargets(conn *connection, targets []message.Address) *link.Error {
	return forbidden(cfg.rightsOf(conn).Check(access.Send, targets...))
}

func (cfg *settings) permitSources(conn *connection, sources []message.Address) *link.Error {
	return forbidden(cfg.rightsOf(conn).CheckSources(sources))
}

// permitReply keeps a client from having the broker send where the client itself may not.
func (cfg *settings) permitReply(conn *connection, replyTo message.Address) *link.Error {
	if d := cfg.directory.find(replyTo); replyTo.IsTemporary() && (d == nil || d.creator == conn.id) {
		return nil
	}
	return cfg.permitTargets(conn, []message.Address{replyTo})
}

func forbidden(err error) *link.Error {
	if err == nil {
		return nil
	}
	return link.Errorf(link.Forbidden, "%v", err)
}

func (cfg *settings) rightsOf(conn *connection) *access.User {
	return cfg.users.Rights(conn.User, conn.Groups, conn.Verified)
}
