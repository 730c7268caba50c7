package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
)

// cores are lists for taskset. All are empty if nothing is pinned.
type cores struct {
	broker, load string
	spare        string // It runs a gateway, or is the broker's second core. Without a third core it is the load's.
}

func chooseCores(cpus []int) (cores, error) {
	if len(cpus) == 1 {
		return cores{}, errors.New("name at least two cores, for the broker and for the load")
	} else if _, err := exec.LookPath("taskset"); err != nil {
		return cores{}, nil
	}
	if len(cpus) == 0 {
		self, _ := procfs.Self() // NewStatus fails if this did.
		status, err := self.NewStatus()
		if err != nil || len(status.CpusAllowedList) < 2 {
			return cores{}, err
		}
		for _, cpu := range status.CpusAllowedList {
			cpus = append(cpus, int(cpu))
		}
	}
	return cores{fmt.Sprint(cpus[0]), fmt.Sprint(cpus[1]), fmt.Sprint(cpus[min(2, len(cpus)-1)])}, nil
}

func (c cores) describe(withSpare bool) string {
	if c.broker == "" {
		return "Nothing was pinned to a core, which needs taskset and two cores."
	}
	text := fmt.Sprintf("The broker had core %s and the load had core %s.", c.broker, c.load)
	if withSpare {
		text += fmt.Sprintf(" A gateway, or the broker's second core, was on core %s.", c.spare)
	}
	return text
}

// command runs on some cores, without the user's settings for any broker. It has a process group of its own, so that
// Ctrl-C reaches only this program, and the end of ctx kills that whole group.
func command(ctx context.Context, cpus, program string, args ...string) *exec.Cmd {
	if cpus != "" {
		program, args = "taskset", append([]string{"-c", cpus, program}, args...)
	}
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(entry string) bool {
		return strings.HasPrefix(entry, "SLUICE_") || strings.HasPrefix(entry, "RABBITMQ_")
	})
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	return cmd
}

// mountSlowDisk moves the data to a folder within it, where each sync takes as long as the topology says.
func (c *comparison) mountSlowDisk(ctx context.Context) (unmount func() error, err error) {
	folder, mount, program := filepath.Join(c.data, "folder"), filepath.Join(c.data, "mount"), filepath.Join(c.data, "slowdisk")
	if err := errors.Join(os.Mkdir(folder, 0o700), os.Mkdir(mount, 0o700)); err != nil {
		return nil, err
	} else if output, err := command(ctx, "", "go", "build", "-C", c.source, "-o", program, "./deploy/bench/slowdisk").CombinedOutput(); err != nil {
		return nil, fmt.Errorf("a slow disk needs Linux: %w: %s", err, output)
	}
	disk := &broker{comparison: c, dir: c.data}
	p, err := disk.launch(context.WithoutCancel(ctx), c.cores.spare, nil, program, c.topology.sync.String(), folder, mount)
	if err != nil {
		return nil, err
	}
	unmount = func() error {
		_ = p.Process.Signal(syscall.SIGTERM) // It may have ended already.
		<-p.ended
		if !p.ProcessState.Success() {
			return fmt.Errorf("the slow disk at %s, which needs FUSE, has failed: %s", mount, p.output())
		}
		return nil
	}
	if err := p.awaitOutput("(?m)^mounted"); err != nil {
		return nil, cmp.Or(unmount(), err)
	}
	c.data = mount
	return unmount, nil
}

// syncTime is the median time to overwrite a block durably.
func syncTime(dir string) (time.Duration, error) {
	const block, blocks = 4 << 10, 200
	file, err := os.OpenFile(filepath.Join(dir, "sync"), os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	data, times := make([]byte, block*blocks), make([]time.Duration, blocks)
	_, err = file.Write(data)
	for i := 0; i < blocks && err == nil; i++ {
		start := time.Now()
		_, err = file.WriteAt(data[:block], int64(i*block))
		if _, _, errno := syscall.Syscall(syscall.SYS_FDATASYNC, file.Fd(), 0, 0); errno != 0 {
			err = errno
		}
		times[i] = time.Since(start)
	}
	slices.Sort(times)
	return times[blocks/2], err
}
