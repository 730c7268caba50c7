package bench

import (
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// alarm sleeps to the microsecond. The runtime's timers may be a millisecond late, which would count as latency.
type alarm struct {
	fd    int
	timer *os.File
	rung  [8]byte
}

func (a *alarm) sleep(d time.Duration) (err error) {
	if d <= 0 {
		return nil
	} else if a.timer == nil {
		a.fd, err = unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
		if err != nil {
			return os.NewSyscallError("timerfd_create", err)
		}
		a.timer = os.NewFile(uintptr(a.fd), "timer")
	}
	err = unix.TimerfdSettime(a.fd, 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(int64(d))}, nil)
	if err == nil {
		_, err = a.timer.Read(a.rung[:])
	}
	return err
}

func (a *alarm) close() { _ = a.timer.Close() }
