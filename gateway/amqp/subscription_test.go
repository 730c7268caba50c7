package amqp

import (
	"testing"

	"github.com/Azure/go-amqp"

	"github.com/sluicemq/sluice/engine/message/amqptype"
	"github.com/sluicemq/sluice/engine/policy"
	"github.com/sluicemq/sluice/integration/amqptest"
)

// jmsSource is a topic source as Qpid JMS writes it.
func jmsSource(durable int, filters any, capabilities ...string) encoded {
	return composite(amqptype.Source, "t", durable, symbol("never"), nil, nil, nil, symbol("copy"), filters, nil, nil,
		encoded(amqptype.Writer(nil).Symbols(append(capabilities, topicCapability)...)))
}

func (r *raw) detach(handle int, closed bool) {
	r.t.Helper()
	r.send(amqptype.Detach, handle, closed)
	answer := r.expect(amqptype.Detach)
	equal(r.t, []any{answer.flag(1), answer.within(2).text(1)}, []any{closed, ""})
}

func (r *raw) expectRefusal(answer performative, handle int, condition string) {
	r.t.Helper()
	equal(r.t, answer.field(5).Code, amqptype.Null)
	r.expectError(amqptype.Detach, condition, "")
	r.send(amqptype.Detach, handle, true)
}

func TestAPrefixDecidesAndABareNameFollowsTheCapability(t *testing.T) {
	c := startBroker(t).connect(nil)
	topic := c.receiver("n", &amqp.ReceiverOptions{SourceCapabilities: []string{topicCapability}})
	queue := c.receiver("queue://n", &amqp.ReceiverOptions{SourceCapabilities: []string{topicCapability}})
	c.put("n", "for the queue")
	c.put("topic://other, n", "for the topic")
	queue.take("for the queue")
	topic.take("for the topic")
}

func TestRefusedLinksLeaveTheSessionAlive(t *testing.T) {
	c, ctx := startBroker(t).connect(nil), amqptest.Context(t)
	for address, condition := range map[string]string{
		"queue://": invalidField, "a\nb": invalidField, "temp-queue://gone": notFound, "topic://ActiveMQ.Advisory.Queue": unauthorizedAccess,
	} {
		_, err := c.session.NewSender(ctx, address, nil)
		refusedWith(t, err, condition)
	}
	_, err := c.session.NewReceiver(ctx, "q", &amqp.ReceiverOptions{Filters: []amqp.LinkFilter{amqp.NewSelectorFilter("a = = 1")}})
	refusedWith(t, err, invalidField)
	c.expectEmpty("q")
}

func TestTheRelayRoutesEachMessageByItsTo(t *testing.T) {
	c, ctx := startBroker(t).connect(nil), amqptest.Context(t)
	relay, topic := c.sender("", nil), c.receiver("topic://n", nil)
	to := func(address string, annotations amqp.Annotations) error {
		return relay.Send(ctx, &amqp.Message{Value: address, Annotations: annotations, Properties: &amqp.MessageProperties{To: &address}}, nil)
	}
	refusedWith(t, to("", nil), invalidField)
	refusedWith(t, to("temp-queue://gone", nil), notFound)
	must(t, to("n", nil))
	must(t, to("topic://n", nil))
	must(t, to("n", amqp.Annotations{jmsDestination: int8(1)}))
	topic.take("topic://n", "n")
	c.receiver("n", nil).take("n")
}

func TestADynamicNodeIsPrivateAndEndsWithItsLink(t *testing.T) {
	b, ctx := startBroker(t), amqptest.Context(t)
	owner, other := b.connect(nil), b.connect(nil)
	for capability, scheme := range map[string]string{tempQueueCapability: "temp-queue://", tempTopicCapability: "temp-topic://"} {
		idle := owner.sender("", &amqp.SenderOptions{DynamicAddress: true, TargetCapabilities: []string{capability}})
		address := idle.Address()
		equal(t, address[:len(scheme)], scheme)
		replies, responder := owner.receiver(address, nil), other.sender(address, nil)
		must(t, responder.Send(ctx, &amqp.Message{Value: "pong"}, nil))
		replies.take("pong")
		_, err := other.session.NewReceiver(ctx, address, nil)
		refusedWith(t, err, unauthorizedAccess)
		replies.close()
		must(t, idle.Close(ctx))
		must(t, responder.Send(ctx, &amqp.Message{Value: "late"}, nil))
		other.put(address, "later still")
		_, err = owner.session.NewReceiver(ctx, address, nil)
		refusedWith(t, err, notFound)
	}
}

func TestTheAnswerListsTheFiltersInForce(t *testing.T) {
	b := startBroker(t)
	r := openRaw(t, b.amqp)
	selector := encoded("\x00\xa3\x21apache.org:selector-filter:string\xa1\x11JMSType <> 'skip'")
	inForce := []any{symbol("mine"), selector, symbol("no-local"), described(amqptype.NoLocalFilter, "NoLocalFilter{}")}
	answer := r.attachReceiver(0, "in", jmsSource(0, mapping(append(inForce, symbol("odd"), described(0x999, "x"))...)))
	equal(t, encoded(amqptype.Writer(nil).Value(answer.within(5).field(7))), mapping(inForce...))
	r.attachSender(1, target("topic://t"))
	r.deliver(1, nil, composite(amqptype.Properties, nil, nil, nil, "keep"), textBody("local"))
	b.connect(nil).send("topic://t", &amqp.Message{Value: "skipped", Properties: &amqp.MessageProperties{Subject: new("skip")}},
		&amqp.Message{Value: "kept", Properties: &amqp.MessageProperties{Subject: new("keep")}})
	r.flow(0, 0, 1)
	r.receiveText("kept")
}

func TestABrowserConsumesNothing(t *testing.T) {
	b := startBroker(t)
	c, r := b.connect(nil), openRaw(t, b.amqp)
	c.put("q", "a", "b")
	r.attachReceiver(0, "browser", composite(amqptype.Source, "q", nil, nil, nil, nil, nil, symbol("copy")))
	r.flow(0, 0, 10, true)
	equal(t, r.receiveText("a").flag(4), true)
	r.receiveText("b")
	r.expectFlow(10, 0, true)
	equal(t, c.receiver("q", nil).take("a", "b").Header.FirstAcquirer, true)
}

func TestAnAddressOptionMakesAConsumerExclusive(t *testing.T) {
	c := startBroker(t).connect(nil)
	c.receiver("q", &amqp.ReceiverOptions{Credit: 10})
	exclusive := c.receiver("q?consumer.exclusive=true", nil)
	c.put("q?consumer.exclusive=true", "a", "b", "c")
	exclusive.take("a", "b", "c")
}

func TestADurableSubscriptionLastsUntilItIsClosed(t *testing.T) {
	b := startBroker(t)
	c, r := b.connect(nil), openRaw(t, b.amqp, "app")
	durable := jmsSource(2, mapping(symbol("jms-selector"), described(amqptype.SelectorFilter, "JMSPriority = 4")))
	r.attachReceiver(0, "sub", durable)
	r.expectRefusal(r.attachReceiver(1, "sub", durable), 1, resourceLocked)
	r.detach(0, false)
	c.put("topic://t", "kept")

	stranger := openRaw(t, b.amqp, "another app")
	stranger.expectRefusal(stranger.attachReceiver(0, "sub", nil), 0, notFound)
	stored := r.attachReceiver(0, "sub", nil).within(5)
	_, selector := stored.field(7).Lookup("jms-selector").Describe()
	equal(t, []string{stored.text(0), string(selector.Data)}, []string{"topic://t", "JMSPriority = 4"})
	r.flow(0, 0, 1)
	r.receiveText("kept")

	r.attachReceiver(1, "sub", nil)
	r.send(amqptype.Detach, 1, true)
	r.expectError(amqptype.Detach, resourceLocked, "")
	r.detach(0, false)
	r.attachReceiver(0, "sub", nil)
	r.detach(0, true)
	r.expectRefusal(r.attachReceiver(0, "sub", nil), 0, notFound)
}

func TestSharedSubscriptionsSplitTheirMessages(t *testing.T) {
	b := startBroker(t)
	c := b.connect(nil)
	for _, kind := range []struct {
		durable           int
		names, containers [2]string
		capabilities      []string
	}{
		{2, [2]string{"s", "s|2"}, [2]string{"app", "app"}, []string{sharedCapability}},
		{2, [2]string{"s|global", "s|global2"}, [2]string{"one", "two"}, []string{sharedCapability, globalCapability}},
		{0, [2]string{"s|global-volatile1", "s|global-volatile1"}, [2]string{"one", "two"}, []string{sharedCapability, globalCapability}},
	} {
		var members [2]*raw
		for i := range members {
			members[i] = openRaw(t, b.amqp, kind.containers[i])
			members[i].attachReceiver(0, kind.names[i], jmsSource(kind.durable, nil, kind.capabilities...))
		}
		c.put("topic://t", "0", "1")
		for i, text := range []string{"0", "1"} {
			members[i].flow(0, 0, 1)
			members[i].receiveText(text)
		}
		members[0].detach(0, false)
		members[1].detach(0, false)
		if r := members[0]; kind.durable > 0 {
			equal(t, r.attachReceiver(0, kind.names[0], nil).within(5).text(0), "topic://t")
			r.detach(0, true)
		} else {
			r.attachReceiver(0, kind.names[0], jmsSource(0, nil, kind.capabilities...))
			r.flow(0, 0, 1, true)
			r.expectFlow(1, 0, true)
		}
	}
}

func TestRetroactiveOptionStartsWithWhatWasRetained(t *testing.T) {
	retaining, err := policy.New("topic://t")
	must(t, err)
	must(t, retaining.Set("retain", "1"))
	policies, err := policy.Set{}.With(retaining)
	must(t, err)
	c := startBrokerWith(t, setup{policies: &policies}).connect(nil)
	c.put("topic://t", "forgotten", "retained")
	plain, retroactive := c.receiver("topic://t", nil), c.receiver("topic://t?consumer.retroactive=true", nil)
	c.put("topic://t", "new")
	plain.take("new")
	retroactive.take("retained", "new")
}

func TestReplayEndOptionMarksWhereLiveAdvisoriesBegin(t *testing.T) {
	c := startBroker(t).connect(nil)
	c.put("old", "")
	r := c.receiver("topic://ActiveMQ.Advisory.Queue?consumer.exclusive=false&consumer.replayEnd=true", &amqp.ReceiverOptions{Credit: 3})
	c.put("new", "")
	for _, mark := range [][2]string{{"sluiceReplay", "true"}, {"sluiceReplayEnd", "true"}, {"sluiceSequence", "1"}} {
		equal(t, r.next().ApplicationProperties[mark[0]], any(mark[1]))
	}
}

func TestSchedulerListsAJobWithTheIDThatCancelsIt(t *testing.T) {
	const scheduler = "topic://ActiveMQ.Scheduler.Management"
	c := startBroker(t).connect(nil)
	browse := &amqp.Message{Properties: &amqp.MessageProperties{ReplyTo: new("jobs")}, Value: "",
		ApplicationProperties: map[string]any{"AMQ_SCHEDULER_ACTION": "BROWSE"}}
	c.send("q", &amqp.Message{Annotations: amqp.Annotations{deliveryDelay: int64(3_600_000)}, Value: "job"})
	c.send(scheduler, browse)
	jobs := c.receiver("jobs", nil)
	id := jobs.take("job").ApplicationProperties["scheduledJobId"]
	jobs.close()
	c.send(scheduler, &amqp.Message{Value: "", ApplicationProperties: map[string]any{"AMQ_SCHEDULER_ACTION": "REMOVE", "scheduledJobId": id}}, browse)
	c.expectEmpty("jobs")
}
