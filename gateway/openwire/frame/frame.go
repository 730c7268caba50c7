// Package frame reads and writes the commands of OpenWire, versions 1 to 12, for brokers and clients alike.
//
// Each command lists its fields once, in a method named layout. The same method reads and writes, in the tight and the
// loose encoding. The empty string, a nil slice and the zero value of an id stand for Java's null. Fields that only a
// network of brokers uses are passed over when read, and written as null.
//
// Strings are UTF-8 here, and Java's modified UTF-8 on the wire.
package frame

import "fmt"

// Type is the number by which the wire names a command or a part of one.
type Type uint8

// The types of message.
const (
	PlainMessage Type = iota + 23
	BytesMessage
	MapMessage
	ObjectMessage
	StreamMessage
	TextMessage
	BlobMessage
)

// The types of response.
const (
	PlainResponse Type = iota + 30
	ExceptionResponse
	DataResponse
	DataArrayResponse
	IntegerResponse
)

// The types of destination.
const (
	Queue Type = iota + 100
	Topic
	TempQueue
	TempTopic
)

// The types of the ids, and of the other parts of commands.
const (
	bridgeFilter     Type = 91
	messageID        Type = 110
	LocalTransaction Type = 111
	XATransaction    Type = 112
	ConnectionID     Type = 120
	SessionID        Type = 121
	ConsumerID       Type = 122
	ProducerID       Type = 123
	brokerID         Type = 124
)

// The types of the other commands.
const (
	wireFormatInfo         Type = 1
	brokerInfo             Type = 2
	connectionInfo         Type = 3
	sessionInfo            Type = 4
	consumerInfo           Type = 5
	producerInfo           Type = 6
	transactionInfo        Type = 7
	destinationInfo        Type = 8
	removeSubscriptionInfo Type = 9
	keepAliveInfo          Type = 10
	shutdownInfo           Type = 11
	removeInfo             Type = 12
	controlCommand         Type = 14
	flushCommand           Type = 15
	connectionError        Type = 16
	consumerControl        Type = 17
	connectionControl      Type = 18
	producerAck            Type = 19
	messagePull            Type = 20
	messageDispatch        Type = 21
	messageAck             Type = 22
	brokerSubscriptionInfo Type = 92
)

func (t Type) isMessage() bool  { return t >= PlainMessage && t <= BlobMessage }
func (t Type) isResponse() bool { return t >= PlainResponse && t <= IntegerResponse }

// Command is what a frame holds. It is a pointer to one of this package's structs that embed Header.
type Command interface {
	// Head returns the command's Header.
	Head() *Header
	wireType() Type
	layout(c *coder)
}

// Header begins every command.
type Header struct {
	CommandID        int32
	ResponseRequired bool
}

// Head implements Command.
func (h *Header) Head() *Header { return h }

func (h *Header) layout(c *coder) {
	c.int32(&h.CommandID)
	c.bool(&h.ResponseRequired)
}

// newCommand returns nil for a type that is not a command of a client or of its broker.
func newCommand(t Type) Command {
	switch {
	case t.isMessage():
		return &Message{Type: t}
	case t.isResponse():
		return &Response{Type: t}
	case int(t) < len(constructors) && constructors[t] != nil:
		return constructors[t]()
	}
	return nil
}

var constructors = [...]func() Command{
	wireFormatInfo:         func() Command { return new(WireFormatInfo) },
	brokerInfo:             func() Command { return new(BrokerInfo) },
	connectionInfo:         func() Command { return new(ConnectionInfo) },
	sessionInfo:            func() Command { return new(SessionInfo) },
	consumerInfo:           func() Command { return new(ConsumerInfo) },
	producerInfo:           func() Command { return new(ProducerInfo) },
	transactionInfo:        func() Command { return new(TransactionInfo) },
	destinationInfo:        func() Command { return new(DestinationInfo) },
	removeSubscriptionInfo: func() Command { return new(RemoveSubscriptionInfo) },
	keepAliveInfo:          func() Command { return new(KeepAliveInfo) },
	shutdownInfo:           func() Command { return new(ShutdownInfo) },
	removeInfo:             func() Command { return new(RemoveInfo) },
	controlCommand:         func() Command { return new(ControlCommand) },
	flushCommand:           func() Command { return new(FlushCommand) },
	connectionError:        func() Command { return new(ConnectionError) },
	consumerControl:        func() Command { return new(ConsumerControl) },
	connectionControl:      func() Command { return new(ConnectionControl) },
	producerAck:            func() Command { return new(ProducerAck) },
	messagePull:            func() Command { return new(MessagePull) },
	messageDispatch:        func() Command { return new(MessageDispatch) },
	messageAck:             func() Command { return new(MessageAck) },
	brokerSubscriptionInfo: func() Command { return new(BrokerSubscriptionInfo) },
}

// Name is what ActiveMQ calls a command, such as "ConsumerInfo".
func Name(command Command) string { return fmt.Sprintf("%T", command)[len("*frame."):] }
