package dispatch

import "github.com/sluicemq/sluice/engine/internal/index"

// Each reference has a Note, whose meaning depends on the role of its queue. This file has every meaning.
//
//	Role of the queue   The note holds
//	transaction         a stagedNote
//	topic or cohort     the lane in which the message is handed on
//	schedule            the number of copies fired so far
//	follow-ups          a followUp
//	courier             a courierOp
//	undo log            what it held in the queue that the message has left
//
// In other queues it is zero.

// laneBits is the width of the lane in a stored stagedNote.
const laneBits = 4

// keyLane, which no message has, marks the item of a transaction that holds a duplicate key.
const keyLane = 1<<laneBits - 1

// stagedNote says where a message of a transaction goes when that commits.
type stagedNote struct {
	target uint32 // an index into the transaction's targets
	lane   int
}

func (n stagedNote) note() index.Note { return index.Note(n.target<<laneBits | uint32(n.lane)) }

func stagedIn(ref *index.Ref) stagedNote {
	return stagedNote{target: uint32(ref.Note >> laneBits), lane: int(ref.Note & (1<<laneBits - 1))}
}

func laneNote(lane int) index.Note { return index.Note(lane) }
func laneIn(ref *index.Ref) int    { return int(ref.Note) }

func copiesNote(fired int64) index.Note { return index.Note(fired) }
func copiesIn(ref *index.Ref) int64     { return int64(ref.Note) }

func (f followUp) note() index.Note      { return index.Note(f) }
func followUpIn(ref *index.Ref) followUp { return followUp(ref.Note) }

func (op courierOp) note() index.Note      { return index.Note(op) }
func courierOpIn(ref *index.Ref) courierOp { return courierOp(ref.Note) }
