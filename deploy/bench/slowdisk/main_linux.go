// Slowdisk shows one folder at another through FUSE, where each sync takes a given time. It stands in for a cloud's disk
// in `make bench`. It only waits, and syncs nothing, so that the time is the same on every machine.
//
//	slowdisk 3ms FOLDER MOUNT
//
// It prints a line once it has mounted, and unmounts at SIGINT or SIGTERM.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"
)

func main() {
	if err := serve(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "slowdisk:", err)
		os.Exit(1)
	}
}

func serve(args []string) error {
	if len(args) != 3 {
		return errors.New("name the time of a sync, a folder, and where to mount it")
	}
	delay, err := time.ParseDuration(args[0])
	if err != nil {
		return err
	}
	root, err := fs.NewLoopbackRoot(args[1])
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	cached := time.Hour // Nothing else changes the folder.
	files := fs.NewNodeFS(root, &fs.Options{AttrTimeout: &cached, EntryTimeout: &cached})
	server, err := fuse.NewServer(slowSyncs{files, delay}, args[2], &fuse.MountOptions{Name: "slowdisk", DirectMount: true, DisableXAttrs: true, MaxWrite: 1 << 20})
	if err != nil {
		return err
	}
	go server.Serve()
	err = server.WaitMount()
	if err == nil {
		fmt.Println("mounted")
		<-ctx.Done()
	}
	return errors.Join(err, server.Unmount())
}

type slowSyncs struct {
	fuse.RawFileSystem
	delay time.Duration
}

// Fsync sleeps in the kernel, since Go's timers may be a millisecond late.
func (s slowSyncs) Fsync(<-chan struct{}, *fuse.FsyncIn) fuse.Status {
	for left := syscall.NsecToTimespec(s.delay.Nanoseconds()); errors.Is(syscall.Nanosleep(&left, &left), syscall.EINTR); {
		continue
	}
	return fuse.OK
}

func (s slowSyncs) FsyncDir(cancel <-chan struct{}, in *fuse.FsyncIn) fuse.Status {
	return s.Fsync(cancel, in)
}

// Create refuses O_DSYNC, since the kernel passes writes straight to the folder, where they would not be slow.
func (s slowSyncs) Create(cancel <-chan struct{}, in *fuse.CreateIn, name string, out *fuse.CreateOut) fuse.Status {
	if in.Flags&syscall.O_DSYNC != 0 {
		return fuse.EINVAL
	}
	return s.RawFileSystem.Create(cancel, in, name, out)
}

// Open refuses what Create does.
func (s slowSyncs) Open(cancel <-chan struct{}, in *fuse.OpenIn, out *fuse.OpenOut) fuse.Status {
	if in.Flags&syscall.O_DSYNC != 0 {
		return fuse.EINVAL
	}
	return s.RawFileSystem.Open(cancel, in, out)
}
