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

func sortedKeys[K cmp.Ordered, V any](m map[K]V) []K { return slices.Sorted(maps.Keys(m)) }

func sortedBy[V any](values iter.Seq[V], order func(V) uint64) []V {
	return slices.SortedFunc(values, func(a, b V) int { return cmp.Compare(order(a), order(b)) })
}

func inOrder[V any](set map[*queue]V) []*queue {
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

// unlist takes an item out of the list under a key, and the key out of the map if that was its last.
func unlist[K, V comparable](m map[K][]V, key K, item V) {
	if rest := without(m[key], item); len(rest) > 0 {
		m[key] = rest
	} else {
		delete(m, key)
	}
}

// tally adds to the count under a key, and takes the key out of the map when that comes to zero.
func tally[K comparable](counts *map[K]int, key K, n int) {
	if sum := (*counts)[key] + n; sum != 0 {
		put(counts, key, sum)
	} else {
		delete(*counts, key)
	}
}
