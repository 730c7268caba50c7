package dispatch

import (
	"cmp"
	"iter"
	"maps"
	"slices"
)

// Maps are walked in a fixed order wherever that order reaches the log or a client.
func sortedValues[K cmp.Ordered, V any](m map[K]V) []V {
	if len(m) == 0 {
		return nil
	}
	values := make([]V, 0, len(m))
	for _, k := range slices.Sorted(maps.Keys(m)) {
		values = append(values, m[k])
	}
	return values
}

func sortedBy[V any](values iter.Seq[V], order func(V) uint64) []V {
	return slices.SortedFunc(values, func(a, b V) int { return cmp.Compare(order(a), order(b)) })
}

func inOrder(set map[*queue]struct{}) []*queue {
	if len(set) == 0 {
		return nil
	}
	return oldestFirst(slices.Collect(maps.Keys(set)))
}

func without[T comparable](list []T, item T) []T {
	if i := slices.Index(list, item); i >= 0 {
		return slices.Delete(list, i, i+1)
	}
	return list
}

func put[K comparable, V any](m *map[K]V, key K, value V) {
	if *m == nil {
		*m = map[K]V{}
	}
	(*m)[key] = value
}

func values[K comparable, V any](m map[K]V) []V {
	return slices.AppendSeq(make([]V, 0, len(m)), maps.Values(m))
}

func number(b bool) uint64 {
	if b {
		return 1
	}
	return 0
}

func oldestFirst(queues []*queue) []*queue {
	slices.SortFunc(queues, func(a, b *queue) int { return cmp.Compare(a.ID, b.ID) })
	return queues
}
