package tracing

import "time"

// Answer is what a search has found.
type Answer struct {
	// Messages are the latest that match, oldest first. More says that there are earlier ones.
	Messages []Message `json:"messages"`
	More     bool      `json:"more"`
	// Since is how far back the trace reaches. It is absent while the trace is empty.
	Since time.Time `json:"since,omitzero"`
	// Gaps are the latest of the times in which a message may have come and gone unseen.
	Gaps []Gap `json:"gaps"`
	// Warning says why the latest steps may be missing.
	Warning string `json:"warning,omitempty"`
	// Digests are those that were looked for in the table trace_digests, as decimals.
	Digests []string `json:"digests"`
}

// Message is the way of one message and its copies.
type Message struct {
	ID     string `json:"message_id"`
	Number uint64 `json:"message,string"` // in the table trace
	Broker string `json:"broker"`
	Steps  []Step `json:"steps"`
	// Omitted is how many steps are left out, before the last ones.
	Omitted int `json:"omitted,omitempty"`
	// Gaps are the times in which some of its steps may be missing.
	Gaps []Gap  `json:"gaps"`
	Now  []Copy `json:"now"`
}

// Step is one thing that happened to a message: a row of the table trace.
type Step struct {
	Time         time.Time         `ch:"time" json:"time"`
	Event        string            `ch:"event" json:"event"`
	Destination  string            `ch:"destination" json:"destination"`
	Subscription string            `ch:"subscription" json:"subscription,omitempty"`
	Source       string            `ch:"source" json:"source,omitempty"`
	Target       string            `ch:"target" json:"target,omitempty"`
	ConnectionID string            `ch:"connection_id" json:"connection_id,omitempty"`
	ClientID     string            `ch:"client_id" json:"client_id"`
	User         string            `ch:"user" json:"user"`
	Peer         string            `ch:"peer" json:"peer"`
	Reason       string            `ch:"reason" json:"reason"`
	MessageID    string            `ch:"message_id" json:"message_id,omitempty"`
	Headers      map[string]string `ch:"headers" json:"headers,omitempty"`
	Broker       string            `ch:"broker" json:"-"`
	Message      uint64            `ch:"message" json:"-"`
	Sequence     uint64            `ch:"sequence" json:"-"`
}

// Copy says where one copy of a message is, or how it ended.
type Copy struct {
	// State is waiting, held, staged, scheduled or published, or else the event that ended it.
	State        string    `json:"state"`
	Destination  string    `json:"destination"`
	Subscription string    `json:"subscription,omitempty"`
	Since        time.Time `json:"since"`
	Summary      string    `json:"summary"` // the same in words
}

// Gap stands for all the gaps with one destination and reason.
type Gap struct {
	Began time.Time `ch:"earliest" json:"began"`
	Ended time.Time `ch:"latest" json:"ended"`
	// Destination may be a pattern. It is empty for all.
	Destination string `ch:"destination" json:"destination"`
	Reason      string `ch:"reason" json:"reason"`
}
