package dispatch

import (
	"slices"
	"time"

	"github.com/sluicemq/sluice/engine/link"
)

const (
	// maxLaggards bounds the exceptions to an edge's Done. Past it, the edge's connections wait for each other,
	// unless they may be waiting for this very edge to resume.
	maxLaggards = 256
	// inputPatience is for how many milliseconds an edge's input may queue before the connection at its head, which
	// is likely to be the cause, has to let the others pass.
	inputPatience = 5
)

// later is what a command returns when it has to wait for a load, for room in the entry or for its next turn. It is
// then run again, with the rest of its connection's input behind it, so what it has done so far must bear repeating.
var later = &link.Error{Text: "later"}

// intake decides whose command is acted on next. Edges take turns, and a connection whose commands take long is set
// aside so that the others of its edge can go on.
type intake struct {
	*term
	early        *early
	edges        *edges
	transactions *transactions

	execute    func(*edge, *link.Command) *link.Error
	firstEdge  int        // Edges take turns at going first.
	laggards   []*laggard // in the order of their turns
	acting     *input     // the input whose command is being acted on
	stillUntil int64      // No input is taken before this time.
}

// input is commands that wait to be acted on in order.
type input struct {
	commands []link.Command
	taken    int    // how many of the commands have been acted on
	jobs     []task // what the last command has left to do before the next
}

// laggard is a connection whose input has been set aside, so that the other connections of its edge can go on.
type laggard struct {
	input
	edge       *edge
	connection uint64
	seq        uint64 // Its commands up to this number have been acted on.
}

// carryOn has a job called, after the present command and before its connection's next, until it reports that it is
// done. A new leader knows nothing of it.
func (it *intake) carryOn(job task) { it.acting.jobs = append(it.acting.jobs, job) }

func (in *input) empty() bool { return in.taken == len(in.commands) && len(in.jobs) == 0 }

// doJobs goes on with the jobs until one of them has to wait.
func (in *input) doJobs() {
	for len(in.jobs) > 0 {
		if done := in.jobs[0](); !done {
			return
		}
		in.jobs = dropFirst(in.jobs, 1)
	}
}

// tidy lets go of the commands that have been taken, when that costs little.
func (in *input) tidy() {
	if in.taken >= len(in.commands)/2 {
		in.commands = slices.Delete(in.commands, 0, in.taken)
		in.taken = 0
	}
}

// submit adds to an edge's input. It takes the slice, and returns one that the caller may use again.
func (it *intake) submit(p *Port, commands []link.Command) (spare []link.Command) {
	switch e, in := p.edge, &p.edge.input; {
	case e.port != p || e.departed:
	case in.taken == len(in.commands):
		commands, in.commands, in.taken = in.commands, commands, 0
		e.queuingSince = it.now
	default:
		in.commands = append(in.commands, commands...)
	}
	clear(commands)
	return commands[:0]
}

func (it *intake) takesInputOf(e *edge) bool {
	return it.now >= it.stillUntil && !e.departed && it.failure == nil
}

// takeNew gives each edge a turn. A flood must leave room in the entry for schedules, expiry and the like.
func (it *intake) takeNew(otherWork bool) {
	if otherWork || len(it.laggards) > 0 {
		it.entryLimit = min(it.log.Len()+entryTarget/2, entryTarget)
	}
	waiting := 0
	for _, e := range it.edges.all() {
		waiting += int(number(!e.input.empty()))
	}
	for i := range it.edges.all() {
		if e := it.edges.all()[(it.firstEdge+i)%len(it.edges.all())]; !e.input.empty() {
			it.turns.read()
			it.turns.begin(timeShare / time.Duration(waiting))
			it.takeInput(e)
			e.input.tidy()
		}
	}
	it.firstEdge++
	it.entryLimit = entryTarget
}

// takeInput acts on an edge's commands for one turn. A connection that holds the others up is set aside.
func (it *intake) takeInput(e *edge) {
	in, ends, worked := &e.input, it.turns.until, false
	it.acting = in
	if !it.takesInputOf(e) {
		return
	}
	in.doJobs()
	for len(in.jobs) == 0 && in.taken < len(in.commands) && it.takesInputOf(e) {
		c := &in.commands[in.taken]
		if g := e.laggard(c.From); g != nil {
			g.add(c)
			in.taken++
			continue
		}
		if c.Op.Numbered() && c.Seq <= e.seq {
			in.taken++
			continue
		}
		if !it.hasRoomUntil(ends) {
			if !worked || it.now-e.queuingSince < inputPatience {
				return
			}
			worked = false
		} else if acted := it.act(e, c, &e.seq); acted {
			worked = true
			in.taken++
			if len(in.jobs) > 0 {
				in.doJobs()
			}
			if len(in.jobs) == 0 {
				continue
			}
		}
		if c.From == 0 || len(e.laggards) >= maxLaggards && it.edges.allBack() || e.departed {
			return
		}
		it.setAside(e, c.From)
	}
}

// act reports whether a command has been acted on, and if so puts its number, if it has one, in last.
func (it *intake) act(e *edge, c *link.Command, last *uint64) bool {
	var before moment
	it.early.before(&before, e, c)
	refusal := it.execute(e, c)
	if refusal == later {
		return false
	}
	if c.Op.Numbered() {
		*last = c.Seq
		it.finish(e, c, refusal)
		it.early.after(&before, e, c, refusal != nil)
	} else if c.Op == link.Seen {
		it.deferSince(before.logged, before.deferrable)
	}
	return true
}

func (e *edge) laggard(connection uint64) *laggard {
	if len(e.laggards) == 0 {
		return nil
	}
	return e.laggards[connection]
}

// setAside makes a laggard of a connection, with the jobs of its last command.
func (it *intake) setAside(e *edge, connection uint64) {
	g := it.addLaggard(e, connection, e.seq)
	g.jobs, e.input.jobs = e.input.jobs, nil
	it.turns.unfinished = true
}

func (it *intake) addLaggard(e *edge, connection, seq uint64) *laggard {
	g := &laggard{edge: e, connection: connection, seq: seq}
	put(&e.laggards, connection, g)
	it.laggards = slices.Insert(it.laggards, 0, g)
	return g
}

func (g *laggard) add(c *link.Command) {
	g.commands = append(g.commands, *c)
	if e := g.edge; c.Op.Numbered() && c.Seq > e.seq {
		e.seq = c.Seq
		e.noteProgress()
	}
}

// serveLaggards gives them turns, round and round, until each has caught up.
func (it *intake) serveLaggards() {
	if len(it.laggards) == 0 || !it.mayDoLongWork() {
		return
	}
	served, round := 0, len(it.laggards)
	for ends := it.turns.beginShare(); served < round && !it.entryFull() && it.turns.beginTurn(ends, round); it.turns.read() {
		g := it.laggards[served]
		served++
		it.serveLaggard(g)
		// An edge that is resuming has yet to send again what its laggards had left.
		if e := g.edge; e.departed || g.empty() && !e.resuming {
			delete(e.laggards, g.connection)
			e.noteProgress()
		} else {
			it.laggards = append(it.laggards, g)
		}
	}
	it.laggards = dropFirst(it.laggards, served)
}

func (it *intake) serveLaggard(g *laggard) {
	it.acting = &g.input
	defer g.tidy()
	for ends := it.turns.until; it.takesInputOf(g.edge); g.taken++ {
		g.doJobs()
		if len(g.jobs) > 0 || g.taken == len(g.commands) {
			return
		}
		c := &g.commands[g.taken]
		if c.Op.Numbered() && c.Seq <= g.seq {
			continue
		}
		if !it.hasRoomUntil(ends) {
			return
		}
		if acted := it.act(g.edge, c, &g.seq); !acted {
			return
		}
	}
}

// hasRoomUntil is hasRoom for a run of commands, of which some may have begun turns of their own.
func (it *intake) hasRoomUntil(ends time.Duration) bool {
	if it.turns.now > ends {
		it.turns.unfinished = true
		return false
	}
	return it.hasRoom()
}

func (it *intake) finish(e *edge, c *link.Command, refusal *link.Error) {
	e.noteProgress()
	if refusal != nil {
		it.edges.answer(e, c, refusal.Code, []byte(refusal.Text))
		if c.Op == link.Send && c.Tx != 0 {
			it.transactions.spoil(e, c.Tx, refusal)
		}
	}
	if c.Op == link.Subscribe {
		it.edges.reportProgress(e) // The edge must hear of it before the first delivery.
	}
}
