package fifo

import (
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestQueueBehavesLikeASlice(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var ring Queue[int]
		var model []int
		next := 0
		t.Repeat(map[string]func(*rapid.T){
			"push":      func(*rapid.T) { next++; ring.Push(next); model = append(model, next) },
			"pushFront": func(*rapid.T) { next++; ring.PushFront(next); model = slices.Insert(model, 0, next) },
			"trim":      func(*rapid.T) { ring.Trim() },
			"pop": func(t *rapid.T) {
				if len(model) == 0 {
					t.Skip()
				}
				if got := ring.Pop(); got != model[0] {
					t.Fatalf("popped %d, want %d", got, model[0])
				}
				model = model[1:]
			},
			"retain": func(*rapid.T) {
				ring.Retain(func(n *int) bool { return *n%5 != 0 })
				model = slices.DeleteFunc(model, func(n int) bool { return n%5 == 0 })
			},
			"": func(t *rapid.T) {
				var got []int
				for n := range ring.All {
					got = append(got, *n)
				}
				if !slices.Equal(got, model) {
					t.Fatalf("holds %v, want %v", got, model)
				}
			},
		})
	})
}
