package config_test

import (
	"bytes"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spf13/pflag"

	"github.com/sluicemq/sluice/engine/policy"
	"github.com/sluicemq/sluice/internal/config"
)

const everyCommand = ^config.Command(0)

// load reads a file, named s.yaml, and flags.
func load(t *testing.T, file string, args ...string) (*config.Config, error) {
	t.Helper()
	t.Chdir(t.TempDir())
	if err := os.WriteFile("s.yaml", []byte(file), 0o600); err != nil {
		t.Fatal(err)
	}
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	config.AddFlags(flags, everyCommand)
	if err := flags.Parse(append(args, "--config", "s.yaml")); err != nil {
		t.Fatal(err)
	}
	return config.Load(flags)
}

func mustLoad(t *testing.T, file string, args ...string) *config.Config {
	t.Helper()
	c, err := load(t, file, args...)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func addresses(c *config.Config) string {
	return strings.Join([]string{c.Clients["stomp"].String(), c.Clients["amqp"].String(), c.HTTP.String(), c.URLs[0].String()}, " ")
}

func TestDefaults(t *testing.T) {
	c := mustLoad(t, "# nothing yet\n")
	host, _ := os.Hostname()
	if addresses(c) != "127.0.0.1:61613 127.0.0.1:5672 127.0.0.1:8161 http://127.0.0.1:8161" ||
		c.Data != "./data" || c.Name != host || c.Cluster != nil || c.Policies != nil || c.MaxMessageSize != 100<<20 {
		t.Errorf("got %+v", c)
	}
}

func TestListenersWithoutAHostTakeThatOfSTOMP(t *testing.T) {
	c := mustLoad(t, "http: 80\ncluster: :7", "--stomp", "[::1]:0")
	if got := addresses(c) + " " + c.Cluster.String(); got != "[::1]:0 [::1]:5672 [::1]:80 http://[::1]:80 [::1]:7" {
		t.Errorf("got %s", got)
	}
}

func TestOpenWireTakesItsStandardPortOnlyBesideTheOtherStandardOnes(t *testing.T) {
	for file, want := range map[string]*config.Listener{
		"":                              {Host: "127.0.0.1", Port: 61616, Optional: true},
		"stomp: 0.0.0.0:61613":          {Host: "0.0.0.0", Port: 61616, Optional: true},
		"stomp: 0":                      {Host: "127.0.0.1", Optional: true},
		"stomp: 61614":                  nil,
		"amqp: 5673":                    nil,
		"http: 8162":                    nil,
		"openwire: off":                 nil,
		"{http: 8162, openwire: 61616}": {Host: "127.0.0.1", Port: 61616},
	} {
		if got := mustLoad(t, file).Clients["openwire"]; !reflect.DeepEqual(got, want) {
			t.Errorf("%q gives %#v, want %#v", file, got, want)
		}
	}
}

func TestAFlagBeatsAVariableWhichBeatsTheFile(t *testing.T) {
	t.Setenv("SLUICE_NAME", "variable")
	t.Setenv("SLUICE_AMQP_IDLE_TIMEOUT", "3 s")
	t.Setenv("SLUICE_DATA", "")
	t.Setenv("SLUICE_BROKER", "stomp://c:1 stomp://d:1")
	c := mustLoad(t, "name: file\namqp-idle-timeout: 1m\ndata: file\nbroker: [stomp://a:1]", "--name", "flag")
	if c.Name != "flag" || c.AMQPIdleTimeout != 3*time.Second || c.Data != "file" || !slices.Equal(c.Brokers, []string{"stomp://c:1", "stomp://d:1"}) {
		t.Errorf("got %+v", c)
	}
}

func TestEverySpellingOfAList(t *testing.T) {
	for _, c := range []*config.Config{
		mustLoad(t, "nodes: [a:1, b:2]"),
		mustLoad(t, "nodes:\n- a:1\n- b:2"),
		mustLoad(t, "nodes: a:1; b:2"),
		mustLoad(t, "nodes: x:9", "--nodes", "a:1,b:2"),
		mustLoad(t, "", "--nodes", "a:1", "--nodes", "b:2"),
		mustLoad(t, "", "--nodes", "failover:(a:1,b:2)"),
	} {
		if !slices.Equal(c.Nodes, []string{"a:1", "b:2"}) {
			t.Errorf("got %q", c.Nodes)
		}
	}
}

const sample = `name: Zürich
max-message-size: 10 MiB # a comment
policies:
  - queue: ">"
    max-failures: &few 3
  - max-bytes: 10MB
    queue: /queue/orders.>
    overflow: reject
    nack-retries: *few
`

func TestFilesReadTheSameHoweverTheyWereSaved(t *testing.T) {
	clean := mustLoad(t, sample)
	r := clean.Policies.For("queue://orders.eu")
	if clean.Name != "Zürich" || clean.MaxMessageSize != 10<<20 || r.MaxBytes != 1e7 || r.Overflow != policy.Reject || r.MaxFailures != 3 || r.NackRetries != 3 {
		t.Fatalf("got %+v with %+v", clean, r)
	}
	crlf := strings.ReplaceAll(sample, "\n", "\r\n")
	utf16 := []byte{0xff, 0xfe}
	for _, r := range crlf {
		utf16 = append(utf16, byte(r), 0)
	}
	for _, file := range []string{crlf, "\ufeff" + sample, "\ufeff# mine\r\n" + crlf, string(utf16), "---\n" + sample + "---\n", strings.TrimSpace(sample)} {
		if got := mustLoad(t, file); !reflect.DeepEqual(got.Values(), clean.Values()) {
			t.Errorf("%q gives %+v", file, got)
		}
	}
}

func TestAnEmptyPoliciesSectionIsASetOfNone(t *testing.T) {
	for _, file := range []string{"policies:", "policies: []"} {
		if set := mustLoad(t, file).Policies; set == nil || set.Len() != 0 {
			t.Errorf("%q gives %v", file, set)
		}
	}
}

func TestFaultsInAFileAreNamedWithTheirLine(t *testing.T) {
	const entry = "policies:\n  - queue: a\n    "
	for file, want := range map[string]string{
		"name: a\nstopm: 1":                      `line 2: unknown setting "stopm": did you mean "stomp"?`,
		"\ufeff\r\nMaxMessageSize: 1\r\n":        `line 2: unknown setting "MaxMessageSize": did you mean "max-message-size"?`,
		"zzzzzzzz: 1":                            `line 1: unknown setting "zzzzzzzz": the choices are data, name,`,
		"max-length: 1":                          `line 1: unknown setting "max-length": it belongs in an entry under policies`,
		"\nstomp: localhost:99999":               `line 2: stomp: "localhost:99999" is not an address`,
		"max-message-size: 1,5MB":                `line 1: max-message-size: "1,5MB" is not a size`,
		"amqp-idle-timeout: 0":                   `line 1: amqp-idle-timeout: "0" is too little`,
		"log-level: loud":                        `line 1: log-level: "loud" is not one of`,
		"nodes: a:1:b:2":                         `line 1: nodes: the addresses are joined with a colon`,
		"data:":                                  `line 1: data: it has no value`,
		"data: [a]":                              `line 1: data: expected one value`,
		"data: a\ndata: b":                       `line 2: data: it is set on line 1 already`,
		"data=a":                                 `line 1: expected settings written as key: value`,
		"data: a\n---\nname: b":                  `line 2: a second document begins`,
		"name: a\nstomp: [::1]:1":                `line 2: put a value that begins with`,
		"policies:\n\t- queue: a":                `line 2: indent with spaces`,
		"name: a\ndata:\u00a0b\nhttp: 1":         `line 2: replace the no-break space`,
		"name: a\ndata: b: c":                    `line 2: mapping values are not allowed`,
		"websocket-origins: example.com":         `line 1: websocket-origins: "example.com" is not an origin`,
		"policies:\n  queue: a":                  `line 1: policies: expected a list`,
		"policies:\n  - retain: 1":               `line 2: a policy needs either`,
		"policies:\n  - queue: *.eu":             `line 2: put a value that begins with`,
		"policies:\r\n  - queue: *.eu\r\n":       `line 2: put a value that begins with`,
		"policies:\n  - queue: >\n    mirror: 1": `line 2: queue: put the pattern in quotes`,
		"policies:\n  - queue: a\n  - queue: a":  `line 3: queue://a has a policy already`,
		entry + "topic: a":                       `line 2: a policy needs either`,
		entry + "max-lnegth: 1":                  `line 3: unknown setting "max-lnegth": did you mean "max-length"?`,
		entry + "backoff: soon":                  `line 3: backoff: "soon" is not a duration`,
	} {
		_, err := load(t, file)
		if err == nil || !strings.HasPrefix(err.Error(), "s.yaml: "+want) || strings.Contains(err.Error(), "\n") {
			t.Errorf("%q:\n got %v\nwant %s", file, err, want)
		}
	}
}

func TestFaultsElsewhereNameTheFlagOrVariable(t *testing.T) {
	if _, err := load(t, "", "--http", "web"); err == nil || !strings.HasPrefix(err.Error(), `--http: "web"`) {
		t.Errorf("got %v", err)
	}
	t.Setenv("SLUICE_URL", "ftp://me:secret@host")
	if _, err := load(t, ""); err == nil || !strings.HasPrefix(err.Error(), "SLUICE_URL: ") || strings.Contains(err.Error(), "secret") {
		t.Errorf("got %v", err)
	}
}

func TestOnlyNearMissesAmongVariablesGetAWarning(t *testing.T) {
	t.Setenv("SLUICE_STOMPP", "1")
	t.Setenv("SLUICE_PORT", "1")
	t.Setenv("SLUICE_HTTP", "1")
	if got := config.MisspeltVariables(); len(got) != 1 || !strings.Contains(got[0], "SLUICE_STOMPP is no setting and is ignored: did you mean SLUICE_STOMP?") {
		t.Errorf("got %q", got)
	}
}

func TestChangedListsOnlyACommandsOwnSettings(t *testing.T) {
	before, after := mustLoad(t, "stomp: 1\nname: a"), mustLoad(t, "stomp: 2\nname: a\nformat: CSV\npolicies: []")
	if got := before.Changed(after, config.Node); !slices.Equal(got, []string{"stomp"}) {
		t.Errorf("got %q", got)
	}
}

func TestTheManualListsEverySetting(t *testing.T) {
	manual, err := os.ReadFile("../../docs/configuration.md")
	if err != nil {
		t.Fatal(err)
	}
	keys := policy.Keys()
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	config.AddFlags(flags, everyCommand)
	flags.VisitAll(func(f *pflag.Flag) { keys = append(keys, f.Name) })
	for _, key := range keys {
		if !bytes.Contains(manual, []byte("| `"+key+"` |")) {
			t.Errorf("docs/configuration.md has no row for %s", key)
		}
	}
}
