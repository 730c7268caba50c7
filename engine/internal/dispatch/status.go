package dispatch

import (
	"slices"

	"github.com/sluicemq/sluice/engine/link"
)

// stage is how far a transaction has come. The record of an XA branch stores its number.
//
//	open ──► voted ─────► committed or aborted
//	open ──► prepared ──► committed or aborted
//	open ──► failed ────► aborted
//	open ───────────────► committed or aborted
type stage uint8

const (
	// open takes more work.
	open stage = iota
	// failed has had a message refused, so it can only be aborted. An upload that lacks a chunk is failed too.
	failed
	// prepared has promised to commit if home decides so.
	prepared
	committed
	aborted
	// voted is committed if every other shard of the transaction has voted too.
	voted
)

// status is a transaction's stage and, if that is aborted, the outcome for the deliveries that it settled.
type status struct {
	stage   stage
	outcome link.Outcome
}

func abortedWith(outcome link.Outcome) status { return status{aborted, max(outcome, link.Unsent)} }

func (s status) decided() bool { return s.stage == committed || s.stage == aborted }

func (s status) promised() bool { return s.stage == voted || s.stage == prepared }

// storedStages has the byte that stands for each stage in the log. An aborted status is stored as its outcome.
var storedStages = [...]byte{open: 0, failed: 0xfe, prepared: 0xfd, committed: 0xff, voted: 0xfc}

func (s status) encode() byte {
	if s.stage == aborted {
		return byte(s.outcome)
	}
	return storedStages[s.stage]
}

func decodeStatus(b byte) status {
	if i := slices.Index(storedStages[:], b); i >= 0 {
		return status{stage: stage(i)}
	}
	return status{aborted, link.Outcome(b)}
}
