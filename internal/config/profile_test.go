package config_test

import (
	"log/slog"
	"slices"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/internal/config"
)

func TestAProfileGivesOnlyWhatNothingLocalDoes(t *testing.T) {
	t.Setenv("SLUICE_AMQP", "2")
	local := mustLoad(t, "http: 3\n", "--stomp", "1")
	c, err := local.WithProfile("stomp: 9\namqp: 9\nhttp: 9\nlog-level: warn\nmax-message-size: 1KiB\nreplace-after: 5m\n")
	if err != nil {
		t.Fatal(err)
	}
	if c.Clients["stomp"].Port != 1 || c.Clients["amqp"].Port != 2 || c.HTTP.Port != 3 || c.LogLevel != slog.LevelWarn || c.MaxMessageSize != 1024 {
		t.Errorf("got %+v", c.Values())
	}
	if keys := local.Changed(c, config.Node); !slices.Equal(keys, []string{"max-message-size"}) {
		t.Errorf("a restart is asked for %v", keys)
	}
}

func TestAFaultInAProfileIsNamedWithItsKeyAndLine(t *testing.T) {
	for text, want := range map[string]string{
		"name: a\nlog-level: loud\n":                     "line 2: log-level",
		"\n\nstopm: 1\n":                                 `line 3: unknown setting "stopm"`,
		"name: a\ndata: /x\n":                            "line 2: data: a process needs this",
		"profile: other\n":                               "line 1: profile:",
		"policies:\n  - queue: a\n    mirror: perhaps\n": "line 3: mirror",
		"name: a\nclickhouse: (hidden)\n":                "line 2: clickhouse: (hidden) is what",
		"broker:\n  - stomp://a:1\n  - (hidden)\n":       "line 1: broker: (hidden) is what",
		"name: \xff\n":                                   "not UTF-8",
	} {
		if err := config.CheckProfile(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestSecretsAreHiddenHoweverTheyAreWritten(t *testing.T) {
	for _, text := range []string{
		"cluster-secret: hunter2hunter2hunter2\n",
		"cluster-secret: 'hunter2 # hunter2hunter2'\n",
		"cluster-secret: |\n  hunter2hunter2\n  # hunter2\n",
		"cluster-secret: \"\\x68unter2\n  hunter2hunter2\"\n",
		"cluster-secret: !!binary aHVudGVyMg==hunter2\n",
		"format: &s hunter2hunter2hunter2\ncluster-secret: *s\n",
		"clickhouse: clickhouse://u:hunter2@db:9000\n",
		"clickhouse: clickhouse://db:9000?password=hunter2\n",
		"broker: [\"stomp://a:1\", \"stomp://u:hunter2 hunter2@b:1\"]\n",
		"url: u:hunter2@b:1\n",
		"alert-webhook: https://hooks.example.com/hunter2\n",
		"# cluster-secret: hunter2\n",
		"format: a # was stomp://u:hunter2@b:1\n",
	} {
		shown := config.HideSecrets(text + "log-level: warn # loud enough\n")
		if strings.Contains(shown, "unter2") || !strings.Contains(shown, config.Hidden) || !strings.Contains(shown, "log-level: warn # loud enough") {
			t.Errorf("%q is shown as %q", text, shown)
		}
	}
	if plain := "# mine\nbroker:   stomp://a:1\n\n\npolicies:\n-   queue: secrets.>\n"; config.HideSecrets(plain) != plain {
		t.Errorf("a file without secrets is shown as %q", config.HideSecrets(plain))
	}
}
