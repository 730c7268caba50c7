package link

// Command is one thing that an edge asks of a leader. Each Op says which fields it uses. Producers,
// consumers, uploads and transactions have ids that the edge picks: not zero, and never used twice.
type Command struct {
	Seq uint64
	// From is the connection that the command comes from, or zero for the edge's own. See "Taking turns".
	From    uint64
	ID      uint64
	Tx      uint64
	Upload  uint64
	Tag     Tag
	Count   uint64
	Bytes   uint64
	Data    []byte
	Op      Op
	Flags   Flags
	Outcome Outcome
}

// Op is the kind of a command.
type Op uint8

const (
	// OpenConnection registers connection ID, a message.ConnectionID, described by the Connection in Data.
	// If a connection with the same ClientID, User and Session is open, that one is Evicted and the answer is
	// Blocked. The edge then asks again at short intervals, until the old connection has gone. It does the same
	// while a new leader does not yet know whether it can have a ClientID to itself.
	OpenConnection Op = iota + 1
	// CloseConnection ends connection ID with its producers, consumers and temporary destinations. Data is
	// the reason as text. The edge first settles what it holds and ends its transactions and uploads.
	CloseConnection
	// Vacate frees the client id and removes the temporary destinations of connection ID, which has logged out, or has
	// ended but cannot be closed while a full queue blocks what it sent. OpenConnection may then describe it anew.
	Vacate
	// Sync puts on disk what connection ID has sent and is still waiting. Its Done is a barrier.
	Sync
	// CreateTemporary makes the destination whose address is Data, owned by connection ID, which may repeat it.
	CreateTemporary
	// DeleteTemporary removes it again.
	DeleteTemporary

	// OpenProducer registers producer ID, described by the Producer in Data, and creates its destinations.
	OpenProducer
	// CloseProducer ends producer ID. It is harmless if the producer was refused.
	CloseProducer
	// Send gives the encoded message in Data to the destinations of producer ID, at once or in
	// transaction Tx. The message's To is the producer's first destination. With Upload set, the body is the
	// chunks of that upload, which the Send uses up unless it is Blocked. Confirm makes it a Sync as well.
	//
	// A full queue whose policy is to block answers Blocked, and so does every later Send of that producer
	// until one carries Retry. The edge keeps those, awaits Unblocked and sends them again in order.
	//
	// If Count is not zero, it is the message's sequence number and Bytes is a SenderKey. See "Repeated sends".
	Send
	// Locate is answered by the Locations of producer ID's targets as this shard knows it. From then on, the
	// producer's Sends here go to just those targets that the answer puts here.
	Locate
	// Unlocate makes them go to none, so that a queue can leave.
	Unlocate
	// Stage adds Data, at most message.ChunkSize bytes, to Upload.
	Stage
	// Discard drops Upload.
	Discard

	// Subscribe registers consumer ID, described by the Subscription in Data, with no credit. It is answered
	// by Subscribed, and done or Acted before the consumer's first delivery. Count is the Tag.Key of the Elsewhere
	// that it follows, if any.
	Subscribe
	// Unsubscribe ends consumer ID, and with Delete its durable subscription. What the consumer still holds
	// goes back as Unsent, so the edge first settles what the client has seen.
	Unsubscribe
	// Describe is answered by the durable Subscription that has the Connection, Name and Global of the one
	// in Data, or by NotFound.
	Describe
	// Forget deletes the durable subscription that is named in the same way.
	Forget
	// Settle gives an Outcome to Count deliveries of consumer ID, with consecutive keys from Tag, at once or
	// when Tx commits. Deliveries that the consumer does not hold are passed over. With Reject, Data is the
	// client's reason, as text.
	Settle
	// Bury dead-letters the feed message in Data, which a subscriber on consumer ID refused with Outcome, after Count
	// failures. Its last Bytes bytes are no part of the message, but the client's reason.
	Bury
	// Advise has the leader count and publish the Notice in Data about consumer ID.
	Advise

	// Commit applies transaction Tx of connection ID, which began with its first Send or Settle. If it is
	// refused, as it is after a refused Send, nothing was sent and the deliveries get Outcome, as for Abort. If it is Blocked, the
	// transaction stays, and the edge commits again after Unblocked. The connection's later Commits to the same
	// destinations are Blocked behind it.
	Commit
	// Abort drops transaction Tx and gives Outcome to the deliveries that it settled.
	Abort
	// Vote is refused if a Commit of Tx would be. Otherwise this shard promises to commit it, and it is committed once all
	// its shards have. Data lists those, as varints, and Count is when the edge began to commit it, in Unix milliseconds.
	Vote
	// Prepare is Vote for a part of an XA branch, which home decides. The EndBranch that follows has the same Count.
	Prepare
	// Doubt makes a shard end Tx as if the edge had died.
	Doubt

	// Forward is a Courier's only command. Count, Bytes and Data are the engine's own business.
	Forward

	// FailedLogin has home advise of Count refused logins, the last of which is the Connection in Data.
	FailedLogin
	// Audit has home write the audit.Record in Data, unless ID is that of a producer which it has refused. A record
	// without an Action gives the count and the outcome of one that has begun.
	Audit

	// Leave ends the edge for good.
	Leave

	// EndBranch hands transaction Tx of connection ID over to the Branch in Data. It goes to home in place of a
	// Commit, and is refused or Blocked as a Commit would be. See "XA" for this command and the next four.
	EndBranch
	// PrepareBranch makes the Branch in Data outlast its connections. Only its XID is read. A branch whose parts are all
	// Empty needs no second phase, so it is committed instead, and the answer is Committed.
	PrepareBranch
	// CommitBranch commits the Branch in Data, which must be prepared unless it says OnePhase.
	CommitBranch
	// RollbackBranch rolls the Branch in Data back. The deliveries that connection ID settled in it get Outcome,
	// which may be Keep. Those of other connections get Fail.
	RollbackBranch
	// Recover is answered by the XIDs of the prepared branches that the user of connection ID may resolve.
	Recover

	// Witness gives the leader the batch of steps in Data, which consumer ID has had with messages of the feed. Those
	// of Feed itself are gaps. An edge sends them about every WitnessEvery milliseconds.
	Witness

	// Credit (unnumbered) lets consumer ID be sent messages until it has had Count of them, or Bytes bytes
	// of Data, on this attachment. The last one may pass Bytes. A lower limit takes credit back.
	Credit
	// Drain (unnumbered) asks for Drained as soon as consumer ID has no messages' credit or nothing to take. Its
	// credit is then used up: the limit falls to what it has been sent.
	Drain
	// Fetch (unnumbered) asks for the chunk at position Count, of length Bytes, of a message that the edge
	// holds. ID comes back in Fetched.
	Fetch
	// Claim (unnumbered) says that consumer ID holds Count deliveries from Tag.
	Claim
	// Resumed (unnumbered) says that there are no more claims.
	Resumed
	// Seen (unnumbered) lets the leader forget its Answer to number Count, and those that it sent before that one.
	// An edge sends it after any.
	Seen
	// Fenced (unnumbered) answers a Fence, with its Count.
	Fenced
	// Report (unnumbered) gives the Progress in Data of consumer ID, for statistics.
	Report
	// Throttle (unnumbered) asks that connection ID, on whichever edge, publish nothing more to topics for Count
	// milliseconds, because subscribers are behind with its messages. Zero lets it go on. It goes to their shard.
	Throttle
	// Joined (unnumbered) answers Elsewhere for a consumer of topics. It tells home that consumer ID is subscribed on shard Count.
	Joined
)

// WitnessEvery is about how long an edge keeps steps before a Witness, in milliseconds.
const WitnessEvery = 1000

// Numbered reports whether commands of this kind carry a Seq.
func (op Op) Numbered() bool { return op < Credit }

// Flags qualify a command.
type Flags uint8

const (
	// Confirm says that the client will be told when the Send is done.
	Confirm Flags = 1 << iota
	// Retry marks the first Send after Unblocked.
	Retry
	// Force takes a Send past a blocking limit, for an edge that has nowhere to keep it. It is still Blocked by a
	// disk that has no room at all, and must then await Unblocked.
	Force
	// Delete makes Unsubscribe delete the durable subscription.
	Delete
	// Deferrable marks a Settle, or a Send in a transaction, that nobody waits for, so that it may share the sync of
	// whatever comes in the next few milliseconds. Any later numbered command that has to wait for the log ends that wait.
	Deferrable
	// RefuseRepeat has a Send whose sequence number has been taken refused with Repeated, rather than passed over.
	RefuseRepeat
	// Early marks a command that is sent again, and that an Acted has covered.
	Early
)

// Repeated is the text of that refusal.
const Repeated = "the message has been stored before"
