// Package nonblock reads and writes sockets without telling Go's scheduler.
//
// Package net announces each system call as one that might block. That wakes the runtime's monitor thread, which
// then looks in every 20 µs and moves the goroutines to another thread when a write takes longer. With messages
// that come one at a time, those thread switches take a tenth to a third of the CPU time. A socket's calls never block, so
// here they are made directly, and only the waiting is left to the runtime.
package nonblock

import "net"

// Listener gives each connection that a listener accepts to Conn.
func Listener(l net.Listener) net.Listener { return listener{l} }

type listener struct{ net.Listener }

func (l listener) Accept() (net.Conn, error) {
	c, err := l.Listener.Accept()
	return Conn(c), err
}
