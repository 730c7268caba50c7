package shard

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/sluicemq/sluice/engine/internal/dispatch"
	"github.com/sluicemq/sluice/engine/internal/replica"
	"github.com/sluicemq/sluice/engine/internal/seglog"
	"github.com/sluicemq/sluice/engine/internal/state"
	"github.com/sluicemq/sluice/engine/link"
)

// Repaired is the outcome of Repair, in sentences.
type Repaired struct {
	// Damage is what is wrong with the files, and Losses what that costs. Both are empty for a sound replica.
	Damage, Losses []string
	// Kept counts the messages that remain.
	Kept int64
}

// Sound reports whether there was nothing to repair.
func (r Repaired) Sound() bool { return len(r.Damage)+len(r.Losses) == 0 }

func (r *Repaired) lose(format string, args ...any) {
	r.Losses = append(r.Losses, fmt.Sprintf(format, args...))
}

// Repair reads all of a stopped, lone replica. If it is damaged, and unless dryRun is set, it is rebuilt from
// what is intact.
func Repair(dir string, id link.ShardID, self replica.Member, dryRun bool) (r Repaired, err error) {
	wreck, err := replica.OpenWreck(dir, self)
	if err != nil {
		return r, err
	}
	defer wreck.Close()
	s, err := r.salvage(wreck)
	if err != nil {
		return r, err
	}
	for _, c := range s.Cull(wreck.Read) {
		r.lose("a message of %s, enqueued at %s, %d bytes (%s)", dispatch.Describe(s.Queues[c.Queue]),
			time.UnixMilli(c.Ref.Time).UTC().Format("2006-01-02T15:04:05.000Z"), c.Ref.Size, wreck.Locate(c.At))
	}
	notes, err := dispatch.Mend(id, self.Name, s.State, wreck.Read)
	r.Losses = append(r.Losses, notes...)
	for _, finding := range wreck.Findings {
		r.Damage = append(r.Damage, finding.Finding())
	}
	for _, q := range s.Queues {
		r.Kept += q.Length
	}
	err = errors.Join(err, wreck.Err())
	if err != nil || dryRun || r.Sound() {
		return r, err
	}
	return r, wreck.Rebuild(s.Checkpoint())
}

// salvage brings what remains of the checkpoint up to the end of the log.
func (r *Repaired) salvage(wreck *replica.Wreck) (*state.Salvage, error) {
	s, gaps := state.NewSalvage(wreck), wreck.Partial
	if wreck.Partial {
		r.lose("part of the checkpoint: besides what is listed here, it may have held messages, subscriptions, policies, users or profiles")
	}
	for _, id := range slices.Sorted(maps.Keys(s.Unplaced)) {
		r.lose("%d messages of %s, with the record of where they are", s.Unplaced[id], dispatch.Describe(s.Queues[id]))
	}
	for _, id := range slices.Sorted(maps.Keys(s.Revived)) {
		r.lose("the record of which of %d messages of %s were consumed: all are kept", s.Revived[id], dispatch.Describe(s.Queues[id]))
	}
	var unreadable error
	err := wreck.Replay(func(entry []byte, damage *seglog.DamageError) {
		if damage == nil {
			unreadable = cmp.Or(unreadable, s.Apply(entry))
		} else if !s.ApplyDamaged(entry) {
			gaps = true
			r.lose("what was sent and acknowledged in the log at offset %d of %s, up to the next whole entry", damage.Offset, damage.Path)
		}
	})
	if gaps {
		s.SuspectAll()
	}
	return s, errors.Join(err, unreadable)
}
