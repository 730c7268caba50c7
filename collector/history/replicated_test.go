package history

import (
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/ClickHouse/clickhouse-go/v2"
)

// replicaDown makes a server's database pass for a Replicated one that has a replica down, since chDB cannot run one.
type replicaDown struct {
	server     http.Handler
	ddl        atomic.Int64
	failInsert atomic.Bool
}

var (
	ddl      = regexp.MustCompile(`(?m)^(CREATE (TABLE|MATERIALIZED|OR)|ALTER|DROP|RENAME) `)
	disguise = strings.NewReplacer("SELECT engine FROM system.databases", "SELECT 'Replicated' FROM system.databases", "ENGINE = Replicated", "ENGINE = ")
)

func (d *replicaDown) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body) // The server refuses what was cut short.
	if ddl.Match(body) {
		d.ddl.Add(1)
		if !strings.HasSuffix(r.URL.Query().Get("distributed_ddl_output_mode"), "_only_active") {
			http.Error(w, "the statement waited for the replica that is down: "+string(body), http.StatusRequestTimeout)
			return
		}
	}
	if strings.HasPrefix(r.URL.Query().Get("query"), "INSERT") && d.failInsert.Swap(false) {
		http.Error(w, "too few live replicas", http.StatusInternalServerError)
		return
	}
	text := disguise.Replace(string(body))
	r.Body = io.NopCloser(strings.NewReader(text))
	r.ContentLength = int64(len(text))
	d.server.ServeHTTP(w, r)
}

func TestAReplicaThatIsDownHoldsUpNoHistory(t *testing.T) {
	t.Parallel()
	r := newRig(t, clickhouse.HTTP)
	_, address := r.Process()
	database := &replicaDown{server: httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: address})}
	front := httptest.NewServer(database)
	t.Cleanup(front.Close)
	r.config.Server = clickhouse.Options{Protocol: clickhouse.HTTP, Auth: r.Writer().Auth, Addr: []string{front.Listener.Addr().String()}}
	ddlToRecord := func(connection string) int64 {
		recorder, stop := r.record()
		defer stop()
		r.write(recorder, replay("mq", connection))
		r.expect(openConnections, "['"+connection+"']")
		return database.ddl.Swap(0)
	}

	if ddlToRecord("first") == 0 {
		t.Error("the first start ran no DDL")
	}
	database.failInsert.Store(true)
	if n := ddlToRecord("second"); n != 0 || database.failInsert.Load() {
		t.Errorf("a restart and a failed insert ran %d statements of DDL, or no insert failed", n)
	}
	r.config.Retention.Events = day
	if ddlToRecord("third") == 0 {
		t.Error("a new retention altered no table")
	}
}
