package session

import (
	"strings"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
)

// relaySize is how many producers a relay keeps, unless more than half of them have sends on the way.
const relaySize = 256

// Relay keeps producers for a sender that names a destination in each message.
type Relay struct {
	c         *Conn
	outlet    outlet
	resolve   func(name string) ([]message.Address, error)
	producers map[string]*Producer
	limit     int
	lastName  string
	last      *Producer
}

// NewRelay makes a relay. resolve turns a name as the client wrote it into targets; its results are cached.
func (c *Conn) NewRelay(sender Sender, resolve func(name string) ([]message.Address, error)) *Relay {
	return &Relay{c: c, outlet: outlet{sender: sender}, resolve: resolve, limit: relaySize}
}

// Producer returns the producer for a name, or resolve's error. It is good for one Send, in the same call or
// at the end of an upload.
func (r *Relay) Producer(name string) (*Producer, error) {
	if r.last != nil && name == r.lastName && r.last.refusal == nil {
		return r.last, nil
	}
	p := r.producers[name]
	if p == nil || p.refusal != nil {
		name = strings.Clone(name)
		targets, err := r.resolve(name)
		if err != nil {
			return nil, err
		}
		r.makeRoom()
		p = newProducer(r.c, link.OwnID{}, targets, &r.outlet, Reply{})
		p.name = name
		put(&r.producers, name, p)
	}
	r.last, r.lastName = p, p.name
	return p, nil
}

// makeRoom closes producers that are at rest. Replacing another could let new messages pass blocked ones.
func (r *Relay) makeRoom() {
	if len(r.producers) < r.limit {
		return
	}
	for name, p := range r.producers {
		if len(r.producers) > relaySize/2 && !p.Blocked() && p.uploads == 0 && p.atRest() {
			p.retire()
			delete(r.producers, name)
		}
	}
	r.limit = max(relaySize, 2*len(r.producers))
}

// Blocked reports whether any of the relay's producers is.
func (r *Relay) Blocked() bool { return r.outlet.blocked > 0 }

// Close ends the relay's producers. The end of the connection does so too.
func (r *Relay) Close(reply Reply) {
	r.outlet.closed = true
	for _, p := range r.producers {
		p.retire()
	}
	r.producers, r.last = nil, nil
	r.c.advanceTasks()
	r.c.Barrier(reply)
}
