package config

import (
	"cmp"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"slices"
	"time"

	"github.com/sluicemq/sluice/engine/dialect"
	"github.com/sluicemq/sluice/engine/policy"
	"github.com/sluicemq/sluice/internal/units"
)

// Config is the settings of every command. Each reads its own and ignores the rest.
type Config struct {
	Data, Name string
	// Clients has the address for each of gateway.Protocols, by its name. That of one which is off is nil.
	Clients map[string]*Listener
	HTTP    Listener
	Cluster *Listener // It is nil when the listener is off.
	Nodes   []string
	Clustering
	Takeover
	Limits
	Following
	Access

	MaxMessageSize   int64
	MaxTopicBytes    int64
	Dialect          dialect.Dialect
	HeartbeatGrace   time.Duration
	AMQPIdleTimeout  time.Duration
	WebSocketOrigins []string
	// Policies is nil when the file has no such section, which is not the same as an empty one.
	Policies *policy.Set
	// PoliciesFromProfile says that they are the profile's, since the file has no such section.
	PoliciesFromProfile bool

	Collecting

	URLs   []*url.URL // These are tried in turn.
	Format string

	LogLevel slog.Level
	LogJSON  bool

	sources sources
	written map[string][]string // It has the text of each setting, from the user or from the default.
}

// Command is a command, or several joined with |.
type Command uint

// These commands have settings.
const (
	Up Command = 1 << iota
	Node
	Gateway
	Collect
	SQL
	Admin

	nodes      = Up | Node
	edges      = nodes | Gateway
	collectors = Up | Collect
	servers    = edges | Collect
	clients    = SQL | Admin
)

// Uses reports whether the command has the setting.
func (c Command) Uses(key string) bool {
	return slices.ContainsFunc(settings, func(s setting) bool { return s.key == key && s.commands&c != 0 })
}

const (
	defaultHost = "127.0.0.1"
	defaultHTTP = ":8161"
	// DefaultURL is where commands look for a server if no setting says.
	DefaultURL = "http://" + defaultHost + defaultHTTP
	// DefaultSTOMP is where a server listens for STOMP if no setting says.
	DefaultSTOMP = defaultHost + ":61613"
)

// settings is every flag, key and variable. A word in backquotes names the value in the help.
var settings = slices.Concat([]setting{
	one("data", servers, "./data", "keep all state in `DIR`; a gateway has none but the copy of its profile",
		verbatim, func(c *Config) *string { return &c.Data }),
	one("name", edges, "", "call this process `NAME` (default: the host name)",
		verbatim, func(c *Config) *string { return &c.Name }),
}, protocolSettings(), []setting{
	one("http", servers, defaultHTTP, "listen for HTTP on `ADDR`; without a host, on that of --stomp",
		parseListener, func(c *Config) *Listener { return &c.HTTP }),
	one("cluster", nodes, "", "listen for other nodes and gateways on `ADDR` (default: off)",
		optional(parseListener), func(c *Config) **Listener { return &c.Cluster }),
	many("nodes", Gateway|Collect, "reach the nodes, and take their users, at these --cluster addresses: `A,B,C`",
		parseNodes, func(c *Config) *[]string { return &c.Nodes }),
}, clusterSettings, takeoverSettings, profileSettings, accessSettings, externalSettings, []setting{
	one("max-message-size", edges, "100MiB", "refuse a message whose body is larger than `SIZE`",
		atLeast(1, units.Size), func(c *Config) *int64 { return &c.MaxMessageSize }),
	one("max-topic-bytes", edges, "256MiB", "keep at most `SIZE` of topic messages for all slow subscribers together",
		atLeast(1, units.Size), func(c *Config) *int64 { return &c.MaxTopicBytes }),
	one("dialect", edges, "activemq", "where activemq, rabbitmq and artemis differ, do as `BROKER` does",
		dialect.Parse, func(c *Config) *dialect.Dialect { return &c.Dialect }),
	one("heart-beat-grace", edges, "", "let a client's heart-beat be `DURATION` late (default: half its interval)",
		atLeast(time.Millisecond, units.Duration), func(c *Config) *time.Duration { return &c.HeartbeatGrace }),
	one("amqp-idle-timeout", edges, "30s", "close an AMQP or OpenWire connection that is silent for `DURATION`",
		atLeast(100*time.Millisecond, units.Duration), func(c *Config) *time.Duration { return &c.AMQPIdleTimeout }),
	many("websocket-origins", edges, "let web pages from `ORIGIN`, such as https://*.example.com, use /ws; repeat for more",
		parseOrigins, func(c *Config) *[]string { return &c.WebSocketOrigins }),
}, limitSettings, collectorSettings, []setting{
	one("url", SQL|Admin, "", "ask the Sluice at `URL`, or the first of a list that answers (default: its http setting, or "+DefaultURL+")",
		parseURLs, func(c *Config) *[]*url.URL { return &c.URLs }),
	one("format", SQL, "", "print in this ClickHouse `FORMAT` (default: PrettyCompact on a terminal, else TabSeparated)",
		verbatim, func(c *Config) *string { return &c.Format }),
	one("log-level", servers, "info", "log from this `LEVEL` up: debug, info, warn or error",
		parseLevel, func(c *Config) *slog.Level { return &c.LogLevel }),
	one("log-format", servers, "text", "write the log as `FORMAT`: text or json",
		parseLogFormat, func(c *Config) *bool { return &c.LogJSON }),
})

// derive fills in the defaults that depend on other settings or on the machine.
func (c *Config) derive() {
	c.deriveListeners()
	host, _ := os.Hostname() // A machine that cannot say its name gets ours.
	c.Name = cmp.Or(c.Name, host, "sluice")
	if c.URLs == nil {
		c.URLs = []*url.URL{c.ownURL()}
	}
	c.addLogin()
}

type setting struct {
	key      string
	commands Command
	fallback string
	usage    string
	list     bool // The setting takes any number of values. The others take exactly one.
	toggle   bool // Its flag needs no value.
	set      func(c *Config, values []string) error
}

func one[T any](key string, commands Command, fallback, usage string, parse func(string) (T, error), field func(*Config) *T) setting {
	s := many(key, commands, usage, func(values []string) (T, error) { return parse(values[0]) }, field)
	s.fallback = fallback
	s.list = false
	return s
}

func many[T any](key string, commands Command, usage string, parse func([]string) (T, error), field func(*Config) *T) setting {
	return setting{key: key, commands: commands, usage: usage, list: true, set: func(c *Config, values []string) (err error) {
		*field(c), err = parse(values)
		return err
	}}
}

func verbatim[T any](value T) (T, error) { return value, nil }

func optional[T any](parse func(string) (T, error)) func(string) (*T, error) {
	return func(text string) (*T, error) {
		value, err := parse(text)
		return &value, err
	}
}

func atLeast[T cmp.Ordered](least T, parse func(string) (T, error)) func(string) (T, error) {
	return func(text string) (T, error) {
		value, err := parse(text)
		if err == nil && value < least {
			err = fmt.Errorf("%q is too little: the least is %v", text, least)
		}
		return value, err
	}
}

func parseLevel(text string) (level slog.Level, err error) {
	if level.UnmarshalText([]byte(text)) != nil {
		err = fmt.Errorf("%q is not one of debug, info, warn, error", text)
	}
	return level, err
}
