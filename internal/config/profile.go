package config

import (
	"errors"
	"fmt"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/sluicemq/sluice/engine/admin"
	"github.com/sluicemq/sluice/internal/units"
)

// Following is the settings by which a process takes the others from a profile.
type Following struct {
	Profile                                  string
	ProfileOnce                              bool
	PingInterval, PingTimeout, ReconnectWait time.Duration
}

const shortestWait = 10 * time.Millisecond

var profileSettings = []setting{
	one("profile", edges, "", "take the settings that are not given here from the cluster's profile `NAME`",
		func(name string) (string, error) { return name, admin.CheckProfileName(name) }, func(c *Config) *string { return &c.Profile }),
	toggle("profile-once", edges, "fetch the profile once, and take no later changes",
		func(c *Config) *bool { return &c.ProfileOnce }),
	one("ping-interval", edges, "1s", "on a profile, ping the cluster and be pinged every `DURATION`",
		atLeast(shortestWait, units.Duration), func(c *Config) *time.Duration { return &c.PingInterval }),
	one("ping-timeout", edges, "10s", "on a profile, be deregistered, or reconnect, after `DURATION` without a ping",
		atLeast(10*shortestWait, units.Duration), func(c *Config) *time.Duration { return &c.PingTimeout }),
	one("reconnect-wait", edges, "250ms", "on a profile, wait for `DURATION` before each try to register again",
		atLeast(shortestWait, units.Duration), func(c *Config) *time.Duration { return &c.ReconnectWait }),
}

var (
	// liveKeys are the settings that a process takes without a restart.
	liveKeys = []string{"log-level", "ping-interval", "ping-timeout", "reconnect-wait"}
	// ownKeys are those that say where a process's profile is.
	ownKeys = []string{"data", "profile", "profile-once"}
)

// WithProfile returns the settings that c's flags, variables and file give together with a profile's text.
func (c *Config) WithProfile(text string) (*Config, error) {
	next := c.sources
	next.profile = text
	return next.load()
}

// CheckProfile finds the first fault in a profile's text.
func CheckProfile(text string) error {
	return blank().readProfile(text)
}

func (c *Config) readProfile(text string) error {
	if !utf8.ValidString(text) {
		return errors.New("it is not UTF-8 text")
	}
	root, err := document([]byte(text))
	if err != nil {
		return err
	}
	if line := findHidden(root); line != nil {
		return line.fault(fmt.Errorf("%s is what `sluice profile get` shows in place of a secret: write the secret itself", Hidden))
	}
	if err := c.read([]byte(text)); err != nil {
		return err
	}
	for pair := range slices.Chunk(root.Content, 2) {
		if e := (entry{key: pair[0].Value, line: pair[0].Line}); slices.Contains(ownKeys, e.key) {
			return e.fault(errors.New("a process needs this to find its profile: give it as a flag, as a variable or in --config"))
		} else if e.key == usersKey {
			return e.fault(errors.New("the cluster keeps its users itself: add them with `sluice user add`, or in a node's --config"))
		}
	}
	return nil
}
