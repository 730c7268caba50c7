// Package ledger keeps a cluster's users and policies together with a record of where they came from.
//
// Commands and the config files of any number of nodes all change them, and a node's file may be years out of date.
// So the ledger remembers each file as it last read it, and applies only the entries that were edited since. A
// file that has not changed thus changes nothing.
//
// A Ledger is a copy, which is edited away from the leader because hashing passwords is slow. The leader swaps the
// result in if nothing has changed meanwhile.
package ledger

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/sluicemq/sluice/engine/admin"
	"github.com/sluicemq/sluice/engine/internal/dispatch"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/policy"
	"github.com/sluicemq/sluice/internal/access"
)

// maxPolicyBytes bounds the policies, which are stored and sent as a whole. It holds some thousands.
const maxPolicyBytes = 512 << 10

// Stored is a ledger as the home shard's catalogue has it.
type Stored struct {
	Users            string
	Policies, Record []byte
}

// Version is equal for equal ledgers.
func (s Stored) Version() string {
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q%q%q", s.Users, s.Policies, s.Record)))
}

// Load reads the ledger from the leader of the home shard.
func Load(l *dispatch.Leader) Stored {
	return Stored{Users: l.Users(), Policies: l.Policies().Encode(), Record: l.Record(dispatch.LedgerRecord)}
}

// Save puts the ledger in force, in one entry of the log.
func (s Stored) Save(l *dispatch.Leader) error {
	set, err := policy.Decode(s.Policies)
	if err == nil && s.Users != l.Users() {
		err = l.SetUsers(s.Users)
	}
	if err != nil {
		return err
	}
	l.SetPolicies(set)
	if !bytes.Equal(s.Record, l.Record(dispatch.LedgerRecord)) {
		l.SetRecord(dispatch.LedgerRecord, s.Record)
	}
	return nil
}

// Ledger is a Stored that can be edited.
type Ledger struct {
	Users    access.Users
	policies policy.Set
	record   record
}

type record struct {
	// Upgraded marks a cluster that ran for a time without a record.
	Upgraded bool `json:",omitzero"`
	// Salt makes the same password in any node's file give the same hash.
	Salt     string                           `json:",omitzero"`
	Users    section                          `json:",omitzero"`
	Policies section                          `json:",omitzero"`
	Origins  map[message.Address]admin.Origin `json:",omitzero"`
}

// Open decodes the ledger.
func (s Stored) Open() (*Ledger, error) {
	l := &Ledger{record: record{Upgraded: len(s.Record) == 0}}
	var usersErr, policiesErr, recordErr error
	l.Users, usersErr = access.Decode(s.Users)
	l.policies, policiesErr = policy.Decode(s.Policies)
	if len(s.Record) > 0 {
		recordErr = json.Unmarshal(s.Record, &l.record)
	}
	return l, errors.Join(usersErr, policiesErr, recordErr)
}

// Stored encodes the ledger.
func (l *Ledger) Stored() Stored {
	encoded, _ := json.Marshal(l.record) // Plain data always encodes.
	return Stored{Users: l.Users.Encode(), Policies: l.policies.Encode(), Record: encoded}
}

// Policies returns the policies in force, with where each came from.
func (l *Ledger) Policies() admin.InForce {
	return admin.InForce{Set: l.policies, Origins: l.record.Origins}
}

// EditPolicies runs edit, and gives an origin to the policies that it changes.
func (l *Ledger) EditPolicies(from admin.Origin, edit func(policy.Written) error) error {
	edited := l.policies.Written()
	if err := edit(edited); err != nil {
		return err
	}
	set, err := edited.Parse()
	if err != nil {
		return err
	} else if len(set.Encode()) > max(maxPolicyBytes, len(l.policies.Encode())) {
		return fmt.Errorf("the policies would take more than %d KiB: remove some, or use wider patterns", maxPolicyBytes>>10)
	}
	from.Changed = time.Now().UnixMilli()
	before, after := l.policies.Written(), set.Written()
	for _, pattern := range slices.Concat(slices.Collect(maps.Keys(before)), slices.Collect(maps.Keys(after))) {
		if after[pattern] == nil {
			delete(l.record.Origins, pattern)
		} else if !samePolicy(before[pattern], after[pattern]) {
			l.setOrigin(pattern, from)
		}
	}
	l.policies = set
	return nil
}

func (l *Ledger) setOrigin(pattern message.Address, from admin.Origin) {
	if l.record.Origins == nil {
		l.record.Origins = map[message.Address]admin.Origin{}
	}
	l.record.Origins[pattern] = from
}

// samePolicy tells a policy without settings from one that is absent.
func samePolicy(a, b map[string]string) bool { return (a == nil) == (b == nil) && maps.Equal(a, b) }
