package access

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func gateWith(names ...string) *Gate {
	users := Users{}
	for _, name := range names {
		users[name] = &User{Name: name, Hash: HashWith("right", 1)}
	}
	g := NewGate()
	g.SetUsers(users)
	return g
}

// logIn returns how long a login took, by the bubble's clock.
func logIn(t *testing.T, g *Gate, peer, name, password string, want error) time.Duration {
	began := time.Now()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	if _, err := g.Check(ctx, Login{Name: name, Passwords: []string{password}, Peer: peer}); !errors.Is(err, want) {
		t.Errorf("%s with %q got %v, want %v", name, password, err, want)
	}
	return time.Since(began)
}

func TestAPasswordIsHashedOnceAndThenNoOtherIs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := gateWith("shop", "new")
		logIn(t, g, "192.0.2.1:1", "shop", "right", nil)
		g.verifier.hashing <- struct{}{} // From now on, a login that needs a hash times out.
		var storm sync.WaitGroup
		for i := range 200 {
			peer := fmt.Sprintf("192.0.2.%d:1", i)
			storm.Go(func() { logIn(t, g, peer, "shop", "right", nil) })
			storm.Go(func() { logIn(t, g, peer, "shop", peer, ErrDenied) })
			storm.Go(func() { logIn(t, g, peer, "stranger", peer, ErrDenied) })
		}
		storm.Wait()
		logIn(t, g, "192.0.2.1:1", "new", "right", ErrBusy)
		if len(g.turns.lines) != 0 {
			t.Errorf("%d lines are left", len(g.turns.lines))
		}
	})
}

func TestGuessesAreSlowedButHoldUpNobodyElse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := gateWith("shop", "other")
		var reports, counted atomic.Int64
		g.Failed = func(f Failure) { reports.Add(1); counted.Add(f.Count) }
		var storm sync.WaitGroup
		for i := range 10 {
			storm.Go(func() { logIn(t, g, fmt.Sprintf("[2001:db8::%d]:1", i), "shop", fmt.Sprint("guess", i), ErrDenied) })
		}
		synctest.Wait()
		if took := logIn(t, g, "192.0.2.1:1", "shop", "right", nil) + logIn(t, g, "[2001:db8::1]:1", "other", "right", nil); took != 0 {
			t.Errorf("another address and another user waited for %v", took)
		}
		if took := logIn(t, g, "[2001:db8::1]:1", "shop", "right", nil); took != 10*failureDelay {
			t.Errorf("the eleventh guess was answered after %v, want %v", took, 10*failureDelay)
		}

		for range 100 { // These clients have yet to get the new password.
			storm.Go(func() { logIn(t, g, "192.0.2.1:1", "shop", "guess0", ErrDenied) })
		}
		synctest.Wait()
		if took := logIn(t, g, "192.0.2.1:1", "shop", "right", nil); took != 0 {
			t.Errorf("a repeated wrong password held the right one up for %v", took)
		}
		storm.Wait()
		if took := logIn(t, g, "192.0.2.1:1", "stranger", "right", ErrDenied); took != failureDelay {
			t.Errorf("an unknown user was refused after %v, and not like a known one", took)
		}
		if reports.Load() != 12 || counted.Load() != 111 {
			t.Errorf("%d reports counted %d failures, want 12 and 111", reports.Load(), counted.Load())
		}
	})
}

// emptyDirectory refuses everybody.
type emptyDirectory struct{}

func (emptyDirectory) Bind(context.Context, string, string) (Identity, error) {
	return Identity{}, ErrDenied
}

func TestAllSpellingsOfANameShareItsGuesses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := gateWith("root")
		g.Directory = emptyDirectory{}
		spellings := []string{"ann lee", "Ann LEE", " ann  lee", "\uff41nn lee"}
		began := time.Now()
		var storm sync.WaitGroup
		for _, name := range spellings {
			storm.Go(func() { logIn(t, g, "192.0.2.1:1", name, "guess", ErrDenied) })
		}
		storm.Wait()
		if took, want := time.Since(began), time.Duration(len(spellings))*failureDelay; took != want {
			t.Errorf("the guesses took %v, want %v", took, want)
		}
	})
}

func TestAnOldPasswordIsNotRemembered(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := gateWith("shop")
		logIn(t, g, "", "shop", "right", nil)
		logIn(t, g, "", "shop", "next", ErrDenied)
		g.SetUsers(Users{"shop": {Name: "shop", Hash: HashWith("next", 1)}, "certified": {Name: "certified"}})
		logIn(t, g, "", "shop", "right", ErrDenied)
		logIn(t, g, "", "shop", "next", nil)
		logIn(t, g, "", "certified", "", ErrNoLogin)
		logIn(t, g, "", "certified", "any", ErrDenied)
	})
}

func TestTheCollectorsListenerIsForItAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, g := range []*Gate{gateWith(), gateWith("shop")} {
			if user, _ := g.Check(t.Context(), Login{Name: "shop", Passwords: []string{"right"}, OnlyCollector: true}); user != nil {
				t.Errorf("%+v got in", user)
			}
			if user, err := g.Check(t.Context(), Login{Name: Collector.Name, Passwords: []string{g.CollectorPassword()}, OnlyCollector: true}); user != Collector {
				t.Errorf("the collector got %v", err)
			}
		}
	})
}
