package amqp

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/message/amqptype"
	"github.com/sluicemq/sluice/gateway/session"
)

const (
	// maxFront bounds a message's front, which is all that precedes its body: the header, annotations and properties.
	maxFront = 256 << 10
	// maxKeptFronts bounds the fronts of all the unfinished messages of a connection.
	maxKeptFronts = 64 * maxFront
)

var errManyFronts = faultf(resourceLimit, "too many messages are arriving at once on this connection: finish some before starting others")

// intake checks a message as it arrives, and fills in its envelope. Only the front is kept: a body
// that spans frames goes on to an upload piece by piece.
type intake struct {
	conn  *connection
	route func() (*session.Producer, *fault) // finds the producer, once the front has been read
	// longest is the longest front that is accepted.
	longest  int
	body     message.AMQPBodyCheck // Its Checker checks the front first.
	replyTo  []byte                // room for a reply-to that needs a prefix
	gathered []byte                // the front, while it spans frames
	arrival
}

// arrival is the part of an intake that starts afresh with each message.
type arrival struct {
	message  message.Message
	producer *session.Producer // of the upload
	upload   *session.Upload
	to       string
	// toScheme is the kind of destination that the annotations give to a "to" without a prefix.
	toScheme message.Scheme

	hasReplyKind bool       // the annotations say what kind of destination the reply-to is
	amendment    *amendment // nil unless the head has to change

	inBody      bool
	kept        int    // bytes of the front that outlast their frames
	earlyFooter []byte // rhea writes the footer before the body
}

func (in *intake) reset() {
	if in.upload != nil {
		in.upload.Discard()
	}
	in.keep(0)
	in.arrival, in.gathered = arrival{}, nil
}

// take takes the payload of one transfer. The message may point into the last one.
func (in *intake) take(piece []byte, last bool) (f *fault) {
	if !in.inBody {
		piece, f = in.takeFront(piece, last)
		if !in.inBody {
			return f
		}
	}
	f = in.takeBody(piece, last && in.earlyFooter == nil)
	if f == nil && last && in.earlyFooter != nil {
		if !in.body.Checker.Between() {
			return malformed("message body", amqptype.ErrTruncated)
		}
		f = in.takeBody(in.earlyFooter, true)
	}
	return f
}

// takeFront gathers the front and, once that is whole, reads it and returns what follows it.
func (in *intake) takeFront(piece []byte, last bool) ([]byte, *fault) {
	if in.gathered != nil {
		in.gathered = append(in.gathered, piece...)
		piece = in.gathered
	}
	size, err := frontLen(piece, last)
	waiting := errors.Is(err, amqptype.ErrTruncated) && !last
	switch {
	case size > in.longest:
		return nil, faultf(resourceLimit, "the message's annotations and properties are over the limit of %d bytes: move data into the body", in.longest)
	case !last && !in.keep(size):
		return nil, errManyFronts
	case waiting:
		if in.gathered == nil {
			in.gathered = bytes.Clone(piece)
		}
		return nil, nil
	case err != nil:
		return nil, malformed("message", err)
	}
	front := piece[:size]
	if !last {
		front, in.gathered = bytes.Clone(front), nil
	}
	if f := in.readFront(front); f != nil {
		return nil, f
	}
	in.body.Reset()
	in.inBody = true
	return piece[size:], nil
}

// keep counts the front against the connection's bound and the edge's memory.
func (in *intake) keep(size int) bool {
	in.conn.Keep(size - in.kept)
	in.conn.keptFronts, in.kept = in.conn.keptFronts+size-in.kept, size
	return in.conn.keptFronts <= maxKeptFronts
}

// frontLen finds where the body starts. Until it can tell, it returns ErrTruncated with the least possible length.
func frontLen(data []byte, whole bool) (int, error) {
	at, previous := 0, amqptype.None
	for at != len(data) || !whole {
		if at > len(data) {
			return at, amqptype.ErrTruncated
		}
		start := data[at:min(len(data), at+message.MaxSectionPrefix)]
		p, err := amqptype.ReadPrefix(start)
		switch section := p.Descriptor; {
		case errors.Is(err, amqptype.ErrTruncated) && len(start) == message.MaxSectionPrefix:
			return at, fmt.Errorf("%v is not a message section", amqptype.Unknown)
		case err != nil:
			return at, err
		case section < amqptype.Header || section > amqptype.Footer:
			return at, fmt.Errorf("%v is not a message section", section)
		case section >= amqptype.Data && section < amqptype.Footer:
			return at, nil
		case section <= previous:
			return at, section.OutOfOrder(previous)
		case p.Code == amqptype.Described:
			return at, p.WrongContent()
		}
		at, previous = at+p.Len+int(p.Size), p.Descriptor
	}
	return at, nil
}

func (in *intake) takeBody(piece []byte, last bool) *fault {
	err := in.body.Feed(piece)
	if err == nil && last {
		err = in.body.Finish(&in.message)
	}
	switch {
	case err != nil:
		return malformed("message body", err)
	case last && in.upload == nil:
		in.message.Body = piece
		return nil
	case in.upload == nil:
		var f *fault
		in.producer, f = in.route()
		if f != nil {
			return f
		}
		in.upload = in.producer.NewUpload()
	}
	return refusal(in.upload.Append(piece))
}
