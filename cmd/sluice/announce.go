package main

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/sluicemq/sluice/internal/config"
	"github.com/sluicemq/sluice/internal/server"
)

// announce prints where a process listens and what to try next. Scripts read the addresses from it.
func announce(s server.Summary) {
	var b strings.Builder
	row := func(label, value string) {
		if value != "" {
			fmt.Fprintf(&b, "  %-9s %s\n", label, value)
		}
	}
	state := "running"
	if s.StandingBy {
		state = "standing by, and will take clients once it has the shared store"
	}
	fmt.Fprintf(&b, "Sluice %s is %s.\n\n", version(), state)
	for _, e := range s.Clients {
		switch {
		case e.URL != "":
			row(e.Title, e.URL)
		case e.Off != "":
			row(e.Title, fmt.Sprintf("off, since %s; --%s PORT picks another", e.Off, e.Name))
		default:
			row(e.Title, fmt.Sprintf("off; --%s %d turns it on", e.Name, e.Port))
		}
	}
	row("WebSocket", s.WebSocketURL)
	row("HTTP", s.HTTPURL)
	row("Cluster", s.Cluster)
	if dir, err := filepath.Abs(s.Data); err == nil && s.Data != "" {
		row("Data", dir)
	}
	b.WriteString("\nTry, in another terminal:\n\n")
	for _, step := range nextSteps(s) {
		fmt.Fprintf(&b, "  # %s\n  %s\n", step[0], step[1])
	}
	fmt.Fprintf(&b, "\nThe console is at %s.\n", s.HTTPURL)
	fmt.Print(b.String(), "\nCtrl-C stops it.\n")
}

// nextSteps lists what to try, and a shell command for each.
func nextSteps(s server.Summary) [][2]string {
	steps := [][2]string{{"is it ready?", "curl " + quote(s.HTTPURL+"/readyz")}}
	if s.NeedsLogin {
		return steps
	}
	sluice := quote(os.Args[0])
	if len(s.Clients) > 0 {
		flag := ""
		if url := s.Clients[0].URL; url != "stomp://"+config.DefaultSTOMP {
			flag = " --server " + quote(url)
		}
		steps = append(steps,
			[2]string{"send a message", sluice + " send hello 'Hello!'" + flag},
			[2]string{"receive it", sluice + " receive hello --count 1" + flag},
		)
	}
	if s.History {
		sql := sluice + " sql"
		if s.HTTPURL != config.DefaultURL {
			sql += " --url " + quote(s.HTTPURL)
		}
		steps = append(steps, [2]string{"see what happened", sql + ` "SELECT time, kind, destination FROM events ORDER BY time"`})
	}
	if flags, served := demoFlags(s.Clients); served {
		steps = append(steps, [2]string{"make traffic to look at in the console", sluice + " demo" + flags})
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
