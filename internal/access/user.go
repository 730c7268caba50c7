// Package access says who may do what: the users and their rights, the gate that checks their logins, and the
// guard that puts HTTP behind that gate.
//
// A cluster keeps its Users in its catalogue. The leader checks rights when a producer or a consumer opens, and
// never for a message. It sends the Users to every edge, whose Gate checks passwords, so that no slow hash ever
// runs where messages are handled.
package access

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sluicemq/sluice/advisory"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/message/trace"
)

// User is a login and its rights. It does not change once it is in a list of Users.
type User struct {
	Name string `json:"name"`
	// Hash is the hash of the password. Without one, the user logs in by client certificate.
	Hash string `json:"hash,omitempty"`
	// FormerHash is that of the password before, which holds until FormerUntil.
	FormerHash  string    `json:"former_hash,omitempty"`
	FormerUntil time.Time `json:"former_password_until,omitzero"`
	// Seeded marks a user whom a config file, rather than a command, last changed.
	Seeded bool `json:"seeded,omitempty"`

	Admin   bool `json:"admin"`
	Monitor bool `json:"monitor"`
	// These are patterns. One without a scheme stands for every kind of destination.
	Send    []message.Address `json:"send"`
	Receive []message.Address `json:"receive"`
	Manage  []message.Address `json:"manage"`

	// These describe one login, and are never stored. Only a user from a directory or a token has Groups.
	Groups  []string  `json:"groups,omitempty"`
	Expires time.Time `json:"expires,omitzero"`
}

// SetPassword gives a user a new password with its hash. The old one holds for overlap more. It is slow, with an overlap.
func (u *User) SetPassword(password, hash string, overlap time.Duration) {
	if overlap == 0 {
		u.Hash, u.FormerHash, u.FormerUntil = hash, "", time.Time{}
		return
	}
	// Setting the same password again must not end the overlap of the one before.
	if !matches(u.Hash, password) {
		u.Hash, u.FormerHash = hash, u.Hash
	} else if !time.Now().Before(u.FormerUntil) {
		return
	}
	u.FormerUntil = time.Now().Add(overlap).Round(time.Second)
}

// logins lists a user, who may be nil, once for each password that holds.
func (u *User) logins() []*User {
	switch {
	case u == nil:
		return nil
	case !time.Now().Before(u.FormerUntil):
		return []*User{u}
	}
	former := *u
	former.Hash, former.Expires = u.FormerHash, u.FormerUntil
	return []*User{u, &former}
}

var (
	// Anonymous is everybody, for as long as there are no users.
	Anonymous = &User{Admin: true}
	// Collector is the user of the collector inside `sluice up`. No other user can have its name.
	Collector = &User{Name: "(collector)", Monitor: true}
)

// Right is something that is done to a destination.
type Right string

// No right implies another.
const (
	Send    Right = "send"
	Receive Right = "receive"
	Manage  Right = "manage"
)

// Rights lists every right.
var Rights = []Right{Send, Receive, Manage}

// Role is a right that concerns the whole broker.
type Role string

// A user may have either role, or both.
const (
	Administer Role = "admin"   // An administrator may do everything.
	Monitor    Role = "monitor" // A monitor may read advisories, statistics, metrics and history.
)

// Has reports whether the user has a role.
func (u *User) Has(role Role) bool { return u.Admin || role == Monitor && u.Monitor }

// Need is Has with an explanation.
func (u *User) Need(role Role) error {
	if u.Has(role) {
		return nil
	}
	return fmt.Errorf("user %q lacks the %s role: %s", u.Name, role, u.howToGrant(role))
}

// howToGrant says how the user can get a role or a right. One from a directory or a token has only those of its groups.
func (u *User) howToGrant(flag any) string {
	if u.Groups != nil {
		return fmt.Sprintf("an admin can give it to a group of that user with `sluice user grant %s --%s`", GroupPrefix+"NAME", flag)
	}
	return fmt.Sprintf("an admin can give it with `sluice user grant --%s`", flag)
}

// Patterns points to the patterns of a right.
func (u *User) Patterns(right Right) *[]message.Address {
	switch right {
	case Send:
		return &u.Send
	case Receive:
		return &u.Receive
	default:
		return &u.Manage
	}
}

// May reports whether the user has a right on a destination, or on all that a pattern could match.
func (u *User) May(right Right, address message.Address) bool { return u.Check(right, address) == nil }

// Check is May with an explanation, for each of some addresses.
func (u *User) Check(right Right, addresses ...message.Address) error {
	for _, address := range addresses {
		if err := u.check(right, address); err != nil {
			return err
		}
	}
	return nil
}

// CheckSources is Check for a subscription. A temporary destination needs no right, since only its owner can read it.
func (u *User) CheckSources(sources []message.Address) error {
	return u.Check(Receive, slices.DeleteFunc(slices.Clone(sources), message.Address.IsTemporary)...)
}

// Whoever may reply to any temporary destination may read temporaryAdvisories, since ActiveMQ's client refuses to send
// to one that it has not heard of there.
var temporaryAdvisories = []message.Address{"topic://ActiveMQ.Advisory.TempQueue", "topic://ActiveMQ.Advisory.TempTopic"}

func (u *User) check(right Right, address message.Address) error {
	switch {
	case u.Admin, u.Monitor && right == Receive && address.IsAdvisory():
		return nil
	case address == message.SchedulerTopic: // It shows and cancels the messages of every destination.
		return u.Need(Administer)
	case address == trace.Topic: // It tells of every destination, and has the key of the digests.
		return u.Need(Monitor)
	case address.IsStatistics():
		name, one := advisory.StatisticsSubject(address.Name())
		if about := address.Scheme().Address(name); one && (u.holds(Receive, about) || u.holds(Manage, about)) {
			return nil
		}
		return u.Need(Monitor)
	case right == Receive && slices.Contains(temporaryAdvisories, address) && (u.holds(Send, "temp-queue://>") || u.holds(Send, "temp-topic://>")):
		return nil
	case !u.holds(right, address):
		return fmt.Errorf("user %q has no %s right on %.200q: %s", u.Name, right, address, u.howToGrant(right))
	}
	if right == Receive && reachesAdvisories(address) && !u.Monitor && !u.holds(Receive, allAdvisories) {
		return fmt.Errorf("%.200q also matches advisory topics: name its first segment, for %w", address, u.Need(Monitor))
	}
	// Whoever names such a queue makes it, and it then fills with the topic's messages.
	if topic, ok := address.VirtualSource(); ok && right != Manage && !u.holds(Receive, topic) {
		return fmt.Errorf("user %q has no receive right on %.200q, which feeds that queue: %s", u.Name, topic, u.howToGrant(Receive))
	}
	return nil
}

func (u *User) holds(right Right, address message.Address) bool {
	return slices.ContainsFunc(*u.Patterns(right), func(pattern message.Address) bool { return covers(pattern, address) })
}

// covers reports whether a pattern matches every destination that an address does.
func covers(pattern, address message.Address) bool {
	if pattern.Scheme() != "" && pattern.Scheme() != address.Scheme() ||
		address.IsAdvisory() && !strings.HasPrefix(pattern.Name(), message.AdvisoryPrefix) {
		return false
	}
	wanted := strings.Split(address.Name(), ".")
	granted := strings.Split(pattern.Name(), ".")
	for i, segment := range granted {
		switch {
		case segment == ">":
			return true
		case i == len(wanted), wanted[i] == ">", segment != "*" && segment != wanted[i]:
			return false
		}
	}
	return len(granted) == len(wanted)
}

const allAdvisories = message.Address(message.Topic) + message.AdvisoryPrefix + ">"

// reachesAdvisories reports whether a pattern from outside the advisory topics matches some of them.
func reachesAdvisories(pattern message.Address) bool {
	segments := strings.SplitN(pattern.Name(), ".", 3)
	sample := message.Topic.Address(message.AdvisoryPrefix + segments[len(segments)-1])
	return !pattern.IsAdvisory() && pattern.Matches(sample)
}

// ParsePattern reads a pattern as people write it: orders.>, queue://orders.> or /queue/orders.>.
func ParsePattern(text string) (message.Address, error) {
	pattern := message.Address(text)
	for _, scheme := range []message.Scheme{message.Queue, message.Topic, message.TempQueue, message.TempTopic} {
		if name, ok := strings.CutPrefix(text, "/"+strings.TrimSuffix(string(scheme), "://")+"/"); ok {
			pattern = scheme.Address(name)
		}
	}
	switch {
	case pattern.IsTemporary() && pattern.Name() != ">":
		return "", fmt.Errorf("%.100q would match nothing, since the broker names temporary destinations: write %s>", text, pattern.Scheme())
	case pattern.Scheme() == "" && strings.Contains(text, "://"):
		return "", fmt.Errorf("%.100q has an unknown scheme: write queue://, topic://, or none for both", text)
	}
	return pattern, message.Queue.Address(pattern.Name()).Check()
}
