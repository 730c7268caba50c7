package nonblock

import (
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"unsafe"
)

// longestCall bounds the bytes of one call, since the garbage collector has to wait for it.
const longestCall = 1 << 20

// Conn returns a connection that behaves as c does. Any but a TCP connection is returned as it is.
func Conn(c net.Conn) net.Conn {
	tcp, ok := c.(*net.TCPConn)
	if !ok {
		return c
	}
	raw, _ := tcp.SyscallConn() // it fails only for a nil connection
	fast := &conn{halves: tcp, raw: raw}
	fast.in.step, fast.out.step = fast.in.read, fast.out.write
	return fast
}

// halves hides the methods by which io.Copy would go round Read and Write.
type halves interface {
	net.Conn
	CloseWrite() error
}

type conn struct {
	halves
	raw     syscall.RawConn
	in, out transfer
}

// transfer is a Read or Write under way. It is kept with its step, so that a call allocates nothing.
type transfer struct {
	sync.Mutex
	step  func(fd uintptr) (finished bool)
	rest  []byte
	errno syscall.Errno
}

func (t *transfer) call(trap, fd uintptr) {
	for t.errno = syscall.EINTR; t.errno == syscall.EINTR; {
		var n uintptr
		// sendto and recvfrom skip the file layer that write and read go through.
		n, _, t.errno = syscall.RawSyscall6(trap, fd, uintptr(unsafe.Pointer(&t.rest[0])), uintptr(min(len(t.rest), longestCall)), syscall.MSG_NOSIGNAL, 0, 0)
		if t.errno == 0 {
			t.rest = t.rest[n:]
		}
	}
}

func (t *transfer) read(fd uintptr) bool {
	t.call(syscall.SYS_RECVFROM, fd)
	return t.errno != syscall.EAGAIN
}

func (t *transfer) write(fd uintptr) bool {
	for t.errno = 0; t.errno == 0 && len(t.rest) > 0; {
		t.call(syscall.SYS_SENDTO, fd)
	}
	return t.errno != syscall.EAGAIN
}

func (c *conn) Read(p []byte) (int, error) {
	n, err := c.run("read", &c.in, c.raw.Read, p)
	if n == 0 && err == nil && len(p) > 0 {
		err = io.EOF
	}
	return n, err
}

func (c *conn) Write(p []byte) (int, error) { return c.run("write", &c.out, c.raw.Write, p) }

func (c *conn) run(op string, t *transfer, wait func(func(uintptr) bool) error, p []byte) (n int, err error) {
	if len(p) == 0 {
		return 0, nil
	}
	t.Lock()
	defer t.Unlock()
	t.rest = p
	err = wait(t.step)
	n, t.rest = len(p)-len(t.rest), nil
	if failure, ok := errors.AsType[*net.OpError](err); ok {
		failure.Op = op
	} else if t.errno != 0 {
		err = &net.OpError{Op: op, Net: "tcp", Source: c.LocalAddr(), Addr: c.RemoteAddr(), Err: os.NewSyscallError(op, t.errno)}
	}
	return n, err
}
