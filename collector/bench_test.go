package collector_test

import (
	"fmt"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"

	"github.com/sluicemq/sluice/advisory"
	"github.com/sluicemq/sluice/collector"
	"github.com/sluicemq/sluice/collector/chdb/chdbtest"
	"github.com/sluicemq/sluice/gateway/stomp/frame"
)

func ownCPUTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		b.Fatal(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// BenchmarkEvents times advisories from the socket, through the spool, until ClickHouse has them all. They
// are the costliest kind, of connections that come and go. Run it with a count: -benchtime 1000000x.
func BenchmarkEvents(b *testing.B) {
	var wire []byte
	for i := range b.N {
		id := fmt.Sprint("ID:broker1-22613-1798873431034-6:", i/2)
		var body advisory.Body = advisory.RemoveConnection(id)
		if i%2 == 0 {
			body = advisory.ConnectionInfo{Connection: id, ClientIP: fmt.Sprint("tcp://10.0.0.1:", i%65536), User: "ann"}
		}
		wire = connectionAdvisory(body).Append(wire, frame.V12)
	}
	server, flood := chdbtest.Start(b, clickhouse.HTTP), make(chan struct{})
	c := run(b, collector.Config{ClickHouse: server.DSN(), PollInterval: 5 * time.Second, Brokers: []string{(&fakeBroker{
		server: "ActiveMQ", replayed: ownConnection,
		live: func(conn *fakeConn) {
			<-flood
			_, _ = conn.Write(wire) // the count would fall short
		},
	}).start(b)}}).awaitHistory()

	own, servers := ownCPUTime(b), server.CPUTime()
	b.ResetTimer()
	close(flood)
	chdbtest.Await(b, 10*time.Minute, func() error {
		time.Sleep(200 * time.Millisecond) // asking costs too
		if got, err := c.query("SELECT count() FROM events", "TSV"); got != strconv.Itoa(b.N)+"\n" {
			return fmt.Errorf("%s events: %w", got, err)
		}
		return nil
	})
	b.StopTimer()
	own, servers = ownCPUTime(b)-own, server.CPUTime()-servers
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "events/s")
	b.ReportMetric(float64(own.Microseconds())/float64(b.N), "collector-µs/event")
	b.ReportMetric(float64(servers.Microseconds())/float64(b.N), "clickhouse-µs/event")
}
