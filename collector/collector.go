// Package collector keeps the history of Sluice and ActiveMQ brokers in ClickHouse, serves it as SQL, and
// raises alerts.
//
// It only puts the parts together: a source for each broker, the history's recorder, the alert monitor, the
// SQL handler and, unless a server is named, the embedded ClickHouse. To a broker it is an ordinary client,
// so nothing that goes wrong here stops messaging: it shows in Ready and in the log, and is retried.
package collector

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"

	"github.com/sluicemq/sluice/advisory"
	"github.com/sluicemq/sluice/collector/alert"
	"github.com/sluicemq/sluice/collector/chdb"
	"github.com/sluicemq/sluice/collector/history"
	"github.com/sluicemq/sluice/collector/source"
	"github.com/sluicemq/sluice/collector/sqlhttp"
	"github.com/sluicemq/sluice/collector/tracing"
	"github.com/sluicemq/sluice/internal/redirect"
)

// Config says what to watch and where to keep it.
type Config struct {
	Brokers      []string // for each, a URL or a failover list of them
	PollInterval time.Duration

	Dir        string // for the spool, and the embedded server's data
	SpoolSize  int64
	ClickHouse string // the DSN of an external server; empty for the embedded one
	Retention  history.Retention
	// Size is the most that the history takes on disk. If it is 0, the embedded server gets a tenth of the disk,
	// and an external one has no limit.
	Size int64
	// Disk, if not nil, measures the disk of Dir. The history stays well clear of the broker's reserve.
	Disk func() Disk

	Alerts  alert.Settings
	Webhook string // may be empty
	Log     *slog.Logger

	// For the embedded server only.
	Memory   int64     // what it may allocate; 0 for a default
	Library  string    // libchdb.so or its npm tarball; empty to download it
	Progress io.Writer // gets the download's progress bar; may be nil
}

// Disk is the state of a file system, in bytes.
type Disk struct{ Free, Size, Reserve int64 }

// margin is how far from the reserve the history stops, so that what it has under way cannot reach that.
func (d Disk) margin() int64 { return max(d.Reserve/4, 32<<20) }

// LeastSize is that of the smallest history, which has room for little more than the latest inserts.
const LeastSize = 64 << 20

// roomySize is that of a history which has room for what a busy minute merges.
const roomySize = 1 << 30

// embeddedLinger is how long rows wait in the spool while nobody reads the embedded history.
const embeddedLinger = time.Minute

// Collector watches brokers.
type Collector struct {
	config   Config
	embedded *chdb.Server   // nil with an external server
	webhook  *alert.Webhook // nil if there is none
	recorder *history.Recorder
	monitor  *alert.Monitor
	shared   *source.Shared
	sources  []*source.Source
	sql      *sqlhttp.Handler
	trace    *tracing.Handler
	reader   clickhouse.Options
}

// RunIfChild must be the first call in main. It returns at once, unless this process was started to be
// the embedded ClickHouse.
func RunIfChild() { chdb.RunIfChild() }

// New checks the configuration and claims the directory. It connects to nothing.
func New(config Config) (c *Collector, err error) {
	config.Log = cmp.Or(config.Log, slog.Default())
	c = &Collector{config: config}
	brokers := make([]source.Broker, len(config.Brokers))
	for i, list := range config.Brokers {
		brokers[i], err = source.ParseBroker(list)
		if err != nil {
			return nil, err
		}
	}
	if config.Webhook != "" {
		c.webhook, err = alert.NewWebhook(config.Webhook, config.Log)
		if err != nil {
			return nil, err
		}
	}
	connect := c.useExternal
	if config.ClickHouse == "" {
		connect = c.useEmbedded
	}
	if err := connect(); err != nil {
		return nil, err
	}
	c.monitor, err = alert.NewMonitor(config.Alerts, c.recorder, c.webhook, config.Log)
	if err != nil {
		return nil, err
	}
	c.shared = &source.Shared{Recorder: c.recorder, Monitor: c.monitor, PollInterval: config.PollInterval, Log: config.Log}
	c.sources, err = c.shared.Open(brokers)
	if err != nil {
		return nil, err
	}
	c.trace, err = tracing.NewHandler(tracing.Config{Server: c.reader, Keys: c.shared.TraceKeys, Readable: c.Readable, Current: c.Ready})
	return c, err
}

func (c *Collector) useEmbedded() (err error) {
	if err := os.MkdirAll(c.config.Dir, 0o700); err != nil { // to measure its disk
		return fmt.Errorf("history directory: %w", err)
	}
	limits := chdb.Limits{Memory: c.config.Memory}
	if c.config.Disk != nil {
		disk := c.config.Disk()
		c.config.Size = cmp.Or(c.config.Size, max(disk.Size/10, LeastSize))
		limits.KeepFree = disk.Reserve + disk.margin()/2
	}
	// With the spool's eighth, these fit beside what the tables keep to.
	limits.LargestPart, limits.Temporary = c.config.Size/32, c.config.Size/8
	limits.Tight = 0 < c.config.Size && c.config.Size < roomySize
	c.embedded, err = chdb.New(chdb.Config{
		Dir: c.config.Dir, Database: history.Database, Library: c.config.Library, Progress: c.config.Progress, Log: c.config.Log,
		Limits: limits,
	})
	if err != nil {
		return err
	}
	return c.open(c.embedded.Writer(), c.embedded.Reader(), c.embedded.Ready)
}

func (c *Collector) useExternal() error {
	options, err := ParseDSN(c.config.ClickHouse)
	if err != nil {
		return err
	}
	return c.open(*options, *options, nil)
}

// ParseDSN reads the address of an external ClickHouse, or says what is wrong with it.
func ParseDSN(dsn string) (*clickhouse.Options, error) {
	options, err := clickhouse.ParseDSN(dsn)
	scheme, _, _ := strings.Cut(dsn, "://")
	// The parser's own error may quote the password.
	if err != nil || !slices.Contains([]string{"http", "https", "clickhouse", "tcp"}, scheme) {
		return nil, errors.New("--clickhouse is malformed: write it as http://user:password@host:8123 or " +
			"clickhouse://user:password@host:9000, with punctuation in the password percent-encoded")
	}
	if name := options.Auth.Database; !slices.Contains([]string{"", "default", history.Database}, name) {
		return nil, fmt.Errorf("--clickhouse names database %q, but history lives in %q: leave the name out", name, history.Database)
	}
	options.TransportFunc = func(t *http.Transport) (http.RoundTripper, error) { return redirect.KeepMethod{Next: t}, nil }
	return options, nil
}

func (c *Collector) open(writer, reader clickhouse.Options, available func() error) (err error) {
	space := history.Space{Size: c.config.Size}
	if c.config.Disk != nil {
		space.Spare = func() int64 {
			disk := c.config.Disk()
			return disk.Free - disk.Reserve - disk.margin()
		}
	}
	var linger time.Duration
	if c.embedded != nil { // An external server has readers of whom the collector knows nothing.
		linger = embeddedLinger
	}
	c.recorder, err = history.NewRecorder(history.Config{
		Space: space, Linger: linger,
		Server: writer, Available: available, Dir: c.config.Dir, SpoolSize: c.config.SpoolSize, Retention: c.config.Retention, Log: c.config.Log,
	})
	if err != nil {
		return err
	}
	c.reader = reader
	c.sql, err = sqlhttp.NewHandler(reader, c.embedded != nil, c.Readable)
	return err
}

// Run collects until ctx ends. Then it stops each part before the one that it feeds, so that the last
// rows are written.
func (c *Collector) Run(ctx context.Context) {
	if c.embedded != nil {
		defer c.embedded.Close()
		defer start(ctx, c.embedded.Run)()
	}
	defer c.sql.Close()
	defer c.trace.Close()
	defer c.recorder.Close()
	defer start(ctx, c.recorder.Run)()
	var watching sync.WaitGroup
	for _, s := range c.sources {
		watching.Go(func() { s.Run(ctx) })
	}
	if c.webhook != nil {
		watching.Go(func() { c.webhook.Run(ctx) })
	}
	c.monitor.Run(ctx, c.config.PollInterval, c.brokerNames)
	watching.Wait()
}

func (c *Collector) brokerNames() (names []string) {
	for _, s := range c.sources {
		names = append(names, s.Name())
	}
	return names
}

// start runs a part until stop is called, even if ctx ends sooner.
func start(ctx context.Context, run func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var running sync.WaitGroup
	running.Go(func() { run(ctx) })
	return func() {
		cancel()
		running.Wait()
	}
}

// Ready returns nil while every broker is watched and ClickHouse takes rows, or else all that is wrong.
func (c *Collector) Ready() error {
	err := c.recorder.Ready()
	for _, s := range c.sources {
		err = errors.Join(err, s.Ready())
	}
	return err
}

// SetAlerts replaces the thresholds of alerts and zombies.
func (c *Collector) SetAlerts(settings alert.Settings) { c.monitor.Set(settings) }

// Reader says how to reach the history as one who only reads.
func (c *Collector) Reader() clickhouse.Options { return c.reader }

// Readable comes before each read. It brings the history up to date, and returns nil or why that cannot be read.
func (c *Collector) Readable() error {
	c.recorder.CatchUp()
	return c.recorder.Readable()
}

// Public returns nil if the history tells nothing that its brokers keep from a client without a login.
func (c *Collector) Public() error { return c.shared.Public(c.sources) }

// Passwords returns those by which the collector logs in to its brokers, by user name.
func (c *Collector) Passwords() map[string]string { return source.Passwords(c.sources) }

// Nodes returns the members of the cluster that the collector watches, or nil if it watches other brokers too.
func (c *Collector) Nodes() []advisory.Node {
	if len(c.sources) != 1 {
		return nil
	}
	return c.sources[0].Nodes()
}

// Trace is the handler for /api/v1/trace.
func (c *Collector) Trace() http.Handler { return c.trace }

// SQL is the handler for /sql.
func (c *Collector) SQL() http.Handler { return c.sql }
