package session

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
)

const (
	// relaySize is how many producers a relay keeps whatever the budget says, or more if over half have sends on the way.
	relaySize = 256
	// A spare producer is closed when it has not been used between two looks, which are this far apart.
	spareLookEvery = 5 * time.Second
	// A relay with so many spare producers keeps no more for temporary destinations, most of which get one message.
	maxSpareForTemporary = 4096
)

// Relay keeps producers for a sender that names a destination in each message. Past relaySize it keeps spare ones, while
// they are in use and the budget has room, so that a sender which goes round many destinations opens each only once.
type Relay struct {
	c         *Conn
	outlet    outlet
	resolve   func(name string) ([]message.Address, error)
	producers map[string]*Producer
	limit     int
	spare     map[string]*Producer
	lookedAt  time.Time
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
	p := r.spare[name]
	if p == nil {
		p = r.producers[name]
	}
	if p == nil || p.refusal != nil {
		name = strings.Clone(name)
		targets, err := r.resolve(name)
		if err != nil {
			return nil, err
		}
		p = r.open(name, targets)
	}
	p.used = true
	r.last, r.lastName = p, p.name
	return p, nil
}

func (r *Relay) open(name string, targets []message.Address) *Producer {
	c := r.c
	delete(r.producers, name)
	delete(r.spare, name)
	spare := len(r.producers) >= relaySize && c.account.maySpare() &&
		(len(r.spare) < maxSpareForTemporary || !slices.ContainsFunc(targets, message.Address.IsTemporary))
	if !spare {
		r.makeRoom()
	}
	p := newProducer(c, link.OwnID{}, targets, &r.outlet, Reply{})
	p.name = name
	if !spare || p.closing {
		put(&r.producers, name, p)
		return p
	}
	p.spare = true
	c.producers.spare++
	put(&r.spare, name, p)
	put(&c.producers.relays, r, struct{}{})
	return p
}

// keepUp closes the spare producers that are no longer in use.
func (r *Relay) keepUp() {
	if r.c.now.Sub(r.lookedAt) < spareLookEvery {
		return
	}
	r.lookedAt = r.c.now
	r.last = nil
	maps.DeleteFunc(r.spare, func(_ string, p *Producer) bool {
		used := p.used
		p.used = false
		return !used && p.retireIfAtRest()
	})
	if len(r.spare) == 0 {
		r.spare = nil
		delete(r.c.producers.relays, r)
	}
}

// retireIfAtRest reports whether the producer is being closed. Replacing another could let new messages pass blocked ones.
func (p *Producer) retireIfAtRest() bool {
	if p.Blocked() || p.uploads > 0 || !p.atRest() {
		return false
	}
	p.retire()
	return true
}

// makeRoom closes producers that are at rest, other than spare ones.
func (r *Relay) makeRoom() {
	if len(r.producers) < r.limit {
		return
	}
	for name, p := range r.producers {
		if len(r.producers) > relaySize/2 && p.retireIfAtRest() {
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
	for _, p := range r.spare {
		p.retire()
	}
	r.producers, r.spare, r.last = nil, nil, nil
	delete(r.c.producers.relays, r)
	r.c.advanceTasks()
	r.c.Barrier(reply)
}
