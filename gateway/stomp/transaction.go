package stomp

import (
	"fmt"
	"strings"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/gateway/session"
	"github.com/sluicemq/sluice/gateway/stomp/frame"
)

// maxTransactions bounds the open transactions of a connection.
const maxTransactions = 10_000

func (c *connection) begin(f *frame.Frame) error {
	name, err := required(f, "transaction")
	switch {
	case err != nil:
		return err
	case c.transactions[name] != nil:
		return fmt.Errorf("transaction %.100q has begun already", name)
	case len(c.transactions) >= maxTransactions:
		return fmt.Errorf("this connection has %d open transactions, which is the limit: commit or abort some", maxTransactions)
	}
	c.transactions[strings.Clone(name)] = c.Begin(link.Keep)
	c.confirm(f)
	return nil
}

// discharge handles COMMIT and ABORT.
func (c *connection) discharge(f *frame.Frame) error {
	name, err := required(f, "transaction")
	if err != nil {
		return err
	}
	tx, err := c.transaction(name)
	if err != nil {
		return err
	}
	delete(c.transactions, name)
	if f.Command == frame.Abort {
		tx.Abort(c.receipt(f))
	} else {
		tx.Commit(c.receiptOrRefusal(f))
	}
	return nil
}

func (c *connection) transaction(name string) (*session.Tx, error) {
	if tx := c.transactions[name]; tx != nil {
		return tx, nil
	}
	return nil, fmt.Errorf("transaction %.100q is not open on this connection: BEGIN it first", name)
}
