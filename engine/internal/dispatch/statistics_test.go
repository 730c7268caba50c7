package dispatch_test

import (
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/sluicemq/sluice/advisory"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
)

func replyTo(address message.Address) option {
	return func(m *message.Message) { m.ReplyTo = address }
}

// monitor asks for the changes of all queues.
type monitor struct {
	*client
	replies  *consumer
	revision int64
}

func (r *rig) monitor() *monitor {
	c := r.client()
	return &monitor{client: c, replies: c.subscribeWith(1<<30, link.Subscription{Sources: []message.Address{"topic://replies"}, Retroactive: true})}
}

// changes lists the replies, each as a name with its depth or its fate. The last says whether that was everything.
func (m *monitor) changes() (replies []string) {
	m.send("queue://"+advisory.StatisticsDestination+">", "", replyTo("topic://replies"), header(advisory.RequestChangedSince, strconv.FormatInt(m.revision, 10)))
	for _, d := range m.replies.inbox {
		reply, err := advisory.DecodeMap(d.Body)
		m.check(err)
		switch name := message.Address(reply.Text("destinationName")).Name(); {
		case reply.Value(advisory.KeyRevision) != nil:
			m.equal("replies", reply.Count(advisory.KeyReplies), int64(len(replies)))
			m.revision, replies = reply.Count(advisory.KeyRevision), append(replies, fmt.Sprint("all ", !reply.Flag(advisory.KeyChangesOnly)))
		case reply.Flag(advisory.KeyRemoved):
			replies = append(replies, name+" removed")
		default:
			replies = append(replies, fmt.Sprint(name, " ", reply.Count("size")))
		}
	}
	m.replies.inbox = nil
	m.replies.ackAll()
	return replies
}

func TestAMonitorIsToldOnlyOfChanges(t *testing.T) {
	r := newRig(t)
	r.policy("queue://brief", "remove-idle-after", "1m")
	c, m, other := r.client(), r.monitor(), r.monitor()
	other.replies.unsubscribe()
	other.replies = m.replies
	c.send("queue://idle", "x")
	c.send("queue://busy", "x")
	c.subscribe("queue://brief").unsubscribe()
	r.equal("at first", m.changes(), []string{"idle 1", "busy 1", "brief 0", "all true"})
	r.sleep(10 * time.Second)
	r.equal("as messages age", m.changes(), []string{"all false"})

	c.send("queue://busy", "x")
	r.equal("another monitor", other.changes(), []string{"idle 1", "busy 2", "brief 0", "all true"})
	r.equal("what the other saw first", m.changes(), []string{"busy 2", "all false"})

	r.sleep(2 * time.Minute)
	c.subscribe("queue://brief").unsubscribe()
	r.equal("a queue that has come again", m.changes(), []string{"brief removed", "brief 0", "all false"})
	r.equal("afterwards", m.changes(), []string{"all false"})

	r.failover()
	r.equal("under a new leader", slices.Sorted(slices.Values(m.changes())), []string{"all true", "brief 0", "busy 2", "idle 1"})
}

func TestLongAnswersAndReplaysGoInTurns(t *testing.T) {
	const queues = 500
	for name, ask := range map[string]func(*client) *consumer{
		"statistics": func(c *client) *consumer {
			replies := c.subscribeWith(2*queues, from("queue://replies"))
			c.push(c.sending("queue://"+advisory.StatisticsDestination+"q.>", "", replyTo("queue://replies")))
			return replies
		},
		"replay": func(c *client) *consumer {
			events, subscribe := c.subscribing(2*queues, from("topic://ActiveMQ.Advisory.Queue"))
			c.push(subscribe)
			events.grant(events.credit)
			return events
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			e := r.edge()
			asker, bystander := e.connect(""), e.connect("")
			for i := range queues {
				asker.send(message.Queue.Address(fmt.Sprint("q.", i)), "x")
			}
			own := bystander.subscribe("queue://own")
			question := bystander.sending("queue://"+advisory.StatisticsDestination+"q.1", "", replyTo("queue://own"))
			r.pace = slowPace / 2
			answer := ask(asker)
			bystander.push(question)
			for range 10 {
				r.beat()
			}
			if len(own.inbox) != 1 || len(answer.inbox) >= queues {
				t.Errorf("the bystander has %d replies when the other has %d", len(own.inbox), len(answer.inbox))
			}
			r.settle()
			if len(answer.inbox) < queues {
				t.Errorf("%d of %d have come", len(answer.inbox), queues)
			}
		})
	}
}

func TestStatisticsAnswerWhatActiveMQAnswers(t *testing.T) {
	r := newRig(t)
	c := r.client()
	c.subscribe("topic://ActiveMQ.Advisory.Queue")
	c.fill(orders, 2)
	r.equal("with no dot before the name", c.figure("queue://ActiveMQ.Statistics.Destinationorders", "size"), int64(2))
	r.equal("of an advisory topic", c.figure("topic://ActiveMQ.Advisory.Queue", "consumerCount"), int64(1))

	const broker = "queue://" + advisory.StatisticsBroker
	c.fill("topic://news", 100)
	c.send(broker, "", replyTo("topic://nobody"), header(advisory.RequestReset, "true"))
	r.equal("the total starts again", c.figure(broker, "enqueueCount") < 100, true)
	r.equal("the depth after a reset", c.figure(broker, "size") >= 2, true)
	r.equal("under a longer name", c.figure(broker+".east", "size") >= 2, true)
	r.equal("a queue after a reset", c.figure(orders, "enqueueCount"), int64(2))
}
