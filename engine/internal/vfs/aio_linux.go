package vfs

import (
	"os"
	"sync"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A goroutine that waits in fdatasync keeps its processor from the others until the runtime notices, which takes
// about as long as a fast disk does. So the kernel is asked to sync by itself, and the goroutine waits as for a socket.
// That gains nothing on two cores, and a third more messages on one, with many queues or large bodies.

// From linux/aio_abi.h.
const (
	aioDataSync    = 3
	aioSignalsFile = 1
)

type aioRequest struct {
	_             [2]uint64
	op, _         uint16
	fd            uint32
	_             [4]uint64
	flags, signal uint32
}

type aioEvent struct {
	_         [2]uint64
	result, _ int64
}

// syncer runs one sync at a time. It lasts as long as the process, since ending one takes milliseconds.
type syncer struct {
	context  uintptr
	signal   syscall.RawConn // of an eventfd, which the kernel writes to when it has finished
	requests [1]*aioRequest
	event    aioEvent
	noWait   unix.Timespec
}

var syncers struct {
	sync.Mutex
	idle []*syncer
}

// syncAside is fdatasync. It has not begun where the kernel or a sandbox has no asynchronous I/O to give.
func syncAside(fd int) (begun bool, err error) {
	s := takeSyncer()
	if s == nil {
		return false, nil
	}
	s.requests[0].fd = uint32(fd)
	var errno syscall.Errno
	err = s.signal.Read(func(uintptr) (finished bool) {
		var events uintptr
		if begun {
			events, _, errno = unix.RawSyscall6(unix.SYS_IO_GETEVENTS, s.context, 0, 1, uintptr(unsafe.Pointer(&s.event)), uintptr(unsafe.Pointer(&s.noWait)), 0)
		} else {
			_, _, errno = unix.RawSyscall(unix.SYS_IO_SUBMIT, s.context, 1, uintptr(unsafe.Pointer(&s.requests)))
			begun = errno == 0
		}
		return !begun || events == 1 || errno != 0 && errno != unix.EINTR
	})
	switch {
	case err != nil:
		return begun, err
	case begun && errno != 0:
		return true, errno // The syncer is not used again, since its event could be taken for another sync's.
	case begun && s.event.result < 0:
		err = syscall.Errno(-s.event.result)
	}
	syncers.Lock()
	defer syncers.Unlock()
	syncers.idle = append(syncers.idle, s)
	return begun, err
}

func takeSyncer() (s *syncer) {
	syncers.Lock()
	defer syncers.Unlock()
	if last := len(syncers.idle) - 1; last >= 0 {
		s, syncers.idle = syncers.idle[last], syncers.idle[:last]
		return s
	}
	signal, err := unix.Eventfd(0, unix.EFD_NONBLOCK|unix.EFD_CLOEXEC)
	if err != nil {
		return nil
	}
	file := os.NewFile(uintptr(signal), "eventfd")
	s = &syncer{requests: [1]*aioRequest{{op: aioDataSync, flags: aioSignalsFile, signal: uint32(signal)}}}
	s.signal, _ = file.SyscallConn()          // It fails only for a nil file.
	if file.SetDeadline(time.Time{}) == nil { // So the runtime can wait for it.
		if _, _, errno := unix.Syscall(unix.SYS_IO_SETUP, 1, uintptr(unsafe.Pointer(&s.context)), 0); errno == 0 {
			return s
		}
	}
	_ = file.Close()
	return nil
}
