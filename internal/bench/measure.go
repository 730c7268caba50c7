package bench

import (
	"context"
	"fmt"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
)

// settlingTime lets RabbitMQ finish what it has confirmed too soon. A subscription may not have reached all its nodes,
// and acknowledgements that wait for a slow disk are dropped when their connection closes.
const settlingTime = 200 * time.Millisecond

// usage is what processes have taken.
type usage struct {
	cpu time.Duration
	rss int64
}

func measure(pids []int) (sum usage, err error) {
	for _, pid := range pids {
		var stat procfs.ProcStat
		process, err := procfs.NewProc(pid)
		if err == nil {
			stat, err = process.Stat()
		}
		if err != nil {
			return sum, fmt.Errorf("--pid %d is no process of this machine, or this is not Linux: %w", pid, err)
		}
		sum.cpu += time.Duration(stat.CPUTime() * float64(time.Second))
		sum.rss += int64(stat.ResidentMemory())
	}
	return sum, nil
}

// snapshot is a run at one moment.
type snapshot struct {
	at, ownCPU time.Duration
	delivered  int64
	broker     usage
}

// snapshot also keeps track of the broker's peak memory.
func (r *run) snapshot() snapshot {
	var own syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &own) // It fails only for a wrong argument.
	broker, err := measure(r.broker.PIDs)
	if err != nil {
		r.fail(err)
	}
	r.peakRSS = max(r.peakRSS, broker.rss)
	delivered, _ := r.verifier.progress()
	return snapshot{r.now(), time.Duration(own.Utime.Nano() + own.Stime.Nano()), delivered, broker}
}

// stream measures messages that are consumed as they come.
func (r *run) stream(result *Result) error {
	if err := r.openConsumers(); err != nil {
		return err
	} else if err := r.openProducers(r.producers); err != nil {
		return err
	} else if r.broker.RabbitMQ != nil && r.Kind != Queue {
		time.Sleep(settlingTime)
	}
	if r.Count > 0 {
		return r.streamCount(result)
	}
	warmUp := r.timing.WarmUp + r.Delay
	r.startSending(warmUp)
	if err := r.awaitTime(r.sendingFrom + warmUp); err != nil {
		return err
	}
	from := r.snapshot()
	if err := r.awaitTime(from.at + r.timing.Duration); err != nil {
		return err
	}
	to := r.snapshot()
	r.stopSending()
	if err := r.await(r.allDelivered); err != nil {
		return err
	}
	r.reportRate(result, to.delivered-from.delivered, to.at-from.at)
	r.reportLatency(result)
	r.reportCost(result, from, to)
	return nil
}

func (r *run) streamCount(result *Result) error {
	from := r.snapshot()
	r.startSending(0)
	if err := r.await(r.allDelivered); err != nil {
		return err
	}
	delivered, lastAt := r.verifier.progress()
	r.reportRate(result, delivered, lastAt-from.at)
	r.reportLatency(result)
	r.reportCost(result, from, r.snapshot())
	return nil
}

// backlog measures the filling of queues that have no consumers, and then their draining.
func (r *run) backlog(result *Result) error {
	if err := r.openProducers(r.producers); err != nil {
		return err
	}
	empty := r.snapshot()
	r.startSending(0)
	if err := r.await(r.allSent); err != nil {
		return err
	}
	result.FillRate = float64(r.Count) / (time.Duration(r.sentAt.Load()) - empty.at).Seconds()
	full := r.snapshot()
	if err := r.openConsumers(); err != nil {
		return err
	} else if err := r.await(r.allDelivered); err != nil {
		return err
	}
	delivered, lastAt := r.verifier.progress()
	r.reportRate(result, delivered, lastAt-full.at)
	r.reportCost(result, empty, r.snapshot())
	return nil
}

// idle measures what waiting consumers cost, and then shows that the broker still serves them.
func (r *run) idle(result *Result) error {
	before := r.snapshot()
	if err := r.openConsumers(); err != nil {
		return err
	}
	connections := float64(len(r.consuming))
	result.ConnectRate = connections / (r.now() - before.at).Seconds()
	select {
	case <-time.After(r.timing.WarmUp):
	case <-r.ctx.Done():
		return context.Cause(r.ctx)
	}
	result.KBPerConnection = float64(r.snapshot().broker.rss-before.broker.rss) / 1e3 / connections
	if err := r.openProducers(r.producers); err != nil {
		return err
	}
	r.startSending(0)
	err := r.await(r.allDelivered)
	result.Deliveries, _ = r.verifier.progress()
	result.PeakMB = float64(r.peakRSS) / 1e6
	return err
}

func (r *run) reportRate(result *Result, delivered int64, took time.Duration) {
	result.Deliveries, _ = r.verifier.progress()
	result.Rate = float64(delivered) / took.Seconds()
	result.MBPerSecond = result.Rate * float64(r.Size) / 1e6
}

func (r *run) reportLatency(result *Result) {
	r.verifier.mu.Lock()
	defer r.verifier.mu.Unlock()
	result.setLatency(&r.verifier.latency)
}

func (r *Result) setLatency(h *histogram) {
	r.P50, r.P99, r.P999 = micros(h.percentile(50)), micros(h.percentile(99)), micros(h.percentile(99.9))
}

func (r *run) reportCost(result *Result, from, to snapshot) {
	took, cpu := float64(to.at-from.at), to.broker.cpu-from.broker.cpu
	result.LoadCPU, result.BrokerCPU = 100*float64(to.ownCPU-from.ownCPU)/took, 100*float64(cpu)/took
	result.PeakMB = float64(r.peakRSS) / 1e6
	if to.delivered > from.delivered {
		result.CPUPerDelivery = micros(cpu) / float64(to.delivered-from.delivered)
	}
}

func micros(d time.Duration) float64 { return float64(d) / float64(time.Microsecond) }
