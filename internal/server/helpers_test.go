package server

import (
	"log/slog"
	"testing"

	"github.com/spf13/pflag"

	"github.com/sluicemq/sluice/internal/config"
)

var quiet = slog.New(slog.DiscardHandler)

// nodeConfig returns the settings of `sluice node` with the given flags.
func nodeConfig(t *testing.T, args ...string) *config.Config {
	t.Helper()
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	config.AddFlags(flags, config.Node)
	check(t, flags.Parse(args))
	c, err := config.Load(flags)
	check(t, err)
	return c
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
