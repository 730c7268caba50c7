// Package collector keeps the history of Sluice and ActiveMQ brokers in ClickHouse, and serves it as SQL.
//
// It only puts the parts together: a source for each broker, the history's recorder, the SQL handler
// and, unless a server is named, the embedded ClickHouse. To a broker it is an ordinary client, so
// nothing that goes wrong here stops messaging: it shows in Ready and in the log, and is retried.
package collector

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/ClickHouse/clickhouse-go/v2"

	"github.com/sluicemq/sluice/collector/chdb"
	"github.com/sluicemq/sluice/collector/history"
	"github.com/sluicemq/sluice/collector/source"
	"github.com/sluicemq/sluice/collector/sqlhttp"
	"github.com/sluicemq/sluice/internal/failover"
)

// Config says what to watch and where to keep it.
type Config struct {
	Brokers    []string // stomp://[user:password@]host:port[?name=NAME], or a failover list of those
	ClickHouse string   // the DSN of an external server; empty for the embedded one
	Log        *slog.Logger

	// For the embedded server only.
	Dir      string
	Library  string    // libchdb.so or its npm tarball; empty to download it
	Progress io.Writer // gets the download's progress bar; may be nil
}

// Collector watches brokers.
type Collector struct {
	embedded *chdb.Server // nil with an external server
	recorder *history.Recorder
	sources  [][]*source.Source // for each broker, one for each address; all but one stand by
	sql      *sqlhttp.Handler
}

// RunIfChild must be the first call in main. It returns at once, unless this process was started to be
// the embedded ClickHouse.
func RunIfChild() { chdb.RunIfChild() }

// New checks the configuration and claims the directory. It connects to nothing.
func New(config Config) (*Collector, error) {
	config.Log = cmp.Or(config.Log, slog.Default())
	brokers := make([][]source.Broker, len(config.Brokers))
	for i, list := range config.Brokers {
		var err error
		if brokers[i], err = failover.Parse([]string{list}, source.ParseBroker); err != nil {
			return nil, fmt.Errorf("--broker: %w", err)
		}
	}
	c := new(Collector)
	connect := c.useExternal
	if config.ClickHouse == "" {
		connect = c.useEmbedded
	}
	if err := connect(config); err != nil {
		return nil, err
	}
	names := new(source.Names)
	for _, addresses := range brokers {
		var ways []*source.Source
		for _, address := range addresses {
			ways = append(ways, source.New(address, names, c.recorder, config.Log))
		}
		c.sources = append(c.sources, ways)
	}
	return c, nil
}

func (c *Collector) useEmbedded(config Config) (err error) {
	c.embedded, err = chdb.New(chdb.Config{
		Dir: config.Dir, Database: history.Database, Library: config.Library, Progress: config.Progress, Log: config.Log,
	})
	if err != nil {
		return err
	}
	return c.open(c.embedded.Writer(), c.embedded.Reader(), c.embedded.Ready, config.Log)
}

func (c *Collector) useExternal(config Config) error {
	options, err := ParseDSN(config.ClickHouse)
	if err != nil {
		return err
	}
	return c.open(*options, *options, nil, config.Log)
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
	return options, nil
}

func (c *Collector) open(writer, reader clickhouse.Options, available func() error, log *slog.Logger) (err error) {
	if c.recorder, err = history.NewRecorder(writer, available, log); err != nil {
		return err
	}
	c.sql, err = sqlhttp.NewHandler(reader, c.recorder.Readable)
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
	defer start(ctx, c.recorder.Run)()
	var watching sync.WaitGroup
	for _, s := range slices.Concat(c.sources...) {
		watching.Go(func() { s.Run(ctx) })
	}
	<-ctx.Done()
	watching.Wait()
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
	for _, ways := range c.sources {
		err = errors.Join(err, failover.Try(ways, func(s *source.Source) error { return failover.Next(s.Ready()) }))
	}
	return err
}

// SQL is the handler for /sql.
func (c *Collector) SQL() http.Handler { return c.sql }
