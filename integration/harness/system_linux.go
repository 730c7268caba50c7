package harness

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// canShareAPort says that a listener may bind to a port that another socket holds without listening.
const canShareAPort = true

// endWithParent leaves no process behind when a test binary times out, which skips its clean-ups.
func endWithParent() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }

// frozen returns nil once no thread of a process runs.
func frozen(pid int) error {
	threads, err := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/status", pid))
	for _, thread := range threads {
		if status, err := os.ReadFile(thread); err == nil && !strings.Contains(string(status), "State:\tT") {
			return fmt.Errorf("%s does not show that it has stopped", thread)
		}
	}
	return err
}
