package datadir

import (
	"bufio"
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sluicemq/sluice/engine/internal/vfs"
)

const (
	probeSyncs    = 200
	probeFor      = 2 * time.Second
	probeBlock    = 4 << 10
	releasedAfter = 5 * time.Second
)

// Finding is the result of one test of a file system.
type Finding struct {
	Test, Detail string
	Err          error
}

// Probe tests the file system under root in a folder of its own, and leaves a node's files alone. holder
// returns the command for another process that calls Hold.
func Probe(root string, holder func(dir string) *exec.Cmd, report func(Finding)) error {
	scratch, err := os.MkdirTemp(root, "check-storage-")
	if err != nil {
		return fmt.Errorf("cannot write in %s: %w: name a directory that exists and is yours", root, errors.Unwrap(err))
	}
	run := func(name string, test func(dir string) (string, error)) {
		detail, err := test(scratch)
		report(Finding{name, detail, err})
	}
	run("locking", func(dir string) (string, error) { return probeLock(dir, holder(dir)) })
	run("sync", probeSync)
	run("takeover", probeTakeOver)
	run("active node", func(string) (string, error) { return probeActive(root) })
	return os.RemoveAll(scratch)
}

// Hold locks a directory, says so, and keeps it until in ends.
func Hold(dir string, in io.Reader, out io.Writer) error {
	d, err := Lock(dir, "check-storage")
	if err != nil {
		return err
	}
	defer d.Close()
	_, err = fmt.Fprintln(out, "locked")
	if err == nil {
		_, err = io.Copy(io.Discard, in)
	}
	return err
}

func probeLock(dir string, holder *exec.Cmd) (string, error) {
	var complaint bytes.Buffer
	holder.Stderr = &complaint
	_, inErr := holder.StdinPipe() // The pipe closes if this process dies, which ends the holder.
	out, err := holder.StdoutPipe()
	err = errors.Join(inErr, err)
	if err != nil {
		return "", err
	} else if err := holder.Start(); err != nil {
		return "", err
	}
	_, silent := bufio.NewReader(out).ReadString('\n')
	whileHeld := lockBriefly(dir)
	_ = holder.Process.Kill()
	_ = holder.Wait() // The test is whether its death frees the lock.
	if silent != nil {
		return "", fmt.Errorf("another process could not take the lock: %s", bytes.TrimSpace(complaint.Bytes()))
	} else if whileHeld == nil {
		return "", errors.New("two processes got the exclusive lock at once")
	}
	for killed := time.Now(); ; time.Sleep(time.Millisecond) {
		if err := lockBriefly(dir); err == nil {
			return fmt.Sprintf("a second process is kept out, and gets in %v after the first is killed", rounded(time.Since(killed))), nil
		} else if time.Since(killed) > releasedAfter {
			return "", fmt.Errorf("the lock of a killed process is not free after %v", releasedAfter)
		}
	}
}

func lockBriefly(dir string) error {
	d, err := Lock(dir, "check-storage")
	if err != nil {
		return err
	}
	return d.Close()
}

func probeSync(dir string) (string, error) {
	if inMemory(dir) {
		return "", errors.New("this file system is in memory, so a sync saves nothing")
	}
	path := filepath.Join(dir, "synced")
	file, err := vfs.OS{}.Create(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	written := make([]byte, probeSyncs*probeBlock)
	_, _ = rand.Read(written) // It never fails.
	var times []time.Duration
	for began := time.Now(); len(times) < probeSyncs && time.Since(began) < probeFor; {
		offset, start := len(times)*probeBlock, time.Now()
		if err := errors.Join(file.Write(int64(offset), written[offset:][:probeBlock]), file.Sync()); err != nil {
			return "", err
		}
		times = append(times, time.Since(start))
	}
	if read, err := os.ReadFile(path); err != nil || !bytes.Equal(read, written[:len(times)*probeBlock]) {
		return "", errors.Join(errors.New("what was synced does not read back"), err)
	}
	slices.Sort(times)
	return fmt.Sprintf("%d writes of 4 KiB: median %v, slowest %v", len(times), rounded(times[len(times)/2]), rounded(slices.Max(times))), nil
}

func probeTakeOver(dir string) (string, error) {
	old, next := &Dir{root: dir}, &Dir{root: dir}
	if err := errors.Join(old.beginEpoch(), old.inherit(), next.beginEpoch(), next.inherit()); err != nil {
		return "", err
	} else if old.Check() == nil {
		return "", errors.New("a deposed node does not see the new epoch")
	}
	return "hard links, renames and directory syncs work, and a deposed node sees the new epoch", nil
}

// probeActive is the one test that can span machines: a node that is writing heart-beats must be seen to hold the lock.
func probeActive(root string) (string, error) {
	const none = "none here; to test locking between machines, run this again while a node on another one is active"
	path := filepath.Join(root, lockName)
	before, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return none, nil
	}
	time.Sleep(4 * beatEvery)
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	lock := unix.Flock_t{Type: unix.F_WRLCK}
	if err := unix.FcntlFlock(file.Fd(), getLock, &lock); err != nil {
		return "", err
	}
	after, _ := io.ReadAll(file) // Some file systems let only the holder read.
	holder, _, _ := bytes.Cut(after, []byte("\n"))
	switch {
	case lock.Type != unix.F_UNLCK:
		return fmt.Sprintf("its lock is seen from here: %q", holder), nil
	case !bytes.Equal(before, after):
		return "", fmt.Errorf("%q is writing heart-beats, but its lock is not seen from here: mount without nolock or local_lock", holder)
	}
	return none, nil
}

func rounded(d time.Duration) time.Duration { return d.Round(10 * time.Microsecond) }
