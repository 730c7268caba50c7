package bench

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"time"
)

// A body is a stamp and then filler. The stamp ends with a seal over the rest of it, which is keyed for the run and
// also says where in a block of random bytes the filler starts. So every byte can be checked, and none compresses.
const (
	stampLen    = 24
	fillerStart = 1<<16 - 1 // It masks the seal to give the filler's start.
)

type stamp struct {
	producer uint32
	sequence int64
	due      time.Duration // It counts from the start of the run.
}

type bodies struct {
	key    uint64
	random []byte
	filler int // It is the filler's length.
}

func newBodies(size int) *bodies {
	b := &bodies{random: make([]byte, fillerStart+size), filler: size - stampLen}
	_, _ = rand.Read(b.random) // It never fails.
	b.key = binary.LittleEndian.Uint64(b.random)
	return b
}

func (b *bodies) seal(s stamp) uint32 {
	const odd = 0x9e3779b97f4a7c15
	h := (b.key ^ uint64(s.producer)) * odd
	h = (h ^ h>>32 ^ uint64(s.sequence)) * odd
	h = (h ^ h>>32 ^ uint64(s.due)) * odd
	return uint32(h >> 32)
}

// write fills in the stamp, and returns the filler that follows it.
func (b *bodies) write(head *[stampLen]byte, s stamp) []byte {
	seal := b.seal(s)
	binary.LittleEndian.PutUint32(head[0:], s.producer)
	binary.LittleEndian.PutUint64(head[4:], uint64(s.sequence))
	binary.LittleEndian.PutUint64(head[12:], uint64(s.due))
	binary.LittleEndian.PutUint32(head[20:], seal)
	return b.random[seal&fillerStart:][:b.filler]
}

// read returns the stamp, if the body is one that write made.
func (b *bodies) read(body []byte) (s stamp, intact bool) {
	if len(body) < stampLen {
		return s, false
	}
	s = stamp{binary.LittleEndian.Uint32(body), int64(binary.LittleEndian.Uint64(body[4:])), time.Duration(binary.LittleEndian.Uint64(body[12:]))}
	seal := b.seal(s)
	return s, binary.LittleEndian.Uint32(body[20:]) == seal && bytes.Equal(body[stampLen:], b.random[seal&fillerStart:][:b.filler])
}
