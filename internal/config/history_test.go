package config_test

import (
	"strings"
	"testing"
)

func TestFaultsInAlertsNameTheirLineAndTheWayOut(t *testing.T) {
	for file, want := range map[string]string{
		"alerts:\n  silent: 5s":                        `line 1: alerts: expected a list`,
		"silent: 5s":                                   "it belongs in an entry under alerts",
		"alerts:\n  - silnt: 5s":                       `line 2: unknown setting "silnt": did you mean`,
		"alerts:\n  - silent: soon":                    `line 2: silent: "soon" is not a duration`,
		"alerts:\n  - no-consumer: 0s":                 "raise it, or write off",
		"alerts:\n  - inflow-ratio: 0.5":               "a number from 1 up",
		"alerts:\n  - queue: >\n    inflow: 1m":        "in quotes",
		"alerts:\n  - queue: a\n    lifetime: 1h":      "line 2: lifetime does not go by queue or topic",
		"alerts:\n  - client: a\n    depth-rising: 1h": "depth-rising does not go by client",
		"alerts:\n  - expected: true":                  `expected needs "client: PATTERN"`,
		"poll-interval: 1m":                            "the most is 20s",
	} {
		if _, err := load(t, file); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: %v", file, err)
		}
	}
}
