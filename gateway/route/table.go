package route

// table has what a router knows of its producers, consumers, uploads or transactions. The zero value is empty.
type table[T any] struct {
	byID map[uint64]*T
	// Most commands name the same one as the command before.
	lastID uint64
	last   *T
}

// find returns nil for an id that is not in the table.
func (t *table[T]) find(id uint64) *T {
	if id != t.lastID {
		t.lastID, t.last = id, t.byID[id]
	}
	return t.last
}

// open adds a zero entry, unless the id has one.
func (t *table[T]) open(id uint64) *T {
	if t.find(id) == nil {
		if t.byID == nil {
			t.byID = map[uint64]*T{}
		}
		t.last = new(T)
		t.byID[id] = t.last
	}
	return t.last
}

// remove returns the entry that the id had, or else a zero one.
func (t *table[T]) remove(id uint64) (entry T) {
	if found := t.find(id); found != nil {
		entry = *found
		delete(t.byID, id)
		t.last = nil
	}
	return entry
}
