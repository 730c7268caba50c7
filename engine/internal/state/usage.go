package state

import (
	"cmp"
	"slices"
)

// usage counts the live bytes in each segment that has any, in the order of the segments.
type usage []segmentUsage

type segmentUsage struct {
	segment uint32
	bytes   int64
}

func (u *usage) add(segment uint32, bytes int64) {
	if bytes == 0 {
		return
	}
	list := *u
	at, found := len(list)-1, true
	if at < 0 || list[at].segment != segment {
		at, found = slices.BinarySearchFunc(list, segment, func(s segmentUsage, n uint32) int { return cmp.Compare(s.segment, n) })
	}
	if !found {
		*u = slices.Insert(list, at, segmentUsage{segment, bytes})
		return
	}
	list[at].bytes += bytes
	if list[at].bytes == 0 {
		*u = slices.Delete(list, at, at+1)
	}
}
