package dispatch

import (
	"slices"
	"sort"

	"github.com/sluicemq/sluice/engine/message"
)

const (
	maxRosters = 4
	maxRun     = 512 // rows of a roster that lie together, which bounds what an insertion moves
)

// Paging asks for the destinations of a list that follow a name.
type Paging struct {
	List string // It is the same whenever Name is.
	// Name says whether the list has a destination, and under which name. No two have the same.
	Name    func(message.Address) (name string, listed bool)
	After   string
	Reverse bool
	Limit   int
}

// roster has the destinations of a list in the order of their names, so that a page costs no look at the rest.
type roster struct {
	list    string
	unread  []*queue // those that have come, gone or moved since the last page
	runs    [][]row  // None is empty.
	size    int
	leaving map[*queue]struct{} // These have no rows.
}

type row struct {
	name  string
	queue *queue
}

// Page visits the next destinations of a list that are here, and all that are leaving. It tells total how many are here in all.
func (o *Operator) Page(p Paging, visit func(*Destination), total func(int)) Walk {
	r := o.directory.roster(p.List)
	show := func(d *queue) {
		facts := o.facts(d)
		o.measure(d, &facts)
		visit(&facts)
	}
	var leaving Walk
	return func() bool {
		for inTime := true; inTime && leaving == nil; inTime = o.turns.step() {
			if len(r.unread) > 0 {
				r.read(p.Name)
			} else if next := r.next(p.After, p.Reverse); next != nil && p.Limit > 0 {
				p.After = next.name
				if d := next.queue; !d.gone && d.listed() { // A roster that has been put away hears of no changes.
					p.Limit--
					show(d)
				}
			} else {
				total(r.size)
				leaving = walk(o.term, inOrder(r.leaving), func(d *queue) {
					if !d.gone && d.leaving() {
						show(d)
					}
				})
			}
		}
		return leaving != nil && leaving()
	}
}

// roster finds that of a list, or begins it in place of the oldest.
func (dir *directory) roster(list string) *roster {
	if i := slices.IndexFunc(dir.rosters, func(r *roster) bool { return r.list == list }); i >= 0 {
		return dir.rosters[i]
	}
	if len(dir.rosters) == maxRosters {
		dir.rosters = slices.Delete(dir.rosters, 0, 1)
	}
	r := &roster{list: list, unread: dir.all()}
	dir.rosters = append(dir.rosters, r)
	return r
}

// changed tells the rosters that a destination has come, gone or moved. It puts away those that nobody reads, once
// a new one would cost less than catching up.
func (dir *directory) changed(d *queue) {
	dir.rosters = slices.DeleteFunc(dir.rosters, func(r *roster) bool { return len(r.unread) > 2*dir.size()+maxRun })
	for _, r := range dir.rosters {
		r.unread = append(r.unread, d)
	}
}

// read brings the roster up to date with the first of the unread.
func (r *roster) read(nameOf func(message.Address) (string, bool)) {
	d := r.unread[0]
	r.unread = dropFirst(r.unread, 1)
	name, listed := nameOf(d.address)
	if !listed || d.address.IsAdvisory() {
		return
	}
	delete(r.leaving, d)
	if !d.gone && d.leaving() && !d.topic {
		put(&r.leaving, d, struct{}{})
	}
	run, at := r.search(func(other string) bool { return other >= name })
	found := r.row(run, at)
	switch here := !d.gone && d.listed(); {
	case here && found != nil && found.name == name:
		found.queue = d
	case here:
		r.insert(run, at, row{name, d})
	case found != nil && found.queue == d:
		r.remove(run, at)
	}
}

// search finds the first row whose name has reached some point, or else the end of the last run.
func (r *roster) search(reached func(name string) bool) (run, at int) {
	if len(r.runs) == 0 {
		return 0, 0
	}
	run = sort.Search(len(r.runs)-1, func(i int) bool { return reached(r.runs[i][len(r.runs[i])-1].name) })
	return run, sort.Search(len(r.runs[run]), func(i int) bool { return reached(r.runs[run][i].name) })
}

// row is nil past either end. The place before a run's first row is the last row of the run before.
func (r *roster) row(run, at int) *row {
	if at < 0 && run > 0 {
		run, at = run-1, len(r.runs[run-1])-1
	}
	if at < 0 || run == len(r.runs) || at == len(r.runs[run]) {
		return nil
	}
	return &r.runs[run][at]
}

func (r *roster) next(after string, reverse bool) *row {
	if reverse {
		run, at := r.search(func(name string) bool { return name >= after })
		return r.row(run, at-1)
	}
	return r.row(r.search(func(name string) bool { return name > after }))
}

func (r *roster) insert(run, at int, added row) {
	if len(r.runs) == 0 {
		r.runs = append(r.runs, nil)
	}
	rows := slices.Insert(r.runs[run], at, added)
	r.runs[run] = rows
	r.size++
	if len(rows) == maxRun {
		r.runs = slices.Replace(r.runs, run, run+1, slices.Clone(rows[:maxRun/2]), slices.Clone(rows[maxRun/2:]))
	}
}

func (r *roster) remove(run, at int) {
	r.runs[run] = slices.Delete(r.runs[run], at, at+1)
	r.size--
	if len(r.runs[run]) == 0 {
		r.runs = slices.Delete(r.runs, run, run+1)
	}
}
