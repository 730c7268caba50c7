package harness

import "syscall"

// endWithParent leaves no process behind when a test binary times out, which skips its clean-ups.
func endWithParent() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }
