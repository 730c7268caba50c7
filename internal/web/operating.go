package web

import (
	"log/slog"
	"net/http"
	"net/http/pprof"

	"github.com/sluicemq/sluice/engine/admin"
	"github.com/sluicemq/sluice/internal/access"
	"github.com/sluicemq/sluice/internal/activemqweb"
)

// Operating is what a process serves to those who run it.
type Operating struct {
	Broker  admin.Broker // It is nil in a collector or a standby.
	Backups admin.Backups
	Status  func() admin.Status
	Log     *slog.Logger
}

func (o Operating) audit(next http.Handler) http.Handler {
	if o.Broker == nil {
		return next
	}
	return admin.Audited(o.Broker, o.Log, next)
}

func (o Operating) mount(mux *http.ServeMux) {
	if o.Broker != nil {
		mux.Handle(admin.Root+"/", admin.BrokerHandler(o.Broker))
		mux.Handle(admin.CheckRoot+"/", admin.CheckHandler(o.Broker))
		mux.Handle("GET "+admin.Root+admin.BackupPath, admin.BackupHandler(o.Backups))
		for pattern, handler := range activemqweb.Routes(o.Broker) {
			mux.Handle(pattern, access.Require(access.Monitor, handler))
		}
	}
	mux.Handle("GET /metrics", access.Require(access.Monitor, admin.Metrics(o.Broker, o.Status)))
	// The command line is left out, for it may hold secrets.
	for path, handler := range map[string]http.HandlerFunc{"": pprof.Index, "profile": pprof.Profile, "trace": pprof.Trace} {
		mux.Handle("GET /debug/pprof/"+path, access.Require(access.Administer, handler))
	}
}
