package advisory

import "strings"

// Prefix starts the name of every advisory topic.
const Prefix = "ActiveMQ.Advisory."

// The advisory topics that are about no single destination.
const (
	ConnectionTopic   = "topic://" + Prefix + "Connection"
	MasterBrokerTopic = "topic://" + Prefix + "MasterBroker"
	AlertTopic        = "topic://" + Prefix + "Alert" // Sluice only
)

// Family is a group of advisory topics, with one topic for each destination.
type Family string

// The families of advisory topics.
const (
	Consumer         Family = "Consumer"
	Producer         Family = "Producer"
	Expired          Family = "Expired"
	MessageDLQd      Family = "MessageDLQd"
	MessageDelivered Family = "MessageDelivered"
	MessageConsumed  Family = "MessageConsumed"
	MessageDiscarded Family = "MessageDiscarded"
	NoConsumer       Family = "NoConsumer"
	SlowConsumer     Family = "SlowConsumer"
	FastProducer     Family = "FastProducer"
	Full             Family = "FULL"
)

// Topic is the family's topic about a destination, such as "topic://ActiveMQ.Advisory.Consumer.Queue.x".
// Temporary destinations are filed with the lasting ones, as in ActiveMQ.
func (f Family) Topic(destination string) string {
	kind, name := splitDestination(destination)
	return "topic://" + Prefix + string(f) + "." + strings.TrimPrefix(kind, "Temp") + "." + name
}

// DestinationTopic is the topic that reports a destination's creation and removal, such as
// "topic://ActiveMQ.Advisory.TempQueue".
func DestinationTopic(destination string) string {
	kind, _ := splitDestination(destination)
	return "topic://" + Prefix + kind
}

// destinationKinds pairs each scheme with its word in topic names and Java class names.
var destinationKinds = [...]struct{ scheme, kind string }{
	{"queue://", "Queue"}, {"topic://", "Topic"}, {"temp-queue://", "TempQueue"}, {"temp-topic://", "TempTopic"},
}

// splitDestination takes a name without a scheme for a queue, as STOMP does.
func splitDestination(destination string) (kind, name string) {
	for _, d := range destinationKinds {
		if name, ok := strings.CutPrefix(destination, d.scheme); ok {
			return d.kind, name
		}
	}
	return "Queue", destination
}

// joinDestination returns "" for an unknown kind.
func joinDestination(kind, name string) string {
	for _, d := range destinationKinds {
		if d.kind == kind {
			return d.scheme + name
		}
	}
	return ""
}

// Type is the value of the "type" header of advisories and statistics replies.
const Type = "Advisory"

// ActiveMQ's headers. The misspellings are part of its interface.
const (
	HeaderBrokerID            = "originBrokerId"
	HeaderBrokerName          = "originBrokerName"
	HeaderBrokerURL           = "originBrokerURL"
	HeaderConsumerCount       = "consumerCount"
	HeaderProducerCount       = "producerCount"
	HeaderOriginalMessageID   = "orignalMessageId"
	HeaderOriginalDestination = "orignalDestination"
	HeaderConsumerID          = "consumerId"
	HeaderProducerID          = "producerId"
	HeaderDiscardedCount      = "discardedCount"
	HeaderUsageName           = "usageName"
	HeaderUsageCount          = "usageCount"
	HeaderTransformation      = "transformation"
)

// The headers that Sluice adds. Each is a legal name in a selector.
const (
	// HeaderTime is when the event happened, in Unix milliseconds. A replayed event keeps its first time.
	HeaderTime = "sluiceTime"
	// HeaderSequence rises by one with each live advisory on a topic. Replayed events have none.
	HeaderSequence = "sluiceSequence"
	// HeaderNode names the node or gateway of the client that caused the event, or else the leader.
	HeaderNode = "sluiceNode"
	// HeaderPeer is the host and port of a connection's socket.
	HeaderPeer = "sluicePeer"
	// HeaderProtocol is what a connection speaks, such as "stomp" or "amqp".
	HeaderProtocol = "sluiceProtocol"
	// HeaderCloseReason says why a connection ended.
	HeaderCloseReason = "sluiceCloseReason"
	// HeaderFailureCause says why a message was dead-lettered, as the dead letter's header of that name does.
	HeaderFailureCause = "dlqDeliveryFailureCause"
	// HeaderRule and HeaderState repeat the fields of an AlertInfo.
	HeaderRule  = "sluiceRule"
	HeaderState = "sluiceState"
	// HeaderReplay is "true" on an event that tells a new subscriber of present state.
	HeaderReplay = "sluiceReplay"
	// HeaderReplayEnd is "true" on the frame, with a Null body, that follows the last replayed event.
	HeaderReplayEnd = "sluiceReplayEnd"
	// SubscribeReplayEnd, set to "true" on SUBSCRIBE, asks for that frame.
	SubscribeReplayEnd = "sluice.replayEnd"
)

// Restarted ends the close reason of a connection that a crash took with it. The event is dated by the restart.
const Restarted = " was restarted"

// The destinations that answer with statistics. A name or pattern follows StatisticsDestination.
const (
	StatisticsBroker       = "ActiveMQ.Statistics.Broker"
	StatisticsSubscription = "ActiveMQ.Statistics.Subscription"
	StatisticsDestination  = "ActiveMQ.Statistics.Destination."
)

// StatisticsSubject returns the name or pattern that a request for the statistics of destinations is about.
// As in ActiveMQ, the dot before it may be left out.
func StatisticsSubject(request string) (subject string, is bool) {
	subject, is = strings.CutPrefix(request, strings.TrimSuffix(StatisticsDestination, "."))
	return strings.TrimPrefix(subject, "."), is
}

// The requests that Sluice adds.
const (
	// StatisticsNode is answered with a Node for each member of the cluster.
	StatisticsNode = "ActiveMQ.Statistics.Node"
	// StatisticsAlert takes the JSON of an AlertInfo, which the broker publishes on AlertTopic.
	StatisticsAlert = "ActiveMQ.Statistics.Alert"
)

// The headers of a statistics request.
const (
	// RequestEndWithNull asks for an empty map after the last reply.
	RequestEndWithNull = "ActiveMQ.Statistics.Destination.List.End.With.Null"
	// RequestFirstTimestamp asks for the key "firstMessageTimestamp".
	RequestFirstTimestamp = "ActiveMQ.Statistics.Destination.Include.First.Message.Timestamp"
	// RequestReset, set to "true", starts the broker's totals again from zero.
	RequestReset = "ActiveMQ.Statistics.Broker.Reset"
	// RequestChangedSince, which only Sluice knows, asks for the destinations that have changed since the answer
	// that had this KeyRevision, or for all if it is 0.
	RequestChangedSince = "sluiceChangedSince"
)

// The keys of the replies to a request with RequestChangedSince.
const (
	// KeyRemoved is true, in place of the figures, for a destination that has gone. A new one of that name may follow.
	KeyRemoved = "removed"
	// KeyUnknown is true, in place of the figures, for a queue whose shard does not answer.
	KeyUnknown = "unknown"
	// KeyRevision is in the last reply, and numbers the answer.
	KeyRevision = "revision"
	// KeyChangesOnly, in the last reply, is false if the answer has named every destination that there is.
	KeyChangesOnly = "changesOnly"
	// KeyReplies, in the last reply, counts those before it. A limit on their queue may have dropped some.
	KeyReplies = "replyCount"
)

// The other statistics keys that Sluice adds. All are longs.
const (
	// KeyOldestMessageAge is how many milliseconds a queue's oldest message has waited; 0 if it is empty.
	KeyOldestMessageAge = "oldestMessageAge"
	// KeyConnected is how many consumers read a topic now. It is left out if consumerCount says the same.
	KeyConnected = "connectedCount"
	// KeyWaits has a queue's latest histograms, for the collector: see package waits.
	KeyWaits = "waits"
	// KeyUnacknowledged is how many messages a consumer holds.
	KeyUnacknowledged = "unacknowledgedCount"
	// KeyLastAckTime is when a consumer last acknowledged, in Unix milliseconds; 0 if it never has.
	KeyLastAckTime = "lastAckTime"
	// KeySilentSince is when a consumer's connection last sent anything, in Unix milliseconds; 0 if it just has.
	KeySilentSince = "silentSince"
	// KeyStalledSince is when the write began that a consumer's socket has yet to take; 0 if there is none.
	KeyStalledSince = "stalledSince"
)
