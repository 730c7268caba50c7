package fanout

import (
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message/trace"
)

// A subscriber that falls behind first makes its audience wait. If the pacer finds it too slow for that, it is left
// behind, and its backlog grows up to its topic's limit. There it loses its oldest messages, or is closed.

func (s *Subscriber) firstPause() int64 { return min(firstPause, s.terms.MaxPending/4) }

// crowdsOthers reports whether backlogs have filled their share of memory, and this one is among the longer ones.
func (s *Subscriber) crowdsOthers() bool {
	f := s.client.feed
	share := f.config.BacklogShare
	return f.backlogBytes.Load() > share && int64(s.backlog.Len()*len(f.subscribers))*backlogCost > share/2
}

func (s *Subscriber) fallBehind(resumeAt int64) {
	s.resumeAt = resumeAt
	if !s.behind {
		s.behind = true
		s.client.behind++
		s.audience.behind.Add(1)
	}
}

func (s *Subscriber) stopWaiting() {
	if !s.behind {
		return
	}
	s.behind = false
	s.client.behind--
	others := s.audience.behind.Add(-1)
	if others == 0 {
		s.client.feed.config.Wake()
	}
}

func (s *Subscriber) caughtUp() {
	s.stopWaiting()
	s.pauseAt = s.firstPause()
	s.gaveUpAt = -1
}

// leaveBehind stops waiting for the subscriber. If it moves at all, it gets another chance at twice the backlog.
func (s *Subscriber) leaveBehind() {
	s.stopWaiting()
	s.pauseAt = max(2*s.backlogBytes, s.firstPause())
	s.gaveUpAt = s.progress.Delivered
	s.enforceBound()
}

func (s *Subscriber) enforceBound() {
	switch limit := s.terms.MaxPending; {
	case s.backlogBytes <= limit || s.backlog.Len() <= 1:
	case s.terms.DropOldest:
		s.dropTo(limit)
	case !s.behind:
		s.expel(link.Errorf(link.OverLimit, "the subscriber of %s is too slow: more than %d bytes are waiting for it: "+
			"read and acknowledge faster, subscribe durably, or raise the topic's limit", s.terms.Fed[0], limit))
	}
}

// burden is the bytes that the subscriber could be made to give up.
func (s *Subscriber) burden() int64 {
	if s.left.Load() {
		return 0
	}
	return s.backlogBytes + s.heldBytes
}

// shed makes the subscriber give up memory, for the feed as a whole keeps more than limit.
func (s *Subscriber) shed(limit int64) {
	if s.terms.DropOldest && s.backlogBytes > s.heldBytes && s.backlog.Len() > 1 {
		s.dropTo(s.backlogBytes / 2)
		return
	}
	s.expel(link.Errorf(link.OverLimit, "the subscriber of %s is too slow: it is the furthest behind, and all subscribers together "+
		"have passed %d bytes: read and acknowledge faster, subscribe durably, or raise max-topic-bytes and max-memory", s.terms.Fed[0], limit))
}

func (s *Subscriber) dropTo(limit int64) {
	s.adviseSlow()
	for s.backlogBytes > limit && s.backlog.Len() > 1 {
		s.discard(s.pop(), &s.dropped)
	}
}

func (s *Subscriber) expel(reason *link.Error) {
	s.adviseSlow()
	s.consumer.Cancel(reason)
}

func (s *Subscriber) discard(m *Message, why *tally) {
	if s.dropped.count+s.expired.count == 0 {
		s.client.lossy = append(s.client.lossy, s)
	}
	if why == &s.expired {
		s.note(m, trace.Expired, "")
	} else {
		s.note(m, trace.Dropped, "the subscriber was too slow")
	}
	why.count++
	why.last = m
	s.Release(m)
}

func (s *Subscriber) adviseSlow() {
	if !s.slow {
		s.slow = true
		s.advise(link.TooSlow, &tally{count: int64(s.backlog.Len())})
	}
}

// adviseLosses tells the leader of the messages that were dropped or have expired since the last time.
func (s *Subscriber) adviseLosses() {
	if s.dropped.count > 0 {
		s.advise(link.Dropped, &s.dropped)
	}
	if s.expired.count > 0 {
		s.advise(link.Outdated, &s.expired)
	}
}

func (s *Subscriber) advise(kind link.NoticeKind, t *tally) {
	notice := link.Notice{Kind: kind, Count: t.count}
	if t.last != nil {
		m := t.last.Message
		m.To = t.last.From
		m.Body, m.Chunks = nil, nil
		notice.Message = m.Append(nil)
	}
	*t = tally{}
	s.client.conn.Issue(link.Command{Op: link.Advise, ID: s.terms.ID, Data: link.Encode(notice)})
}
