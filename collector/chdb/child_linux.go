package chdb

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// childCommand runs this very program, even if its file has since been replaced. A process group of
// its own keeps Ctrl-C from the child, so that the parent can still write its last rows.
func childCommand(ctx context.Context) *exec.Cmd {
	child := exec.CommandContext(ctx, "/proc/self/exe")
	child.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	return child
}

// systemFiles are what the engine reads to size itself. The rest of /proc would show the command
// lines of other processes.
var systemFiles = []string{"/proc/self", "/proc/meminfo", "/proc/cpuinfo", "/sys/fs/cgroup", "/sys/devices/system/cpu", "/dev/urandom"}

// Confines reports whether the kernel can confine the child. The first version of Landlock will not
// do: it forbids moving files between directories.
func Confines() bool { return landlockVersion() >= 2 }

func landlockVersion() uintptr {
	abi, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	if errno != 0 {
		return 0
	}
	return abi
}

// confine leaves the calling thread, and those that it starts, the working directory and no outgoing
// TCP. It calls Landlock directly because libraries confine every thread, which Go refuses to do
// once C code is loaded.
func confine(library string) error {
	if !Confines() {
		return nil
	}
	abi := landlockVersion()
	handled := unix.LandlockRulesetAttr{Handled_access_fs: unix.LANDLOCK_ACCESS_FS_REFER<<1 - 1}
	if abi >= 3 {
		handled.Handled_access_fs |= unix.LANDLOCK_ACCESS_FS_TRUNCATE
	}
	if abi >= 4 {
		handled.Handled_access_net = unix.LANDLOCK_ACCESS_NET_CONNECT_TCP
	}
	ruleset, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, uintptr(unsafe.Pointer(&handled)), unsafe.Sizeof(handled), 0)
	if errno != 0 {
		return errno
	}
	defer unix.Close(int(ruleset))
	err := allow(ruleset, ".", handled.Handled_access_fs&^unix.LANDLOCK_ACCESS_FS_EXECUTE)
	for _, path := range append(systemFiles, library) {
		err = errors.Join(err, allow(ruleset, path, unix.LANDLOCK_ACCESS_FS_READ_FILE))
	}
	err = errors.Join(err, unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
	if err != nil {
		return err
	}
	if _, _, errno := unix.Syscall(unix.SYS_LANDLOCK_RESTRICT_SELF, ruleset, 0, 0); errno != 0 {
		return errno
	}
	return nil
}

// allow grants access to path and all beneath it, if it exists.
func allow(ruleset uintptr, path string, access uint64) error {
	fd, err := unix.Open(path, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	// The descriptor stays open: a rule on /proc lasts only as long as its inode is in use.
	rule := unix.LandlockPathBeneathAttr{Allowed_access: access, Parent_fd: int32(fd)}
	_, _, errno := unix.Syscall6(unix.SYS_LANDLOCK_ADD_RULE, ruleset, unix.LANDLOCK_RULE_PATH_BENEATH, uintptr(unsafe.Pointer(&rule)), 0, 0, 0)
	if errno != 0 {
		return fmt.Errorf("%s: %w", path, errno)
	}
	return nil
}
