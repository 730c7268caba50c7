package integration_test

import (
	"bytes"
	"fmt"
	"os/exec"
	"strconv"
	"testing"
	"time"

	"github.com/Azure/go-amqp"
	"golang.org/x/sync/errgroup"

	"github.com/sluicemq/sluice/integration/amqptest"
	"github.com/sluicemq/sluice/integration/harness"
)

// BenchmarkClients has other people's libraries send, receive and acknowledge persistent messages of 1 KiB, with one
// or with 1,000 unconfirmed. Run it with a count of messages: -benchtime 50000x.
func BenchmarkClients(b *testing.B) {
	for _, client := range []struct {
		name string
		move func(b *testing.B, node *harness.Server, window int)
	}{
		{"go-amqp", moveWithGoAMQP},
		{"proton", func(b *testing.B, node *harness.Server, window int) { moveWithPython(b, "proton", node.AMQP, window) }},
		{"stomp.py", func(b *testing.B, node *harness.Server, window int) {
			moveWithPython(b, "stomp_py", node.STOMP, window)
		}},
	} {
		for _, window := range []int{1, 1000} {
			b.Run(fmt.Sprint(client.name, "/window=", window), func(b *testing.B) {
				node := harness.Node(b)
				began, used := time.Now(), node.CPUTime()
				client.move(b, node, window)
				took := time.Since(began).Seconds()
				b.ReportMetric(0, "ns/op")
				b.ReportMetric(float64(b.N)/took, "msg/s")
				b.ReportMetric(100*(node.CPUTime()-used).Seconds()/took, "broker-CPU-%")
			})
		}
	}
}

func moveWithPython(b *testing.B, library, address string, window int) {
	script := exec.CommandContext(b.Context(), "/usr/bin/python3", "testdata/clients/with_"+library+".py", address, strconv.Itoa(window), strconv.Itoa(b.N))
	if output, err := script.CombinedOutput(); err != nil {
		b.Fatalf("%v (it needs Debian's python3-stomp and python3-qpid-proton):\n%s", err, output)
	}
}

func moveWithGoAMQP(b *testing.B, node *harness.Server, window int) {
	body := bytes.Repeat([]byte("x"), 1024)
	sender, receiver := amqptest.Dial(b, node.AMQP).Sender("go"), amqptest.Dial(b, node.AMQP).Receiver("go", 1000)
	waiting := amqptest.Context(b)
	sending, ctx := errgroup.WithContext(waiting)
	sending.Go(func() (err error) {
		receipts := make([]amqp.SendReceipt, window)
		for n := 0; n < b.N && err == nil; n++ {
			if n >= window {
				_, err = receipts[n%window].Wait(ctx)
			}
			m := &amqp.Message{Header: &amqp.MessageHeader{Durable: true}, Properties: &amqp.MessageProperties{MessageID: uint64(n)}, Data: [][]byte{body}}
			if err == nil {
				receipts[n%window], err = sender.Link.SendWithReceipt(ctx, m, nil)
			}
		}
		return err
	})
	for n := range uint64(b.N) {
		m, err := receiver.Link.Receive(waiting, nil)
		if err == nil {
			err = receiver.Link.AcceptMessage(waiting, m)
		}
		if err != nil || m.Properties.MessageID != n || !bytes.Equal(m.GetData(), body) {
			b.Fatalf("message %d is not whole and in order (%v)", n, err)
		}
	}
	if err := sending.Wait(); err != nil {
		b.Fatal(err)
	}
}
