package vfs_test

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sluicemq/sluice/engine/internal/vfs"
)

func TestSyncReturnsOnlyWhenNothingIsLeftToWrite(t *testing.T) {
	for i := range 4 {
		t.Run(strconv.Itoa(i), func(t *testing.T) {
			t.Parallel()
			path := filepath.Join(t.TempDir(), "file")
			file, err := vfs.OS{}.Create(path)
			if err != nil {
				t.Fatal(err)
			}
			defer file.Close()
			for round := range 50 {
				if err := file.Write(int64(round), make([]byte, 1+round<<13)); err != nil {
					t.Fatal(err)
				} else if round == 0 && unwritten(t, path) == 0 {
					t.Skip("this file system does not show its unwritten pages")
				}
				if err := file.Sync(); err != nil || unwritten(t, path) > 0 {
					t.Fatalf("%d pages are unwritten after a sync (%v)", unwritten(t, path), err)
				}
			}
		})
	}
}

func unwritten(t *testing.T, path string) (pages uint64) {
	file, err := os.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	var cache unix.Cachestat_t
	if err := unix.Cachestat(uint(file.Fd()), &unix.CachestatRange{}, &cache, 0); err != nil {
		t.Skip("needs cachestat, from Linux 6.5:", err)
	}
	return cache.Dirty + cache.Writeback
}

func TestSyncReportsAFileThatCannotBeSynced(t *testing.T) {
	file, err := vfs.OS{}.Open(os.DevNull)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	if err := file.Sync(); !errors.Is(err, unix.EINVAL) {
		t.Fatalf("got %v", err)
	}
}
