package transport

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"slices"

	"go.etcd.io/raft/v3/raftpb"

	"github.com/sluicemq/sluice/engine/internal/seglog"
	"github.com/sluicemq/sluice/engine/packed"
)

// A connection starts with the magic and a hello, which gets an answer of one byte. Each message is then a
// frame of its fields, followed by the data of its entries, which is thus never copied to be encoded.
const (
	magic = "SLUICER1"

	kindMessages, kindSnapshot = 1, 2
	answerYes, answerAbsent    = 1, 2

	maxHello   = 1 << 10
	maxFrame   = 8 << 20
	bufferSize = 64 << 10
	// trustedLength is the most that is allocated on the word of a declared length.
	trustedLength = 4 << 20
)

var errMalformed = errors.New("not Sluice's replication protocol, or another version of it")

// wireTypes are the messages that replicas exchange. The others are local to one, and must not come from outside.
var wireTypes = []raftpb.MessageType{
	raftpb.MsgApp, raftpb.MsgAppResp, raftpb.MsgHeartbeat, raftpb.MsgHeartbeatResp, raftpb.MsgPreVote,
	raftpb.MsgPreVoteResp, raftpb.MsgVote, raftpb.MsgVoteResp, raftpb.MsgTimeoutNow,
}

type hello struct {
	kind            byte
	shard, from, to uint64
	address         string // It is the caller's own address, if the caller knows it.
}

func (h hello) encode() []byte {
	return AppendFrame([]byte(magic), packed.Writer{}.Byte(h.kind).Uint(h.shard).Uint(h.from).Uint(h.to).String(h.address))
}

func readHello(from io.Reader) (hello, error) {
	if b, err := readBytes(from, len(magic)); err != nil {
		return hello{}, err
	} else if string(b) != magic {
		return hello{}, errMalformed
	}
	r, err := ReadFrame(from, maxHello)
	if err != nil {
		return hello{}, err
	}
	h := hello{kind: r.Byte(), shard: r.Uint(), from: r.Uint(), to: r.Uint(), address: r.String()}
	if r.Failed() || h.from == 0 || h.from == h.to || h.kind != kindMessages && h.kind != kindSnapshot {
		return hello{}, errMalformed
	}
	return h, nil
}

func readAnswer(from io.Reader) error {
	switch b, err := readBytes(from, 1); {
	case err != nil:
		return err
	case b[0] == answerAbsent:
		return errAbsent
	case b[0] != answerYes:
		return errMalformed
	}
	return nil
}

// AppendFrame appends fields to b, after their length.
func AppendFrame(b []byte, fields packed.Writer) []byte {
	return append(binary.LittleEndian.AppendUint32(b, uint32(len(fields))), fields...)
}

// ReadFrame reads what AppendFrame wrote, unless it is longer than limit.
func ReadFrame(from io.Reader, limit uint32) (packed.Reader, error) {
	b, err := readBytes(from, 4)
	if err != nil {
		return packed.Reader{}, err
	}
	length := binary.LittleEndian.Uint32(b)
	if length > limit {
		return packed.Reader{}, errMalformed
	}
	b, err = readBytes(from, int(length))
	return packed.NewReader(b), err
}

func readBytes(from io.Reader, n int) ([]byte, error) {
	var b []byte
	for len(b) < n {
		grown := make([]byte, min(n, max(trustedLength, 4*len(b))))
		if _, err := io.ReadFull(from, grown[copy(grown, b):]); err != nil {
			return nil, err
		}
		b = grown
	}
	return b, nil
}

type messageWriter struct {
	*bufio.Writer
	fields packed.Writer
}

// write leaves a failure for Flush to report.
func (w *messageWriter) write(m *raftpb.Message) {
	var reject byte
	if m.GetReject() {
		reject = 1
	}
	f := w.fields[:0].Byte(byte(m.GetType())).Uint(m.GetTerm()).Uint(m.GetLogTerm()).Uint(m.GetIndex()).
		Uint(m.GetCommit()).Byte(reject).Uint(m.GetRejectHint()).Bytes(m.Context).Uint(uint64(len(m.Entries)))
	for _, e := range m.Entries {
		f = f.Byte(byte(e.GetType())).Uint(e.GetTerm()).Uint(uint64(len(e.Data)))
	}
	w.fields = f
	_, _ = w.Write(AppendFrame(w.AvailableBuffer(), f))
	for _, e := range m.Entries {
		_, _ = w.Write(e.Data)
	}
}

func readMessage(from io.Reader) (*raftpb.Message, error) {
	r, err := ReadFrame(from, maxFrame)
	if err != nil {
		return nil, err
	}
	m := &raftpb.Message{
		Type: new(raftpb.MessageType(r.Byte())), Term: new(r.Uint()), LogTerm: new(r.Uint()), Index: new(r.Uint()),
		Commit: new(r.Uint()), Reject: new(r.Byte() == 1), RejectHint: new(r.Uint()), Context: r.Bytes(),
	}
	count := uint64(r.Count())
	if r.Failed() || m.GetTerm() == 0 || !slices.Contains(wireTypes, m.GetType()) {
		return nil, errMalformed
	}
	for i := range count {
		e := &raftpb.Entry{Type: new(raftpb.EntryType(r.Byte())), Term: new(r.Uint()), Index: new(m.GetIndex() + 1 + i)}
		length := r.Uint()
		if r.Failed() || length > seglog.MaxEntrySize {
			return nil, errMalformed
		}
		e.Data, err = readBytes(from, int(length))
		if err != nil {
			return nil, err
		}
		m.Entries = append(m.Entries, e)
	}
	return m, nil
}
