package sqlhttp_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/ClickHouse/clickhouse-go/v2"

	"github.com/sluicemq/sluice/collector/chdb"
	"github.com/sluicemq/sluice/collector/chdb/chdbtest"
	"github.com/sluicemq/sluice/collector/sqlhttp"
)

func TestMain(m *testing.M) {
	chdb.RunIfChild()
	m.Run()
}

func TestAQueryThatFitsAloneIsAnsweredBesideOthers(t *testing.T) {
	server := chdbtest.Start(t, clickhouse.HTTP)
	writer, err := clickhouse.Open(new(server.Writer()))
	if err != nil {
		t.Fatal(err)
	}
	defer writer.Close()
	if err := writer.Exec(t.Context(), "CREATE DATABASE IF NOT EXISTS sluice"); err != nil {
		t.Fatal(err)
	}
	handler, err := sqlhttp.NewHandler(server.Reader(), true, server.Ready)
	if err != nil {
		t.Fatal(err)
	}
	defer handler.Close()

	// Each holds over a quarter of the readers' memory for half a second.
	const query = "SELECT uniqExact(number % 2400000) FROM numbers(4000000) WHERE NOT sleep(0.02)"
	var queries sync.WaitGroup
	for range 4 {
		queries.Go(func() {
			answer := httptest.NewRecorder()
			handler.ServeHTTP(answer, httptest.NewRequest(http.MethodPost, "/", strings.NewReader(query)))
			if got := answer.Body.String(); got != "2400000\n" {
				t.Errorf("got %q", got)
			}
		})
	}
	queries.Wait()
}
