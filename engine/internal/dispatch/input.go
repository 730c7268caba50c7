package dispatch

import (
	"slices"
	"time"

	"github.com/sluicemq/sluice/engine/link"
)

const (
	// maxLaggards bounds the exceptions to an edge's Done. Past it, the edge's connections wait for each other.
	maxLaggards = 256
	// inputPatience is for how many milliseconds an edge's input may queue before the connection at its head, which
	// is likely to be the cause, has to let the others pass.
	inputPatience = 5
)

// later is what a command returns when it has to wait for a load, for room in the entry or for its next turn. It is
// then run again, with the rest of its connection's input behind it, so what it has done so far must bear repeating.
var later = &link.Error{Text: "later"}

// input is commands that wait to be acted on in order.
type input struct {
	commands []link.Command
	taken    int                  // how many of them have been
	jobs     []func() (done bool) // what the last one has left to do before the next
}

// laggard is a connection whose input has been set aside, so that the rest of its edge's can go on.
type laggard struct {
	input
	edge       *edge
	connection uint64
	seq        uint64 // its commands up to this number have been acted on
}

// carryOn has a job called, after the present command and before its connection's next, until it reports that it is
// done. A new leader knows nothing of it.
func (l *Leader) carryOn(job func() (done bool)) { l.acting.jobs = append(l.acting.jobs, job) }

func (in *input) empty() bool { return in.taken == len(in.commands) && len(in.jobs) == 0 }

// doJobs reports whether none is left.
func (in *input) doJobs() bool {
	for len(in.jobs) > 0 && in.jobs[0]() {
		in.jobs = dropFirst(in.jobs, 1)
	}
	return len(in.jobs) == 0
}

// tidy lets go of the commands that have been taken, when that costs little.
func (in *input) tidy() {
	if in.taken >= len(in.commands)/2 {
		in.commands, in.taken = slices.Delete(in.commands, 0, in.taken), 0
	}
}

// Submit adds to an edge's input. It takes the slice, and returns one that the caller may use again.
func (l *Leader) Submit(p *Port, commands []link.Command) (spare []link.Command) {
	switch e, in := p.edge, &p.edge.input; {
	case e.port != p || e.departed:
	case in.taken == len(in.commands):
		commands, in.commands, in.taken = in.commands, commands, 0
		e.queuingSince = l.now
	default:
		in.commands = append(in.commands, commands...)
	}
	clear(commands)
	return commands[:0]
}

func (l *Leader) takesInputOf(e *edge) bool {
	return l.now >= l.stillUntil && !e.departed && l.failure == nil
}

// takeNewInput gives each edge a turn. A flood must leave room in the entry for schedules, expiry and the like.
func (l *Leader) takeNewInput() {
	if !l.agenda.empty() || len(l.concluding)+len(l.laggards) > 0 {
		l.entryLimit = min(l.log.Len()+entryTarget/2, entryTarget)
	}
	waiting := 0
	for _, e := range l.edges {
		waiting += int(number(!e.input.empty()))
	}
	for i := range l.edges {
		if e := l.edges[(l.firstEdge+i)%len(l.edges)]; !e.input.empty() {
			l.turns.read()
			l.turns.begin(timeShare / time.Duration(waiting))
			l.takeInput(e)
			e.input.tidy()
		}
	}
	l.firstEdge++
	l.entryLimit = entryTarget
}

func (l *Leader) takeInput(e *edge) {
	in, ends, worked := &e.input, l.turns.until, false
	l.acting = in
	if !l.takesInputOf(e) || !in.doJobs() {
		return
	}
	for in.taken < len(in.commands) && l.takesInputOf(e) {
		c := &in.commands[in.taken]
		numbered := c.Op.Numbered()
		if g := e.laggard(c.From); g != nil {
			g.add(c)
			in.taken++
			continue
		}
		switch {
		case numbered && c.Seq <= e.seq:
			in.taken++
		case !l.hasRoomUntil(ends):
			if !worked || l.now-e.queuingSince < inputPatience || !l.setAside(e, c.From) {
				return
			}
			worked = false
		case !l.act(e, c, &e.seq):
			if !l.setAside(e, c.From) {
				return
			}
		default:
			worked = true
			in.taken++
			if len(in.jobs) > 0 && !in.doJobs() && !l.setAside(e, c.From) {
				return
			}
		}
	}
}

// act reports whether a command has been acted on, and if so puts its number, if it has one, in last.
func (l *Leader) act(e *edge, c *link.Command, last *uint64) bool {
	before := l.log.Len()
	refusal := l.execute(e, c)
	if refusal == later {
		return false
	}
	if c.Op.Numbered() {
		*last = c.Seq
		l.finish(e, c, refusal)
		l.weighHaste(c, before)
	}
	return true
}

func (e *edge) laggard(connection uint64) *laggard {
	if len(e.laggards) == 0 {
		return nil
	}
	return e.laggards[connection]
}

// setAside makes a laggard of a connection, with the jobs of its last command, and reports whether it could.
func (l *Leader) setAside(e *edge, connection uint64) bool {
	if connection == 0 || len(e.laggards) >= maxLaggards || e.departed {
		return false
	}
	g := l.addLaggard(e, connection, e.seq)
	g.jobs, e.input.jobs = e.input.jobs, nil
	l.turns.unfinished = true
	return true
}

func (l *Leader) addLaggard(e *edge, connection, seq uint64) *laggard {
	g := &laggard{edge: e, connection: connection, seq: seq}
	put(&e.laggards, connection, g)
	l.laggards = slices.Insert(l.laggards, 0, g)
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
func (l *Leader) serveLaggards() {
	if len(l.laggards) == 0 || !l.mayDoLongWork() {
		return
	}
	served, round := 0, len(l.laggards)
	for ends := l.turns.beginShare(); served < round && !l.entryFull() && l.turns.beginTurn(ends, round); l.turns.read() {
		g := l.laggards[served]
		served++
		l.serveLaggard(g)
		// An edge that is resuming has yet to send again what its laggards had left.
		if e := g.edge; e.departed || g.empty() && !e.resuming {
			delete(e.laggards, g.connection)
			e.noteProgress()
		} else {
			l.laggards = append(l.laggards, g)
		}
	}
	l.laggards = dropFirst(l.laggards, served)
}

func (l *Leader) serveLaggard(g *laggard) {
	l.acting = &g.input
	for ends := l.turns.until; l.takesInputOf(g.edge) && g.doJobs() && g.taken < len(g.commands); g.taken++ {
		c := &g.commands[g.taken]
		if c.Op.Numbered() && c.Seq <= g.seq {
			continue
		}
		if !l.hasRoomUntil(ends) || !l.act(g.edge, c, &g.seq) {
			break
		}
	}
	g.tidy()
}

// hasRoomUntil is hasRoom for a run of commands, of which some may have begun turns of their own.
func (l *Leader) hasRoomUntil(ends time.Duration) bool {
	if l.turns.now > ends {
		l.turns.unfinished = true
		return false
	}
	return l.hasRoom()
}
