package bridge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/internal/client"
)

// lane moves one queue, subscription or topic, on one goroutine. This file has how it attaches at both ends.
type lane struct {
	*status
	bridge *bridge
	Stock
	loops   loopGuard
	journal journal

	source, target *end
	prepared       *client.Conn // The target has been made ready on this connection.
	route          route
	// subscription is the latest that was attached, on the connection attachedTo.
	subscription *client.Subscription
	attachedTo   *client.Conn
}

// route is how a message is sent to the target.
type route struct {
	to       message.Address // It is empty if each message goes to the topic that it was sent to.
	settings []message.Setting
}

// ownClientID begins the client ids under which a bridge reads queues and follows topics.
const ownClientID = "sluice-bridge-"

func (b *bridge) newLane(s Stock, status *status) *lane {
	l := &lane{status: status, bridge: b, Stock: s, loops: b.loopGuardOf(s), source: b.source.as(s.ClientID), target: b.target.as("")}
	if s.isTopic() {
		l.source = b.source.as(b.topicClientID)
	} else if s.isQueue() || s.queue != "" {
		l.source = b.source.as(b.queueClientID)
	}
	name := xxhash.Sum64String(b.source.name() + "\n" + b.target.name() + "\n" + s.String())
	l.journal.path = filepath.Join(b.State, fmt.Sprintf("%016x.keys", name))
	return l
}

func (l *lane) run(ctx context.Context) {
	defer l.journal.close()
	l.persist(ctx, l.session)
}

// session lasts as long as the connection to the source. The target comes first, since some brokers count each delivery
// that comes back against the message.
func (l *lane) session(ctx context.Context) error {
	if _, err := l.connectTarget(ctx); err != nil {
		return err
	}
	defer l.source.use(ctx)()
	conn, err := l.source.get(ctx)
	switch {
	case client.IsRefusal(err) && strings.HasPrefix(l.source.clientID, ownClientID):
		return fmt.Errorf("to keep the order, the bridge waits until its other run has left the source: %w", err)
	case client.IsRefusal(err) && l.source.clientID != "":
		return fmt.Errorf("the bridge needs its client id, and so waits until its owner has left the source: %w", err)
	case err != nil:
		return err
	}
	life, cancel := context.WithCancelCause(conn.Life())
	defer cancel(nil)
	in := newInbox(life, l.bridge.budget)
	defer in.close()
	subscription, err := l.subscriptionFor(ctx, conn)
	if errors.Is(err, errGone) {
		l.update(func(s *standing) { s.ended, s.trouble = true, nil })
		return nil
	} else if err != nil {
		return err
	}
	subscription.Deliver = in.put
	if err := attach(ctx, conn, subscription); err != nil {
		if conn.Life().Err() != nil && client.IsRefusal(err) {
			l.isolateAtSource()
		}
		return fmt.Errorf("at the source: %w", err)
	}
	l.subscription, l.attachedTo = subscription, conn
	l.journal.begin()
	l.update(func(s *standing) { s.left, s.trouble = 0, nil })
	err = (&pump{lane: l, conn: conn, inbox: in, hash: xxhash.Sum64String(l.String())}).run(ctx)
	if err != nil && ctx.Err() == nil {
		conn.Drop() // That gives back what the lane holds.
		return fmt.Errorf("at the source: %w", err)
	}
	return nil
}

// isolateAtSource gives the lane a connection of its own once a refusal has ended the shared one.
func (l *lane) isolateAtSource() {
	switch shared := l.source.clientID; shared {
	case "":
		l.source = l.bridge.source.newEnd()
	case l.bridge.queueClientID:
		l.source = l.bridge.source.as(shared + "-" + token(l.String()))
	}
}

func (l *lane) subscriptionFor(ctx context.Context, conn *client.Conn) (*client.Subscription, error) {
	s := &client.Subscription{ID: l.String(), From: string(l.Address), Whole: true, Stored: true, Prefetch: prefetch}
	selects := conn.Product() != client.RabbitMQ
	if l.Subscription == "" && selects {
		s.Selector = l.loops.selector()
	}
	switch {
	case l.queue != "":
		s.From = string(l.Address.Scheme().Address(l.queue))
	case l.isTopic() && !selects:
		return nil, errors.New("RabbitMQ keeps a topic's messages only in queues: bind one to it, and name that")
	case l.isTopic():
		s.Name = l.Address.Name()
	case l.Subscription != "":
		return s, l.nameSubscription(ctx, s)
	}
	return s, nil
}

// nameSubscription looks the terms up once more. The bridge now has the client id, so their owner cannot change them.
func (l *lane) nameSubscription(ctx context.Context, s *client.Subscription) error {
	listing := l.bridge.sourceCatalog.subscriptions(ctx, time.Now())
	listed, found := listing.find(l.Item)
	switch {
	case found:
		s.From, l.Selector, l.NoLocal = string(listed.Address), listed.Selector, listed.NoLocal
	case listing.err == nil:
		return errGone
	case !isBlindSpot(listing.err) || !l.named:
		return listing.err
	}
	s.Selector, s.NoLocal = l.Selector, l.NoLocal
	nameAs(s, l.Item)
	return nil
}

var errGone = errors.New("the source no longer has it")

func nameAs(s *client.Subscription, item Item) {
	if item.ClientID == "" {
		s.Durable = item.Subscription
	} else {
		s.Name = item.Subscription
	}
}

var errAtTarget = errors.New("at the target")

// connectTarget returns a connection on which the route is good.
func (l *lane) connectTarget(ctx context.Context) (*client.Conn, error) {
	conn, err := l.target.get(ctx)
	if err != nil || conn == l.prepared {
		return conn, err
	}
	waiting, cancel := within(ctx)
	defer cancel()
	l.route = route{to: cmp.Or(l.into, l.Address)}
	switch {
	case !l.route.to.IsTopic():
		err = conn.Declare(waiting, string(l.route.to))
	case l.Subscription != "":
		err = l.prepareSubscription(ctx, conn)
	}
	if isBlindSpot(err) {
		return nil, err
	} else if err != nil {
		l.isolateAfter(err, conn)
		return nil, fmt.Errorf("%w: %w", errAtTarget, err)
	}
	if l.route.to.IsPattern() || strings.Contains(string(l.route.to), ",") {
		l.route.to = ""
	}
	l.prepared = conn
	return conn, nil
}

// isolateAfter gives the lane a connection of its own once a refusal has ended the shared one, as it does over STOMP.
func (l *lane) isolateAfter(err error, conn *client.Conn) {
	if client.IsRefusal(err) && conn.Life().Err() != nil && l.target == l.bridge.target.as("") {
		l.target = l.bridge.target.newEnd()
	}
}

// prepareSubscription makes the subscription at the target, unless it is there, and finds the way into it alone.
func (l *lane) prepareSubscription(ctx context.Context, conn *client.Conn) error {
	there, err := l.findOrCreate(ctx)
	switch {
	case err != nil:
		return err
	case l.into != "":
	case conn.IsSluice():
		l.route.settings = []message.Setting{{Name: message.ToSubscription, Value: message.StringScalar(l.Subscription)}}
		if l.ClientID != "" {
			l.route.settings = append(l.route.settings, message.Setting{Name: message.ToClientID, Value: message.StringScalar(l.ClientID)})
		}
	case there.queue != "":
		l.route.to = message.Topic.Address(there.queue)
	default:
		return errNoWayIn(conn.Product())
	}
	return nil
}

func errNoWayIn(p client.Product) error {
	return blind("%s cannot put a message into one subscription: name it with &to=QUEUE, or with &to=/topic/NAME if every subscriber is to get its backlog", p)
}

func (l *lane) findOrCreate(ctx context.Context) (Stock, error) {
	listing := l.bridge.targetCatalog.subscriptions(ctx, time.Now())
	if there, found := listing.find(l.Item); found || listing.err != nil {
		return there, listing.err
	}
	for _, other := range listing.all {
		if other.ClientID == l.ClientID && other.Subscription == l.Subscription {
			return other, fmt.Errorf("its subscription of that name is to %s, and would be emptied", other.Address)
		}
	}
	conn, err := l.bridge.target.dial(ctx, l.ClientID)
	if err != nil {
		return Stock{}, err
	}
	if conn.Product() == client.RabbitMQ {
		conn.Drop()
		return Stock{}, nil
	}
	// Whatever is delivered meanwhile goes back when the connection is closed.
	s := &client.Subscription{ID: "1", From: string(l.Address), Selector: strings.TrimPrefix(l.Selector, client.STOMPSelectorPrefix), NoLocal: l.NoLocal, Prefetch: 1}
	nameAs(s, l.Item)
	err = attach(ctx, conn, s)
	if err := cmp.Or(err, conn.Close()); err != nil {
		return Stock{}, err
	}
	listing = l.bridge.targetCatalog.subscriptions(ctx, time.Now())
	there, _ := listing.find(l.Item)
	return there, listing.err
}
