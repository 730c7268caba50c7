package seglog

import (
	"path/filepath"

	"github.com/sluicemq/sluice/engine/internal/vfs"
)

// StopRecycling makes the log delete dead segments rather than overwrite them, since another directory may
// have a hard link to one. It must come before any reclaiming.
func (l *Log) StopRecycling() { l.shared = true }

// Finished picks, from the names in a directory, the files that a log never writes to again, provided that it
// does not recycle and that no entry is replaced: the packs, and every segment but the newest.
func Finished(names []string) map[string]bool {
	finished, newest := map[string]bool{}, ""
	for _, name := range names {
		if IsFileName(name) {
			finished[name] = true
			newest = max(newest, name)
		}
	}
	if filepath.Ext(newest) == segmentSuffix {
		delete(finished, newest)
	}
	return finished
}

// IsLeftover reports whether a file is one that Open would delete unread.
func IsLeftover(name string) bool {
	return filepath.Ext(name) == spareSuffix || filepath.Ext(name) == vfs.TempSuffix
}
