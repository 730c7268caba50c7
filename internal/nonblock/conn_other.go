//go:build !linux

package nonblock

import "net"

// Conn returns c, for only Linux lets a program make system calls directly.
func Conn(c net.Conn) net.Conn { return c }
