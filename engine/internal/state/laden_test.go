package state_test

import (
	"testing"

	"github.com/sluicemq/sluice/engine/internal/index"
	"github.com/sluicemq/sluice/engine/internal/seglog"
	"github.com/sluicemq/sluice/engine/internal/state"
)

func TestOnlyAGrowingBacklogHastensTheCheckpoint(t *testing.T) {
	j := state.NewJournal(state.New())
	q, ref := j.Create(nil), &index.Ref{Pos: seglog.At(1, 32)}
	const many = 300_000
	for k := range index.Key(many) {
		j.Remove(q, j.Put(q, k, ref, nil), k, ref)
	}
	if j.Laden() {
		t.Fatal("laden with messages that came and went")
	}
	for k := range index.Key(many) {
		j.Put(q, many+k, ref, nil)
	}
	if !j.Laden() {
		t.Fatal("not laden with a backlog")
	}
	j.Checkpoint()
	if j.Laden() {
		t.Fatal("still laden after a checkpoint")
	}
}
