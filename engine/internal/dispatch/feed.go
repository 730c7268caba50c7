package dispatch

import (
	"strconv"

	"github.com/sluicemq/sluice/advisory"
	"github.com/sluicemq/sluice/engine/internal/state"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
)

func (cs *consumers) adoptFeed(q *queue) error {
	e := cs.edges.find(q.edge)
	if e == nil {
		return errDangling
	}
	e.feed = q
	cs.attach(cs.newConsumer(e, link.Feed, &filter{}), q)
	return nil
}

// feed counts an edge's plain subscriptions to a pattern. The edge's feed is bound to the pattern while there are any.
func (cs *consumers) feed(e *edge, pattern message.Address, n int) {
	feed := e.consumers[link.Feed]
	if feed.feeding[pattern] == 0 {
		cs.topics.bind(pattern, e.feed)
	}
	tally(&feed.feeding, pattern, n)
	if feed.feeding[pattern] == 0 {
		cs.topics.unbind(pattern, e.feed)
	}
}

func (cs *consumers) takeReport(c *consumer, data []byte) {
	now, err := link.Decode[link.Progress](data)
	if err != nil {
		return
	}
	// What was delivered before this leader took over has been counted by the last one.
	if len(c.fed) > 0 && (c.since >= cs.started || c.reported != (link.Progress{})) {
		cs.directory.countOnTopic(c.fed, now.Delivered-c.reported.Delivered, now.Acked-c.reported.Acked)
	}
	c.reported = now
	c.slow = c.slow && now.Pending > 0
}

// takeNotice counts and advises what an edge has seen happen to a plain topic subscriber.
func (cs *consumers) takeNotice(c *consumer, data []byte) *link.Error {
	n, err := link.Decode[link.Notice](data)
	if err != nil || c.connection == nil {
		return link.Errorf(link.Invalid, "malformed notice")
	}
	id := c.advisoryID().String()
	if n.Kind == link.TooSlow {
		c.slow = true
		for _, source := range c.Sources {
			cs.advisor.advise(notice{topic: topicAbout(advisory.SlowConsumer, source), cause: c.connection, body: c.info(source),
				headers: []string{advisory.HeaderConsumerID, id}})
		}
		return nil
	}
	var m message.Message
	if err := m.Decode(n.Message); err != nil {
		return invalid(err)
	}
	counter, family := state.Dropped, advisory.MessageDiscarded
	if n.Kind == link.Outdated {
		counter, family = state.Expired, advisory.Expired
	}
	cs.directory.countLoss(m.To, counter, max(n.Count, 1))
	if !m.To.IsAdvisory() {
		cs.advisor.aboutMessage(family, m.To, &m, advisory.HeaderConsumerID, id, advisory.HeaderDiscardedCount, strconv.FormatInt(max(n.Count, 1), 10))
	}
	return nil
}
