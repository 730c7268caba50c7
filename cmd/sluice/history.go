package main

import (
	"context"
	"os"
	"path/filepath"

	"github.com/sluicemq/sluice/collector"
	"github.com/sluicemq/sluice/internal/lifecycle"
)

func (p *process) addCollector() (err error) {
	c := p.config
	settings := collector.Config{
		Brokers: c.Brokers, PollInterval: c.PollInterval, Dir: filepath.Join(c.Data, "history"), SpoolSize: c.SpoolSize,
		ClickHouse: c.ClickHouse, Library: c.ClickHouseLibrary, Retention: c.Retention, Alerts: c.Alerts, Webhook: c.AlertWebhook, Log: p.log,
	}
	if p.node != nil {
		own, err := p.ownBroker()
		if err != nil {
			return err
		}
		settings.Brokers = []string{own}
	}
	if isTerminal(os.Stderr) {
		settings.Progress = os.Stderr
	}
	if p.collector, err = collector.New(settings); err != nil {
		return err
	}
	p.routes.SQL = p.collector.SQL()
	p.parts = append(p.parts, lifecycle.Part{Name: "history", Ready: p.collector.Ready, Run: func(ctx context.Context) error {
		p.collector.Run(ctx)
		return nil
	}})
	return nil
}
