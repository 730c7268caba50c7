package engine

import (
	"cmp"
	"log/slog"

	"github.com/sluicemq/sluice/engine/internal/cluster"
	"github.com/sluicemq/sluice/engine/internal/wire"
)

// RemoteConfig says how to reach a cluster from outside.
type RemoteConfig struct {
	// Nodes are the cluster addresses of some members. The others are learnt from them.
	Nodes                []string
	Secret, FormerSecret string // They are as in Config.
	Log                  *slog.Logger
}

// Client is a way into a cluster. It is a link.Leader and an admin.Cluster.
type Client = cluster.Client

// Remote returns the client for a process that is no member, such as a gateway. Its Run must follow.
func Remote(config RemoteConfig) (*Client, error) {
	secret, err := wire.NewSecret(config.Secret, config.FormerSecret)
	if err != nil {
		return nil, err
	}
	return cluster.NewClient(config.Nodes, secret, cmp.Or(config.Log, slog.Default())), nil
}

// Offer is how a collector lets the processes of a cluster reach it, by Client.DialCollector.
type Offer = cluster.Offer

// Port is where an Offer finds a node.
type Port = cluster.Port

// ErrNoCollector is the error of Client.DialCollector while no collector has an Offer open.
var ErrNoCollector = cluster.ErrNoCollector

// NewOffer returns the listener of a collector. It needs no Nodes, and its Run must follow.
func NewOffer(config RemoteConfig) (*Offer, error) {
	secret, err := wire.NewSecret(config.Secret, config.FormerSecret)
	if err != nil {
		return nil, err
	}
	return cluster.NewOffer(secret, cmp.Or(config.Log, slog.Default())), nil
}
