package client

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/gateway/openwire/frame"
)

// DurableSubscription is what it takes to attach to a durable subscription without emptying it.
type DurableSubscription struct {
	ClientID, Name string
	Topic          message.Address
	Selector       string
	NoLocal        bool
}

// STOMPSelectorPrefix is what ActiveMQ puts before the selector of a STOMP subscriber.
const STOMPSelectorPrefix = "convert_string_expressions:"

// ErrNotListed is the error of a broker that ignores the request for its durable subscriptions.
var ErrNotListed = errors.New("the broker ignores the request for its durable subscriptions, which ActiveMQ answers since 5.14")

// DurableSubscriptions lists those of an ActiveMQ over OpenWire, whether or not they are online. Neither advisories nor
// statistics tell of offline ones. But since 5.14 a broker lists them for the network connector of another broker that
// has syncDurableSubs set, so the client logs in as a connector that forwards nothing.
func DurableSubscriptions(ctx context.Context, server Server, clientID string) ([]DurableSubscription, error) {
	answers := make(chan []DurableSubscription, 1)
	conn, err := Dial(ctx, server, Options{ClientID: clientID, Grace: time.Second, listSubscriptions: answers})
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	select {
	case all := <-answers: // It precedes the answer to the login.
		return all, nil
	default:
		return nil, ErrNotListed
	}
}

func subscriptionsRequest(id string) *frame.BrokerInfo {
	return &frame.BrokerInfo{ID: id, Name: "sluice", Network: true, Settings: "syncDurableSubs=true\nconsumerTTL=-1\n" +
		"dynamicallyIncludedDestinations=[topic://>]\n"}
}

func (o *openWire) readSubscriptions(list *frame.BrokerSubscriptionInfo) {
	var all []DurableSubscription
	for _, s := range list.Subscriptions {
		all = append(all, DurableSubscription{
			ClientID: strings.Clone(s.ClientID), Name: strings.Clone(s.Subscription), Topic: s.Destination.Address(),
			Selector: strings.Clone(s.Selector), NoLocal: s.NoLocal,
		})
	}
	select {
	case o.options.listSubscriptions <- all:
	default: // Nobody has asked.
	}
}
