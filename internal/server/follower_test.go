package server

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/engine/admin"
	"github.com/sluicemq/sluice/engine/policy"
	"github.com/sluicemq/sluice/internal/config"
)

const withPolicy = "policies: [{queue: a, max-bytes: 1KiB}]\n"

// proposals records the limit that each proposed set of policies gives the queue "a".
type proposals []int64

func (p *proposals) proposePolicies(_ *config.Config, set *policy.Set) {
	if set != nil {
		*p = append(*p, set.For("queue://a").MaxBytes)
	}
}

func (*proposals) setAlerts(*config.Config) {}

func version(n int, text string) *admin.Profile {
	return &admin.Profile{Name: "p", Version: n, Text: text}
}

// startFollower starts on the profile "p". A nil profile stands for a cluster that is away.
func startFollower(t *testing.T, data string, profile *admin.Profile, args ...string) (*follower, *proposals, error) {
	t.Helper()
	proposed := &proposals{}
	f := newFollower(config.Node, nodeConfig(t, append(args, "--profile", "p", "--data", data)...), proposed, quiet, new(slog.LevelVar))
	return f, proposed, f.start(t.Context(), "node", func(context.Context) (admin.Profile, error) {
		if profile == nil {
			return admin.Profile{}, errors.New("no node answers")
		}
		return *profile, nil
	})
}

func TestAFollowerAppliesLiveSettingsAndReportsTheRest(t *testing.T) {
	f, proposed, err := startFollower(t, t.TempDir(), version(1, "max-message-size: 1KiB"))
	check(t, err)
	f.Take(version(2, "max-message-size: 2KiB\nlog-level: error\n"+withPolicy))
	self := f.Registration().Process
	if self.Version != 2 || !slices.Equal(self.RestartRequired, []string{"max-message-size"}) || f.level.Level() != slog.LevelError || f.inUse().MaxMessageSize != 1024 {
		t.Errorf("after the change it is registered as %+v, with log level %v", self, f.level.Level())
	}

	f.Take(version(3, "max-message-size: 1KiB"))
	if keys := f.Registration().RestartRequired; len(keys) > 0 {
		t.Errorf("after the rollback it still wants a restart for %v", keys)
	}
	if !slices.Equal(*proposed, proposals{1024, 0}) {
		t.Errorf("it proposed the limits %v, want the policy and then its removal", *proposed)
	}
}

func TestAFollowerStaysOnItsCopyWhenAVersionIsFaulty(t *testing.T) {
	f, _, err := startFollower(t, t.TempDir(), version(1, "log-level: warn"))
	check(t, err)
	f.Take(version(2, "log-level: loud"))
	kept, err := os.ReadFile(f.copyPath())
	check(t, err)
	if self := f.Registration().Process; self.Version != 1 || !strings.Contains(self.Problem, "version 2 is refused") || string(kept) != "log-level: warn" {
		t.Errorf("it is registered as %+v, and keeps %q", self, kept)
	}
}

func TestThePoliciesOfALocalCopyWaitForTheCluster(t *testing.T) {
	data := t.TempDir()
	if _, _, err := startFollower(t, data, nil); err == nil || !strings.Contains(err.Error(), "there is no local copy") {
		t.Fatalf("with neither a cluster nor a copy: %v", err)
	}
	_, _, err := startFollower(t, data, version(1, withPolicy))
	check(t, err)

	f, proposed, err := startFollower(t, data, nil)
	check(t, err)
	if f.inUse().Policies == nil || f.mayPropose(f.inUse()) {
		t.Fatal("it should have the copy's policies, and hold them back")
	}
	f.Take(version(1, withPolicy))
	if !slices.Equal(*proposed, proposals{1024}) {
		t.Errorf("once the cluster had confirmed the copy, it proposed the limits %v", *proposed)
	}
}

func TestProfileOnceTakesNoLaterVersion(t *testing.T) {
	f, proposed, err := startFollower(t, t.TempDir(), version(1, ""), "--profile-once")
	check(t, err)
	f.Take(version(2, withPolicy))
	if self := f.Registration().Process; self.Version != 1 || len(*proposed) > 0 {
		t.Errorf("it is registered as %+v, and proposed %v", self, *proposed)
	}
}

func TestAStandbyTakesTheNewestCopyUnlessItMovesAListener(t *testing.T) {
	for kept, want := range map[string]int64{"max-message-size: 2KiB": 2048, "max-message-size: 2KiB\namqp: 1": 1024} {
		f, _, err := startFollower(t, t.TempDir(), version(1, "max-message-size: 1KiB"))
		check(t, err)
		check(t, replaceFile(f.copyPath(), []byte(kept)))
		f.restartOnCopy()
		if got := f.inUse().MaxMessageSize; got != want {
			t.Errorf("with the copy %q it starts with max-message-size %d, want %d", kept, got, want)
		}
	}
}
