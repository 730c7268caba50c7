package frame

// BrokerInfo is how a broker introduces itself.
type BrokerInfo struct {
	Header
	ID, URL, Name string
	FaultTolerant bool
	Network       bool   // the sender is another broker, which wants to bridge to this one
	Settings      string // of that bridge, as a Java properties file
}

func (*BrokerInfo) wireType() Type { return brokerInfo }

func (b *BrokerInfo) layout(c *coder) {
	b.Header.layout(c)
	c.name(&b.ID, brokerID, cached)
	c.string(&b.URL)
	c.unusedArray() // its peers
	c.string(&b.Name)
	c.flag(false) // it is a standby
	c.flag(false) // it has a standby
	c.bool(&b.FaultTolerant)
	if c.Version >= 2 {
		c.flag(false) // the bridge goes both ways
		c.bool(&b.Network)
		c.int64(new(int64)) // the bridge's number
	}
	if c.Version >= 3 {
		c.unusedString() // where blobs are uploaded
		c.string(&b.Settings)
	}
}

// BrokerSubscriptionInfo lists a broker's durable subscriptions for a bridge whose settings ask for that.
type BrokerSubscriptionInfo struct {
	Header
	Subscriptions []ConsumerInfo
}

func (*BrokerSubscriptionInfo) wireType() Type { return brokerSubscriptionInfo }

func (b *BrokerSubscriptionInfo) layout(c *coder) {
	b.Header.layout(c)
	c.name(new(string), brokerID, inFull)
	c.unusedString() // the broker's name
	if !c.flag(len(b.Subscriptions) > 0) {
		return
	}
	// The array may be longer than count allows, and is bounded by the frame, since each element takes room in it.
	for i := range int(c.number(uint64(len(b.Subscriptions)), 2)) {
		if !c.expect(c.typeOf(consumerInfo), consumerInfo, consumerInfo, "a subscription") {
			return
		}
		if c.reading {
			b.Subscriptions = append(b.Subscriptions, ConsumerInfo{})
		}
		b.Subscriptions[i].layout(c)
	}
}

// ConnectionInfo logs in.
type ConnectionInfo struct {
	Header
	ID                       string
	ClientID, Password, User string
	Manageable               bool // the client obeys ConnectionControl and ConsumerControl
	FaultTolerant            bool // it reconnects by itself
	Reconnect                bool // it has just done so
	ClientIP                 string
}

func (*ConnectionInfo) wireType() Type { return connectionInfo }

func (i *ConnectionInfo) layout(c *coder) {
	i.Header.layout(c)
	c.name(&i.ID, ConnectionID, cached)
	c.string(&i.ClientID)
	c.string(&i.Password)
	c.string(&i.User)
	c.unusedArray() // the brokers that it has passed
	c.flag(false)   // it comes from a standby broker
	c.bool(&i.Manageable)
	if c.Version >= 2 {
		c.flag(true) // the client is a master
	}
	if c.Version >= 6 {
		c.bool(&i.FaultTolerant)
		c.bool(&i.Reconnect)
	}
	if c.Version >= 8 {
		c.string(&i.ClientIP)
	}
}

// SessionInfo opens a session.
type SessionInfo struct {
	Header
	ID ID
}

func (*SessionInfo) wireType() Type { return sessionInfo }

func (i *SessionInfo) layout(c *coder) {
	i.Header.layout(c)
	c.id(&i.ID, SessionID, cached)
}

// ConsumerInfo opens a consumer.
type ConsumerInfo struct {
	Header
	ID                   ID
	Browser              bool
	Destination          Destination
	Prefetch             int32
	MaxPending           int32
	DispatchAsync        bool
	Selector             string
	ClientID             string
	Subscription         string // the name of a durable subscription
	NoLocal              bool
	Exclusive            bool
	Retroactive          bool
	Priority             byte // signed
	OptimizedAcknowledge bool
	NoRangeAcks          bool
}

func (*ConsumerInfo) wireType() Type { return consumerInfo }

func (i *ConsumerInfo) layout(c *coder) {
	i.Header.layout(c)
	c.id(&i.ID, ConsumerID, cached)
	c.bool(&i.Browser)
	c.destination(&i.Destination, cached)
	c.int32(&i.Prefetch)
	c.int32(&i.MaxPending)
	c.bool(&i.DispatchAsync)
	c.string(&i.Selector)
	if c.Version >= 10 {
		c.string(&i.ClientID)
	}
	c.string(&i.Subscription)
	c.bool(&i.NoLocal)
	c.bool(&i.Exclusive)
	c.bool(&i.Retroactive)
	c.byte(&i.Priority)
	c.unusedArray()  // the brokers that it has passed
	c.unusedNested() // a bridge's filter
	c.flag(false)    // it belongs to a bridge
	c.bool(&i.OptimizedAcknowledge)
	c.bool(&i.NoRangeAcks)
	if c.Version >= 4 {
		c.unusedArray() // the consumers that a bridge stands for
	}
}

// ProducerInfo opens a producer. One without a Destination names one in each message.
type ProducerInfo struct {
	Header
	ID            ID
	Destination   Destination
	DispatchAsync bool
	// Window is how many bytes of asynchronous sends the producer lets go without a ProducerAck. Zero is any number.
	Window int32
}

func (*ProducerInfo) wireType() Type { return producerInfo }

func (i *ProducerInfo) layout(c *coder) {
	i.Header.layout(c)
	c.id(&i.ID, ProducerID, cached)
	c.destination(&i.Destination, cached)
	c.unusedArray() // the brokers that it has passed
	if c.Version >= 2 {
		c.bool(&i.DispatchAsync)
	}
	if c.Version >= 3 {
		c.int32(&i.Window)
	}
}

// The steps that a TransactionInfo asks for.
const (
	Begin byte = iota
	Prepare
	CommitOnePhase
	CommitTwoPhase
	Rollback
	Recover
	Forget
	End
)

// TransactionInfo takes a transaction one step further.
type TransactionInfo struct {
	Header
	Connection string
	ID         TransactionID
	Step       byte
}

func (*TransactionInfo) wireType() Type { return transactionInfo }

func (i *TransactionInfo) layout(c *coder) {
	i.Header.layout(c)
	c.name(&i.Connection, ConnectionID, cached)
	c.transaction(&i.ID, cached)
	c.byte(&i.Step)
}

// The operations of a DestinationInfo.
const (
	AddDestination byte = iota
	RemoveDestination
)

// DestinationInfo creates or removes a destination.
type DestinationInfo struct {
	Header
	Connection  string
	Destination Destination
	Operation   byte
	Timeout     int64
}

func (*DestinationInfo) wireType() Type { return destinationInfo }

func (i *DestinationInfo) layout(c *coder) {
	i.Header.layout(c)
	c.name(&i.Connection, ConnectionID, cached)
	c.destination(&i.Destination, cached)
	c.byte(&i.Operation)
	c.int64(&i.Timeout)
	c.unusedArray() // the brokers that it has passed
}

// RemoveSubscriptionInfo deletes a durable subscription.
type RemoveSubscriptionInfo struct {
	Header
	Connection, Subscription, ClientID string
}

func (*RemoveSubscriptionInfo) wireType() Type { return removeSubscriptionInfo }

func (i *RemoveSubscriptionInfo) layout(c *coder) {
	i.Header.layout(c)
	c.name(&i.Connection, ConnectionID, cached)
	c.string(&i.Subscription)
	c.string(&i.ClientID)
}

// What a RemoveInfo's LastDelivered may be, other than a BrokerSequence.
const (
	NoneDelivered    = -1
	UnknownDelivered = -2
)

// RemoveInfo closes a connection, a session, a consumer or a producer.
type RemoveInfo struct {
	Header
	Kind   Type // ConnectionID, SessionID, ConsumerID or ProducerID
	Object ID
	// LastDelivered is the BrokerSequence of the last message that the application was given. It is zero before version 5.
	LastDelivered int64
}

func (*RemoveInfo) wireType() Type { return removeInfo }

func (i *RemoveInfo) layout(c *coder) {
	i.Header.layout(c)
	r := reference{kind: i.Kind, text: i.Object.Connection, session: i.Object.Session, value: i.Object.Value}
	c.reference(&r, cached)
	if c.reading && c.expect(r.kind, ConnectionID, ProducerID, "an id") {
		i.Kind, i.Object = r.kind, ID{r.text, r.session, r.value}
	}
	if c.Version >= 5 {
		c.int64(&i.LastDelivered)
	}
}

// ConsumerControl changes a consumer's prefetch or, coming from the broker, closes the consumer.
type ConsumerControl struct {
	Header
	Destination Destination
	Close       bool
	Consumer    ID
	Prefetch    int32
}

func (*ConsumerControl) wireType() Type { return consumerControl }

func (k *ConsumerControl) layout(c *coder) {
	k.Header.layout(c)
	if c.Version >= 6 {
		c.destination(&k.Destination, inFull)
	}
	c.bool(&k.Close)
	c.id(&k.Consumer, ConsumerID, inFull)
	c.int32(&k.Prefetch)
	if c.Version >= 2 {
		c.flag(false) // flush
		c.flag(false) // start
		c.flag(false) // stop
	}
}

// ConnectionControl tells a client where else it can connect, or tells a broker that the client reconnects by itself.
type ConnectionControl struct {
	Header
	FaultTolerant bool
	Brokers       string // URLs, separated by commas
	ReconnectTo   string
	Rebalance     bool
}

func (*ConnectionControl) wireType() Type { return connectionControl }

func (k *ConnectionControl) layout(c *coder) {
	k.Header.layout(c)
	c.flag(false) // close
	c.flag(false) // exit
	c.bool(&k.FaultTolerant)
	c.flag(false) // resume
	c.flag(false) // suspend
	if c.Version >= 6 {
		c.string(&k.Brokers)
		c.string(&k.ReconnectTo)
		c.bool(&k.Rebalance)
	}
	if c.Version >= 8 {
		c.bytes(new([]byte)) // a token
	}
}

// KeepAliveInfo is a heart-beat. One that requires a response is answered by another, not by a Response.
type KeepAliveInfo struct{ Header }

func (*KeepAliveInfo) wireType() Type { return keepAliveInfo }

// ShutdownInfo is the last command of a connection that ends in good order.
type ShutdownInfo struct{ Header }

func (*ShutdownInfo) wireType() Type { return shutdownInfo }

// FlushCommand does nothing but get its response.
type FlushCommand struct{ Header }

func (*FlushCommand) wireType() Type { return flushCommand }

// ControlCommand is an order in words, which brokers and clients ignore.
type ControlCommand struct {
	Header
	Command string
}

func (*ControlCommand) wireType() Type { return controlCommand }

func (k *ControlCommand) layout(c *coder) {
	k.Header.layout(c)
	c.string(&k.Command)
}
