package config

import (
	"errors"
	"fmt"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/sluicemq/sluice/collector"
	"github.com/sluicemq/sluice/collector/alert"
	"github.com/sluicemq/sluice/collector/history"
	"github.com/sluicemq/sluice/internal/units"
)

const alertsKey = "alerts"

// The views of the present look back one minute, and need two polls in it for a rate.
const shortestPoll, longestPoll = 100 * time.Millisecond, 20 * time.Second

// Collecting is the settings of the collector.
type Collecting struct {
	Brokers                       []string
	PollInterval                  time.Duration
	ClickHouse, ClickHouseLibrary string
	SpoolSize, HistorySize        int64
	Retention                     history.Retention
	Alerts                        alert.Settings
	AlertWebhook                  string
}

var collectorSettings = []setting{
	many("broker", Collect, "watch the broker at `URL`, stomp://[user:pass@]host:port, or at any of a list; repeat for more brokers",
		verbatim, func(c *Config) *[]string { return &c.Brokers }),
	one("poll-interval", collectors, "5s", "ask for statistics every `DURATION`",
		parsePollInterval, func(c *Config) *time.Duration { return &c.PollInterval }),
	one("clickhouse", collectors, "", "keep history in the ClickHouse at `DSN` (default: embedded)",
		verbatim, func(c *Config) *string { return &c.ClickHouse }),
	one("clickhouse-library", collectors, "", "load embedded ClickHouse from `FILE` instead of downloading it",
		verbatim, func(c *Config) *string { return &c.ClickHouseLibrary }),
	one("spool-size", collectors, "1GiB", "let `SIZE` of rows wait on disk while ClickHouse is away",
		atLeast(1, units.Size), func(c *Config) *int64 { return &c.SpoolSize }),
	one("history-size", collectors, "", "keep the history within `SIZE`, by deleting its oldest rows (default: a tenth of the disk, if embedded)",
		atLeast(collector.LeastSize, units.Size), func(c *Config) *int64 { return &c.HistorySize }),
	retention("events", "90d", "events, alerts and ended connections", func(c *Config) *time.Duration { return &c.Retention.Events }),
	retention("polls", "2d", "each poll's statistics", func(c *Config) *time.Duration { return &c.Retention.Polls }),
	retention("minutes", "30d", "statistics by the minute", func(c *Config) *time.Duration { return &c.Retention.Minutes }),
	retention("hours", "730d", "statistics by the hour", func(c *Config) *time.Duration { return &c.Retention.Hours }),
	retention("trace", "7d", "the steps of messages", func(c *Config) *time.Duration { return &c.Retention.Trace }),
	one("alert-webhook", collectors, "", "post alerts to `URL`, such as http://alertmanager:9093/api/v2/alerts",
		verbatim, func(c *Config) *string { return &c.AlertWebhook }),
}

func retention(name, fallback, what string, field func(*Config) *time.Duration) setting {
	return one("keep-"+name, collectors, fallback, "keep "+what+" for `DURATION`", atLeast(time.Hour, units.Duration), field)
}

func parsePollInterval(text string) (time.Duration, error) {
	interval, err := atLeast(shortestPoll, units.Duration)(text)
	if interval > longestPoll {
		err = fmt.Errorf("%q is too much: the most is %v", text, longestPoll)
	}
	return interval, err
}

func readAlerts(section entry) (settings alert.Settings, err error) {
	if section.value.Kind != yaml.SequenceNode && !isNull(section.value) {
		return nil, section.fault(errors.New(`expected a list of entries, each of which begins with "- "`))
	}
	for _, item := range section.value.Content {
		entries, err := entriesOf(resolve(item), append(alert.Keys(), "queue", "topic"))
		if err != nil {
			return nil, err
		}
		var a alert.Entry
		for _, e := range entries {
			if err := setAlert(&a, e); err != nil {
				return nil, e.fault(err)
			}
		}
		if err := a.Check(); err != nil {
			return nil, fmt.Errorf("line %d: %w", item.Line, err)
		}
		settings = append(settings, a)
	}
	return settings, nil
}

func setAlert(a *alert.Entry, e entry) error {
	if scheme := patternKeys[e.key]; scheme != "" {
		pattern, err := readPattern(scheme, e.value)
		if err != nil {
			return err
		}
		return a.SetDestination(pattern)
	}
	text, err := scalar(e.value)
	if err != nil {
		return err
	}
	return a.Set(e.key, text)
}
