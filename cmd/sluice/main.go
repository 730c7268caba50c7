// Sluice is a message broker for OpenWire, STOMP and AMQP 1.0 that keeps its own history in ClickHouse.
//
// This package is flags and printing. What a server does is in internal/server.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/sluicemq/sluice/collector"
)

func main() {
	collector.RunIfChild()
	if err := rootCommand().ExecuteContext(untilInterrupted()); err != nil {
		text := err.Error()
		if errors.Is(err, context.Canceled) {
			text = strings.ReplaceAll(text, context.Canceled.Error(), "interrupted")
		}
		fmt.Fprintln(os.Stderr, "sluice:", text)
		os.Exit(1)
	}
}

// untilInterrupted ends at the first Ctrl-C or SIGTERM. The second one ends the process.
func untilInterrupted() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		<-signals
		cancel()
		<-signals
		fmt.Fprintln(os.Stderr, "sluice: stopped at once; confirmed messages are safe")
		os.Exit(1)
	}()
	return ctx
}
