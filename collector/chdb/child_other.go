//go:build !linux

package chdb

import (
	"context"
	"os"
	"os/exec"
	"syscall"
)

// childCommand runs this program. A process group of its own keeps Ctrl-C from the child, so that the
// parent can still write its last rows.
func childCommand(ctx context.Context) *exec.Cmd {
	self, _ := os.Executable() // If this fails, Start reports that the program is missing.
	child := exec.CommandContext(ctx, self)
	child.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	return child
}

// Confines reports whether the kernel can confine the child.
func Confines() bool { return false }

func confine(string) error { return nil }
