// Package dialect reads destinations and their options as the clients of ActiveMQ, RabbitMQ and Artemis write them, so
// that a name means the same in every protocol.
//
// Every spelling is understood in every dialect, unless two brokers give it different meanings. Only there does the
// Dialect choose. What Sluice cannot do is refused by name, and never taken for the name of a queue.
package dialect

import (
	"fmt"
	"slices"
	"strings"
)

// Dialect is the broker whose meaning holds where they differ.
type Dialect uint8

// The dialects. The zero value is the default.
const (
	ActiveMQ Dialect = iota
	RabbitMQ
	Artemis
)

var names = []string{ActiveMQ: "activemq", RabbitMQ: "rabbitmq", Artemis: "artemis"}

// Parse reads the name of a dialect.
func Parse(name string) (Dialect, error) {
	i := slices.Index(names, strings.ToLower(name))
	if i < 0 {
		return 0, fmt.Errorf("%q is not one of %s", name, strings.Join(names, ", "))
	}
	return Dialect(i), nil
}

// Server is STOMP's server header. Libraries such as stomp-php choose their own dialect by it.
func (d Dialect) Server() string {
	return [...]string{ActiveMQ: "ActiveMQ/6.0.0", RabbitMQ: "RabbitMQ/4.0.0", Artemis: "ActiveMQ-Artemis/2.0.0"}[d] + " (Sluice)"
}
