package harness

import (
	"errors"
	"strconv"
	"syscall"
	"testing"
)

// FreeAddress is for a listener whose address must be known beforehand, or be free again after a restart.
func FreeAddress(t testing.TB) string {
	t.Helper()
	return "127.0.0.1:" + freePort(t)
}

// freePort stays bound until the test ends, by a socket that does not listen. So it refuses connections until a
// server listens there, and the system gives it to no other test or outgoing connection while that one is down.
func freePort(t testing.TB) string {
	t.Helper()
	syscall.ForkLock.RLock()
	socket, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	syscall.CloseOnExec(socket)
	syscall.ForkLock.RUnlock()
	if err != nil {
		t.Fatal(err)
	}
	if canShareAPort {
		t.Cleanup(func() { _ = syscall.Close(socket) })
	} else {
		defer syscall.Close(socket)
	}
	err = errors.Join(syscall.SetsockoptInt(socket, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1),
		syscall.Bind(socket, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}))
	bound, nameErr := syscall.Getsockname(socket)
	err = errors.Join(err, nameErr)
	if err != nil {
		t.Fatalf("there is no free port: %v", err)
	}
	return strconv.Itoa(bound.(*syscall.SockaddrInet4).Port)
}
