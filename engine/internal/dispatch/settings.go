package dispatch

import (
	"cmp"
	"slices"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/packed"
	"github.com/sluicemq/sluice/engine/policy"
	"github.com/sluicemq/sluice/internal/access"
)

// settings has what is configured for the whole cluster: its identity, its policies and its users. Home keeps them,
// and sends the other shards all but the users.
type settings struct {
	*term
	agenda    *agenda
	directory *directory
	edges     *edges
	reaper    *reaper
	site      site
	store     *store
	topics    *topics

	broker        link.Broker
	users         access.Users
	policies      policy.Set
	policyChanges uint64
	outdated      []*queue          // the queues whose rules are still those of earlier policies
	undeclared    []message.Address // the declared destinations that may have yet to be made
}

func (cfg *settings) identity() link.Broker { return cfg.broker }
func (cfg *settings) sharded() bool         { return cfg.broker.Sharded }
func (cfg *settings) policySet() policy.Set { return cfg.policies }
func (cfg *settings) policyVersion() uint64 { return cfg.policyChanges }

func (cfg *settings) rulesFor(address message.Address) *policy.Rules {
	return cfg.policies.For(address)
}

// found gives a new cluster its identity. That keeps its name for good, since histories and clients know it by that.
func (cfg *settings) found() {
	if cfg.broker.ID == "" {
		cfg.broker = link.Broker{ID: message.ConnectionID(cfg.Random).String(), Name: cmp.Or(cfg.cluster().Name, cfg.Node)}
		cfg.log.Set(catalogKey(keyBroker), link.Encode(cfg.broker))
		cfg.log.Set(recordKey(LedgerRecord), []byte("{}")) // A cluster that lacks one was founded by an earlier release.
	}
	if cfg.broker.TraceSecret == "" && cfg.Secret != "" {
		cfg.broker.TraceSecret = cfg.Secret
		cfg.log.Set(catalogKey(keyBroker), link.Encode(cfg.broker))
	}
}

// becomeSharded tells the edges, once, that there are shards other than home.
func (cfg *settings) becomeSharded() {
	if !cfg.broker.Sharded {
		cfg.broker.Sharded = true
		cfg.log.Set(catalogKey(keyBroker), link.Encode(cfg.broker))
		cfg.tellChanged()
	}
}

// recover reads one of the catalogue's keys for settings.
func (cfg *settings) recover(kind byte, value []byte) (err error) {
	switch kind {
	case keyBroker:
		cfg.broker, err = link.Decode[link.Broker](value)
	case keyPolicies:
		cfg.policies, err = policy.Decode(value)
		cfg.undeclared = cfg.policies.Declared()
	case keyUsers:
		err = cfg.adoptUsers(string(value))
	default:
		err = cfg.adoptShared(value)
	}
	return err
}

// encodeShared returns what home sends the other shards.
func (cfg *settings) encodeShared() []byte {
	w := packed.Writer(nil).Bytes(link.Encode(cfg.broker)).Bytes(cfg.policies.Encode())
	for _, pattern := range cfg.topics.advisoryPatterns() {
		w = w.String(string(pattern))
	}
	return w
}

// setShared keeps the settings that home has sent.
func (cfg *settings) setShared(data []byte) {
	data = slices.Clone(data)
	cfg.log.Set(catalogKey(keySettings), data)
	cfg.fail(cfg.adoptShared(data))
}

func (cfg *settings) adoptShared(data []byte) (err error) {
	in := packed.NewReader(data)
	cfg.broker, err = link.Decode[link.Broker](in.Bytes())
	if err != nil {
		return err
	}
	set, err := policy.Decode(in.Bytes())
	if err != nil {
		return err
	}
	cfg.adoptPolicies(set)
	var patterns []message.Address
	for in.More() {
		patterns = append(patterns, message.Address(in.String()))
	}
	cfg.topics.adoptPatterns(patterns)
	return nil
}

// description is the broker as edges see it.
func (cfg *settings) description() []byte {
	broker := cfg.broker
	broker.Users = cfg.encodedUsers()
	broker.TraceSecret = ""
	return link.Encode(broker)
}

func (cfg *settings) tellChanged() {
	description := cfg.description()
	for _, e := range cfg.edges.all() {
		if !e.courier {
			cfg.tell(e, link.Event{Kind: link.Changed, Data: description})
		}
	}
}
