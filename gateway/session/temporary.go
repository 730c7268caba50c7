package session

import (
	"strings"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
)

// temporaries are the private names that a connection has given to its temporary destinations.
type temporaries struct {
	addresses map[privateName]message.Address
	names     map[message.Address]string
	count     uint64
}

type privateName struct {
	scheme message.Scheme
	name   string
}

// Temporary returns the address behind one of the connection's private names, creating it at first mention.
func (c *Conn) Temporary(scheme message.Scheme, private string) message.Address {
	t := &c.temporaries
	address, ok := t.addresses[privateName{scheme, private}]
	if !ok {
		address = c.CreateTemporary(scheme, Reply{})
		name := strings.Clone(private)
		put(&t.addresses, privateName{address.Scheme(), name}, address)
		put(&t.names, address, name)
	}
	return address
}

// PrivateName undoes Temporary, if the address is one of this connection's.
func (c *Conn) PrivateName(address message.Address) (string, bool) {
	t := &c.temporaries
	name, ok := t.names[address]
	return name, ok && t.addresses[privateName{address.Scheme(), name}] == address
}

// CreateTemporary makes a temporary destination that has no private name. It can be used at once.
func (c *Conn) CreateTemporary(scheme message.Scheme, reply Reply) message.Address {
	c.temporaries.count++
	address := scheme.Address(message.ID{Origin: c.id, Number: c.temporaries.count}.String())
	c.replies.request(link.Command{Op: link.CreateTemporary, ID: uint64(c.id), Data: []byte(address)}, reply)
	return address
}

// CreateNamedTemporary makes a temporary destination whose address the client has chosen. It can be used at once.
func (c *Conn) CreateNamedTemporary(address message.Address, reply Reply) {
	put(&c.temporaries.names, address.Clone(), "")
	c.replies.request(link.Command{Op: link.CreateTemporary, ID: uint64(c.id), Data: []byte(address)}, reply)
}

// DeleteTemporary removes a temporary destination before its connection ends.
func (c *Conn) DeleteTemporary(address message.Address, reply Reply) {
	t := &c.temporaries
	if name, ok := t.names[address]; ok {
		delete(t.addresses, privateName{address.Scheme(), name})
		delete(t.names, address)
	}
	c.replies.request(link.Command{Op: link.DeleteTemporary, ID: uint64(c.id), Data: []byte(address)}, reply)
}
