package harness

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

var crash = regexp.MustCompile(`(?m)^(WARNING: DATA RACE|panic: |fatal error: )`)

// Process is one run of the binary.
type Process struct {
	t              testing.TB
	cmd            *exec.Cmd
	stdout, stderr transcript
	exited         chan struct{}
}

// Start runs sluice with exactly these arguments, in an empty directory, and waits for nothing. Leading
// arguments like SLUICE_DATA=x go into its environment, as in a shell.
func Start(t testing.TB, args ...string) *Process {
	t.Helper()
	return StartProgram(t, Binary(t), "", args...)
}

// StartProgram is Start for a sluice that was built some other way, or that is to read some input.
func StartProgram(t testing.TB, program, input string, args ...string) *Process {
	t.Helper()
	env := environment()
	for len(args) > 0 && !strings.HasPrefix(args[0], "-") && strings.Contains(args[0], "=") {
		env = append(env, args[0])
		args = args[1:]
	}
	p := &Process{t: t, cmd: exec.Command(program, args...), exited: make(chan struct{})}
	p.cmd.Stdin = strings.NewReader(input)
	p.cmd.Dir = t.TempDir()
	p.cmd.Env = env
	p.cmd.Stdout = &p.stdout
	p.cmd.Stderr = &p.stderr
	p.cmd.SysProcAttr = endWithParent()
	p.cmd.WaitDelay = Patience // A child of the process may hold its output open.
	if err := p.cmd.Start(); err != nil {
		t.Fatal(err)
	}
	go func() {
		_ = p.cmd.Wait() // Wait reports the exit status.
		close(p.exited)
	}()
	t.Cleanup(p.cleanUp)
	return p
}

// Run is Start for a command that ends by itself. It returns the ended process.
func Run(t testing.TB, args ...string) *Process {
	t.Helper()
	p := Start(t, args...)
	p.Wait()
	return p
}

func (p *Process) cleanUp() {
	p.Kill()
	log := p.Stderr()
	if report := crash.FindString(log); report != "" {
		p.t.Errorf("%s reported %q", p, report)
	}
	if p.t.Failed() {
		p.t.Logf("%s printed:\n%s%s", p, p.Stdout(), log)
	}
}

func (p *Process) String() string {
	return fmt.Sprintf("sluice %s (pid %d)", strings.Join(p.cmd.Args[1:], " "), p.PID())
}

// PID is the process's id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// CPUTime is the user and system time that the process has used. It skips the test where that cannot be read.
func (p *Process) CPUTime() (total time.Duration) {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", p.PID()))
	if err != nil {
		p.t.Skip("needs Linux's /proc")
	}
	for _, field := range strings.Fields(string(stat))[13:15] {
		ticks, _ := strconv.Atoi(field)
		total += time.Duration(ticks) * 10 * time.Millisecond
	}
	return total
}

// WrittenByChildren is how many bytes the running children of the process have written to files.
func (p *Process) WrittenByChildren() (total int64) {
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", p.PID())) // The pattern is well formed.
	if len(lists) == 0 {
		p.t.Skip("needs Linux's /proc")
	}
	for _, list := range lists {
		children, _ := os.ReadFile(list) // Its thread may have ended.
		for child := range strings.FieldsSeq(string(children)) {
			figures, _ := os.ReadFile("/proc/" + child + "/io")
			_, rest, _ := strings.Cut(string(figures), "\nwrite_bytes:")
			var written int64
			if _, err := fmt.Sscan(rest, &written); err != nil {
				p.t.Fatalf("cannot tell what process %s has written: %v", child, err)
			}
			total += written
		}
	}
	return total
}

// Dir is the process's working directory.
func (p *Process) Dir() string { return p.cmd.Dir }

// Stdout is what the process has printed so far.
func (p *Process) Stdout() string { return p.stdout.String() }

// Stderr is what the process has logged so far.
func (p *Process) Stderr() string { return p.stderr.String() }

// AwaitLog waits until the process has logged the text.
func (p *Process) AwaitLog(text string) {
	p.t.Helper()
	p.await(Patience, func() error {
		if !strings.Contains(p.Stderr(), text) {
			return fmt.Errorf("%q is not in the log", text)
		}
		return nil
	})
}

// await is Eventually, but gives up as soon as the process has ended.
func (p *Process) await(limit time.Duration, check func() error) {
	p.t.Helper()
	within(p.t, limit, func() error {
		running := p.Running()
		err := check()
		if err != nil && !running {
			p.t.Fatalf("%s ended with %s: %v", p, p.cmd.ProcessState, err)
		}
		return err
	})
}

// Running reports whether the process has yet to end.
func (p *Process) Running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

// Signal sends a signal. With SIGSTOP it waits for the effect, since busy threads may run on for a while.
func (p *Process) Signal(signal os.Signal) {
	p.t.Helper()
	if err := p.cmd.Process.Signal(signal); err != nil {
		p.t.Fatalf("%s: %v", p, err)
	}
	if signal == syscall.SIGSTOP {
		p.await(Patience, func() error { return frozen(p.PID()) })
	}
}

// Wait waits for the end and returns the exit status, which is -1 after death by a signal.
func (p *Process) Wait() int {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(Patience):
		p.Signal(syscall.SIGQUIT) // Its log then shows where it hangs.
		<-p.exited
		p.t.Fatalf("%s did not end within %s", p, Patience)
	}
	return p.cmd.ProcessState.ExitCode()
}

// Stop sends SIGTERM and requires a clean exit.
func (p *Process) Stop() {
	p.t.Helper()
	p.Signal(syscall.SIGTERM)
	if status := p.Wait(); status != 0 {
		p.t.Fatalf("%s ended with %s", p, p.cmd.ProcessState)
	}
}

// Kill is kill -9. It returns once the process is gone.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill() // It fails only if the process is gone already.
	<-p.exited
}

// transcript is output that is read while it is written.
type transcript struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (t *transcript) Write(b []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.Write(b)
}

func (t *transcript) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.String()
}
