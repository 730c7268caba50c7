package dispatch

// roles is what the parts ask of the Leader about a queue, because the answer depends on the queue's role.
type roles interface {
	// adopt hands a queue, new or inherited, to the part that keeps its role. It fails if the spec makes no sense.
	adopt(q *queue) error
	// serve gives a queue a turn at its work.
	serve(q *queue)
	// release has every part forget a queue that is being dropped.
	release(q *queue)
}

func (l *Leader) adopt(q *queue) (err error) {
	switch q.role {
	case asDestination:
		l.directory.adopt(q)
	case asSubscription:
		err = l.subscriptions.adopt(q)
	case asCohort:
		err = l.cohorts.adopt(q)
	case asSchedule:
		l.scheduler.adopt(q)
	case asFollowUps:
		l.followUps.adopt(q)
	case asUndo:
		l.undo.adopt(q)
	case asCourier:
		l.couriers.adopt(q)
	case asTransaction:
		l.transactions.adopt(q)
	case asFeed:
		err = l.consumers.adoptFeed(q)
	case asUpload:
		err = l.producers.adoptUpload(q)
	}
	l.settings.applyRules(q)
	return err
}

func (l *Leader) serve(q *queue) {
	switch {
	case q.gone:
	case q.role == asFollowUps:
		l.followUps.run(q)
	case q.role == asSchedule:
		if l.disk.mayMove(q) {
			l.scheduler.run(q)
		}
		l.mover.wakeAll() // A moving queue may have been waiting to read the schedule.
	case q.role == asCourier:
		l.couriers.serve(q)
	case q.role == asCohort:
		l.cohorts.serve(q)
	case !q.here():
		l.sweeper.sweep(q)
		l.dispatcher.dispatch(q)
		l.turns.renew()
		if q.retains() {
			l.limits.enforceLimits(q)
		}
		l.mover.passOn(q)
	default:
		if q.cohort != nil {
			l.cohorts.follow(q)
			l.turns.renew()
		}
		l.sweeper.sweep(q)
		l.dispatcher.dispatch(q)
		l.limits.enforceLimits(q)
	}
}

func (l *Leader) release(q *queue) {
	l.sweeper.cancelTimer(q)
	l.limits.unblock(q, 1)
	l.reaper.forget(q)
	l.duplicates.forget(q)
	l.mover.forget(q)
	l.site.countPlaced(q, -1)
}
