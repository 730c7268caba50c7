package dispatch_test

import (
	"strconv"
	"testing"
	"time"

	"github.com/sluicemq/sluice/engine/internal/dispatch"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
)

func action(name string) option { return header("AMQ_SCHEDULER_ACTION", name) }

func TestScheduledJobsAreListedAndCancelled(t *testing.T) {
	inAnyWeather(t, func(r *rig) {
		c := r.client()
		s, replies := c.subscribe(orders), c.subscribe("queue://replies")
		c.send(orders, "cron", scheduled(message.Schedule{Cron: "* * * * *"}))
		c.send(orders, "soon", scheduled(message.Schedule{Delay: time.Hour.Milliseconds()}))
		c.fill(orders, 1500, scheduled(message.Schedule{Delay: 3 * time.Hour.Milliseconds()}))

		c.send(message.SchedulerTopic, "", action("REMOVEALL"), header("ACTION_START_TIME", strconv.FormatInt(r.now+2*time.Hour.Milliseconds(), 10)))
		c.send(message.SchedulerTopic, "", action("BROWSE"), func(m *message.Message) { m.ReplyTo = "queue://replies" })
		job := replies.expect("cron", "soon")[0]
		r.equal("the job's destination", job.SentTo, orders)
		replies.ackAll()

		c.send(message.SchedulerTopic, "", action("REMOVE"), header(message.ScheduledJobID, job.Schedule.Job.String()))
		r.sleep(4 * time.Hour)
		s.expect("soon")
		s.ackAll()
		r.equal("bodies left", r.stored(), 0)
	})
}

func TestMalformedRequestToTheSchedulerCancelsNothing(t *testing.T) {
	r := newRig(t)
	c := r.client()
	c.send(orders, "kept", scheduled(message.Schedule{Delay: 1000}))
	for _, bad := range [][]option{{}, {action("REMOVE")}, {action("BROWSE")}, {action("REMOVEALL"), header("ACTION_END_TIME", "noon")}} {
		r.equal("the refusal", c.ask(c.sending(message.SchedulerTopic, "", bad...)).Code, link.Invalid)
	}
	r.sleep(time.Second)
	c.subscribe(orders).expect("kept")
}

func TestCronLineIsReadInThePolicysTimeZone(t *testing.T) {
	inAnyWeather(t, func(r *rig) {
		r.policy(orders, "time-zone", "Asia/Kolkata")
		c := r.client()
		indian, universal := c.subscribe(orders), c.subscribe("queue://other")
		for _, to := range []message.Address{orders, "queue://other"} {
			c.send(to, "nine", scheduled(message.Schedule{Cron: "0 9 * * *"}))
		}
		for range 2 { // from half a minute past midnight, UTC
			r.sleep(3*time.Hour + 29*time.Minute)
			indian.expect()
			r.sleep(time.Minute)
			indian.expect("nine")
			universal.expect()
			r.sleep(5*time.Hour + 30*time.Minute)
			universal.expect("nine")
			r.sleep(15 * time.Hour)
		}
	})
}

func TestOperatorCancelsTheJobsOfOneDestinationAndCountsEachOnce(t *testing.T) {
	inAnyWeather(t, func(r *rig) {
		c, later := r.client(), scheduled(message.Schedule{Delay: time.Hour.Milliseconds()})
		c.fill(orders, 700, later)
		c.send(results, "kept", later)
		c.send(orders, "again and again", scheduled(message.Schedule{Delay: 1000, Period: 1000, Repeat: -1}))
		for range 2 { // The second time, the operator has heard no answer.
			scan := dispatch.Scan{Request: 1}
			for !scan.Done {
				r.leader.Begin(r.now, r.next)
				r.leader.Operator().CancelJobs(&scan, orders, "")
				r.beat()
			}
			r.equal("cancelled", scan.Count, int64(701))
			r.step()
		}
		r.sleep(time.Hour)
		c.subscribe(orders).expect()
		c.subscribe(results).expect("kept")
	})
}
