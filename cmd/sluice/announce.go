package main

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/sluicemq/sluice/internal/config"
)

// announce prints where the process listens and what to try next. Scripts read the addresses from it.
func (p *process) announce(out io.Writer) {
	var b strings.Builder
	row := func(label, format string, args ...any) {
		fmt.Fprintf(&b, "  %-9s %s\n", label, fmt.Sprintf(format, args...))
	}
	s := p.sockets

	state := "running"
	if p.standby != nil {
		state = "standing by, and will take clients once it has the shared store"
	}
	fmt.Fprintf(&b, "Sluice %s is %s.\n\n", version(), state)
	if s.stomp != nil {
		row("STOMP", "%s://%s", s.scheme("stomp", "+ssl"), s.stomp.Addr())
		row("AMQP", "%s://%s", s.scheme("amqp", "s"), s.amqp.Addr())
		row("WebSocket", "%s://%s/ws", s.scheme("ws", "s"), s.http.Addr())
	}
	row("HTTP", "%s", s.httpURL())
	if s.cluster != nil {
		row("Cluster", "%s", s.cluster.Addr())
	}
	if dir, err := filepath.Abs(p.config.Data); err == nil && (p.kind != config.Gateway || p.config.Profile != "") {
		row("Data", "%s", dir)
	}
	b.WriteString("\nTry, in another terminal:\n\n")
	for _, step := range p.nextSteps() {
		fmt.Fprintf(&b, "  # %s\n  %s\n", step[0], step[1])
	}
	fmt.Fprintf(&b, "\nThe console is at %s. For something to look at, run `sluice demo`.\n", s.httpURL())
	fmt.Fprint(out, b.String(), "\nCtrl-C stops it.\n")
}

// nextSteps lists what to try, and a shell command for each.
func (p *process) nextSteps() [][2]string {
	s := p.sockets
	steps := [][2]string{{"is it ready?", "curl " + quote(s.httpURL()+"/readyz")}}
	if s.tls != nil || p.seeds != nil {
		return steps // the others would need a login
	}
	sluice := quote(os.Args[0])
	if s.stomp != nil {
		server := ""
		if address := s.stomp.Addr().String(); address != config.DefaultSTOMP {
			server = " --server " + quote("stomp://"+address)
		}
		steps = append(steps,
			[2]string{"send a message", sluice + " send hello 'Hello!'" + server},
			[2]string{"receive it", sluice + " receive hello --count 1" + server},
		)
	}
	if p.routes.SQL != nil {
		sql := sluice + " sql"
		if url := s.httpURL(); url != config.DefaultURL {
			sql += " --url " + quote(url)
		}
		steps = append(steps, [2]string{"see what happened", sql + ` "SELECT time, kind, destination FROM events ORDER BY time"`})
	}
	return steps
}

var plainWord = regexp.MustCompile(`^[\w./:-]+$`)

// quote makes text one word for a shell.
func quote(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
