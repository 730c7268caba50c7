package lifecycle_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluicemq/sluice/internal/lifecycle"
)

// slowToStop notes its name a while after it is told to stop.
func slowToStop(name string, while time.Duration, stopped *[]string) lifecycle.Part {
	return lifecycle.Part{Name: name, Run: func(ctx context.Context) error {
		<-ctx.Done()
		time.Sleep(while)
		*stopped = append(*stopped, name)
		return ctx.Err()
	}}
}

func TestEachPartHasStoppedBeforeTheOneItNeedsIsTold(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		var stopped []string
		err := lifecycle.Parts{
			slowToStop("node", 0, &stopped), slowToStop("edge", time.Second, &stopped), slowToStop("collector", time.Minute, &stopped),
		}.Run(ctx)
		if err != nil || !slices.Equal(stopped, []string{"collector", "edge", "node"}) {
			t.Errorf("stopped %v with %v", stopped, err)
		}
	})
}

func TestAFailedPartStopsTheRestAndIsNamed(t *testing.T) {
	var stopped []string
	err := lifecycle.Parts{
		{Name: "node", Run: func(context.Context) error { return errors.New("disk gone") }},
		slowToStop("edge", 0, &stopped),
	}.Run(t.Context())
	if err == nil || err.Error() != "node: disk gone" || len(stopped) != 1 {
		t.Errorf("stopped %v with %v", stopped, err)
	}
}

func TestReadyGivesEveryReason(t *testing.T) {
	says := func(err error) func() error { return func() error { return err } }
	err := lifecycle.Parts{
		{Name: "a", Ready: says(errors.New("no leader"))}, {Name: "b"}, {Name: "c", Ready: says(nil)}, {Name: "d", Ready: says(errors.New("down"))},
	}.Ready()
	if err == nil || err.Error() != "a: no leader\nd: down" {
		t.Errorf("got %v", err)
	}
}
