package budget

import (
	"errors"
	"os"
	"sync"
	"syscall"
)

const spareDescriptors = 16

// descriptors is ballast of another kind: open files that are closed when storage or the cluster's connections find no
// descriptor left. The limit is the process's, and so are they.
var descriptors spares

type spares struct {
	mu    sync.Mutex
	files []*os.File
}

func outOfDescriptors(err error) bool {
	return errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE)
}

func (s *spares) restock() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(s.files) < spareDescriptors {
		file, err := os.Open(os.DevNull)
		if err != nil {
			return
		}
		s.files = append(s.files, file)
	}
}

// release reports whether there was one left to close.
func (s *spares) release() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.files) == 0 {
		return false
	}
	_ = s.files[0].Close() // The descriptor is free in any case.
	s.files = s.files[1:]
	return true
}

// WithDescriptor dials or accepts a connection of the cluster's own, if need be with a spare descriptor.
func WithDescriptor[T any](open func() (T, error)) (T, error) {
	descriptors.restock()
	for {
		opened, err := open()
		if !outOfDescriptors(err) {
			return opened, err
		}
		if freed := descriptors.release(); !freed {
			return opened, err
		}
	}
}
