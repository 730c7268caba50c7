package dispatch_test

import (
	"testing"
	"time"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/internal/waits"
)

func TestRedeliveryIsNoFirstDeliveryAndAnIdleQueueHasNoHistograms(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	report := func() waits.Report {
		d, refusal := r.leader.Operator().Destination(orders)
		r.equal("refused", refusal != nil, false)
		return d.Histograms
	}
	c := r.client()
	c.send(orders, "a")
	r.sleep(3 * time.Second)
	s := c.subscribe(orders)
	for _, outcome := range []link.Outcome{link.Unsent, link.Release} {
		r.sleep(5 * time.Second)
		s.settleAll(outcome)
		r.step()
	}
	r.sleep(time.Second)
	s.ackAll()
	windows, err := report().Windows()
	r.check(err)
	for stage, h := range waits.Sum(windows, nil) {
		r.equal("messages", h.Count(), int64(1))
		r.equal("seconds", h.Quantile(1)/1000, []int64{waits.Delivery: 3, waits.Acknowledgement: 1}[stage])
	}
	r.sleep(2 * time.Minute)
	r.equal("the report of an idle queue", report(), waits.Report(""))
}
