package main

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"time"

	"github.com/sluicemq/sluice/internal/client"
)

const startPatience = 2 * time.Minute

// broker is the processes of one column, and how the load reaches them.
type broker struct {
	*comparison
	dir       string
	processes []*process

	urls, consumerURLs map[client.Protocol]string
	flags              []string // They are passed to `sluice bench`.
	version            string
	warmed             map[cellKey]bool // It has the cells whose code a JVM has compiled, and is nil for other brokers.
}

type process struct {
	*exec.Cmd
	counts bool // The process counts towards the broker's CPU time and memory.
	log    string
	kill   context.CancelFunc
	ended  chan struct{}
}

// launch starts a program in the broker's folder.
func (b *broker) launch(ctx context.Context, cpus string, env []string, program string, args ...string) (*process, error) {
	log, err := os.CreateTemp(b.dir, "log")
	if err != nil {
		return nil, err
	}
	defer log.Close()
	ctx, kill := context.WithCancel(ctx)
	p := &process{Cmd: command(ctx, cpus, program, args...), counts: true, log: log.Name(), kill: kill, ended: make(chan struct{})}
	p.Dir, p.Env, p.Stdout, p.Stderr = b.dir, append(p.Env, env...), log, log
	if err := p.Start(); err != nil {
		kill()
		return nil, err
	}
	b.processes = append(b.processes, p)
	go func() {
		_ = p.Wait() // ProcessState has the outcome.
		close(p.ended)
	}()
	return p, nil
}

// stop kills the processes, since their data is of no further use.
func (b *broker) stop() {
	if b == nil {
		return
	}
	for _, p := range b.processes {
		p.kill()
		<-p.ended
	}
	_ = os.RemoveAll(b.dir) // What is left goes with the parent folder.
}

func (p *process) await(ready func() bool) error {
	for deadline := time.After(startPatience); !ready(); {
		select {
		case <-time.After(100 * time.Millisecond):
			continue
		case <-p.ended:
		case <-deadline:
		}
		output := p.output()
		return fmt.Errorf("it did not start, and its last words were: %s", output[max(len(output)-2000, 0):])
	}
	return nil
}

func (p *process) output() string {
	text, _ := os.ReadFile(p.log) // After a failure there is nothing to show.
	return string(text)
}

// find is what a pattern's last group matches in the output so far.
func (p *process) find(pattern string) string {
	if groups := regexp.MustCompile(pattern).FindStringSubmatch(p.output()); groups != nil {
		return groups[len(groups)-1]
	}
	return ""
}

func (p *process) awaitOutput(pattern string) error {
	return p.await(func() bool { return p.find(pattern) != "" })
}

// ports holds the ports that have been given out.
type ports map[int]bool

// next is a port that is free now, or else zero, with which the broker then cannot be reached.
func (given ports) next() int {
	for range 100 {
		listener, err := net.Listen("tcp", loopback(0))
		if err != nil {
			break
		}
		defer listener.Close()
		if port := listener.Addr().(*net.TCPAddr).Port; !given[port] {
			given[port] = true
			return port
		}
	}
	return 0
}

func loopback(port int) string { return fmt.Sprint("127.0.0.1:", port) }

// write makes a file in the broker's folder.
func (b *broker) write(name, content string) (path string, err error) {
	path = filepath.Join(b.dir, name)
	return path, os.WriteFile(path, []byte(content), 0o600)
}

func byProtocol(stomp, amqp, openWire string) map[client.Protocol]string {
	return map[client.Protocol]string{client.STOMP: stomp, client.AMQP: amqp, client.OpenWire: openWire}
}
