package admin

import "github.com/sluicemq/sluice/engine/link"

// Transaction is a branch of an XA transaction that is in doubt: it is prepared, and waits to be told how it ends.
type Transaction struct {
	XID      link.XID       `json:"xid"`
	User     string         `json:"user"`
	ClientID string         `json:"client_id"`
	Prepared int64          `json:"prepared"`
	Shards   []link.ShardID `json:"shards"` // These hold its work.
}

// TransactionOrder is the order of the list of transactions.
var TransactionOrder = Order[Transaction]{
	name: func(t *Transaction) string { return string(t.XID) },
	texts: func(t *Transaction, match func(string) bool) bool {
		return match(string(t.XID)) || match(t.User) || match(t.ClientID)
	},
	ranks: map[string]func(*Transaction) int64{"oldest": func(t *Transaction) int64 { return age(t.Prepared) }},
}
