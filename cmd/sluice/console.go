package main

import (
	"context"

	"github.com/sluicemq/sluice/dashboards/charts"
	"github.com/sluicemq/sluice/dashboards/console"
	"github.com/sluicemq/sluice/internal/lifecycle"
)

// addConsole comes after the other parts, since it shows whichever there are.
func (p *process) addConsole() (err error) {
	c := console.Console{Version: version(), Broker: p.cluster != nil}
	if p.collector != nil {
		c.History, err = charts.Open(p.collector.Reader())
		if err != nil {
			return err
		}
		c.Readable = p.collector.Readable
		p.parts = append(p.parts, lifecycle.Part{Name: "console", Run: func(ctx context.Context) error {
			<-ctx.Done()
			return c.History.Close()
		}})
	}
	p.routes.Console = c.Handler()
	p.guardHistory()
	return nil
}
