package profile

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"time"

	"github.com/sluicemq/sluice/engine/admin"
	"github.com/sluicemq/sluice/engine/internal/wire"
)

// leavePatience bounds a stopping process's goodbye. Without one, it is deregistered at its time-out.
const leavePatience = time.Second

// Follower is a process that runs on a profile. The calls come from one goroutine.
type Follower interface {
	Registration() Registration
	// Take is given the cluster's version, or nil if it has none: at each contact, and after each change.
	Take(*admin.Profile)
}

// Dialer opens a stream to the leader's Server. ctx bounds only the opening.
type Dialer func(ctx context.Context) (net.Conn, error)

// Follow keeps a process registered and up to date until ctx ends, and then deregisters it.
func Follow(ctx context.Context, dial Dialer, f Follower, log *slog.Logger) {
	for cutOff := false; ctx.Err() == nil; {
		conn, err := dial(ctx)
		if err == nil {
			err = converse(ctx, conn, f, func() {
				if cutOff {
					log.Info("in touch with the cluster's profiles again")
				}
				cutOff = false
			})
		}
		if !cutOff && ctx.Err() == nil {
			cutOff = true
			log.Warn("out of touch with the cluster's profiles; trying again", "reason", err)
		}
		select {
		case <-time.After(f.Registration().ReconnectWait):
		case <-ctx.Done():
		}
	}
}

// converse pings and is pinged until either fails or ctx ends, and closes conn.
func converse(ctx context.Context, conn net.Conn, f Follower, heard func()) error {
	defer conn.Close()
	line, hangUp := context.WithCancelCause(context.WithoutCancel(ctx))
	defer hangUp(nil)
	updates := make(chan update)
	go func() { hangUp(receive(line, conn, updates)) }()

	self := f.Registration()
	due, silence := time.NewTimer(0), time.NewTimer(self.Timeout)
	for {
		select {
		case <-due.C:
			self = f.Registration()
			_ = conn.SetWriteDeadline(time.Now().Add(self.Timeout)) // If this fails, so does the write.
			if err := wire.Send(conn, call{Ping: &self}); err != nil {
				return err
			}
			due.Reset(self.Interval)
		case u := <-updates:
			heard()
			if u.News {
				f.Take(u.Profile)
				self = f.Registration()
				due.Reset(0)
			}
			silence.Reset(self.Timeout)
		case <-silence.C:
			return fmt.Errorf("the leader has missed its pings for %v", self.Timeout)
		case <-line.Done():
			return context.Cause(line)
		case <-ctx.Done():
			return leave(line, conn, self, updates)
		}
	}
}

func receive(ctx context.Context, conn net.Conn, updates chan<- update) error {
	for {
		var u update
		if err := wire.Receive(conn, &u); errors.Is(err, io.EOF) {
			return errors.New("the leader closed the connection")
		} else if err != nil {
			return err
		}
		select {
		case updates <- u:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// leave waits for the server to hang up, which it does once the deregistration is committed.
func leave(line context.Context, conn net.Conn, self Registration, updates <-chan update) error {
	line, cancel := context.WithTimeout(line, leavePatience)
	defer cancel()
	context.AfterFunc(line, func() { _ = conn.Close() })
	err := wire.Send(conn, call{Ping: &self, Leaving: true})
	for err == nil {
		select {
		case <-updates:
		case <-line.Done():
			return nil
		}
	}
	return err
}
