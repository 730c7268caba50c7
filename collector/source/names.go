package source

import (
	"errors"
	"fmt"
	"sync"
)

// names keeps the sources of one collector from recording under the same name. Two ways into one
// broker would double its rows, and two brokers of one name would end each other's connections.
type names struct {
	mu     sync.Mutex
	claims map[string]claim
}

type claim struct{ address, brokerID string }

// errStandby means that another source is already watching this very broker.
var errStandby = errors.New("already watched at another address")

func (n *names) claim(name string, c claim) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	holder, taken := n.claims[name]
	switch {
	case !taken:
		if n.claims == nil {
			n.claims = map[string]claim{}
		}
		n.claims[name] = c
		return nil
	case holder.brokerID == c.brokerID:
		return errStandby
	}
	return fmt.Errorf("it is called %q, like the broker at %s: add ?name=NAME to the URL of one of them", name, holder.address)
}

func (n *names) release(name string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(n.claims, name)
}

func (n *names) isTaken(name string) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	_, taken := n.claims[name]
	return taken
}
