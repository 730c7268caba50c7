package chdb_test

import (
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"

	"github.com/sluicemq/sluice/collector/chdb"
	"github.com/sluicemq/sluice/collector/chdb/chdbtest"
)

func TestMain(m *testing.M) {
	chdb.RunIfChild()
	os.Exit(m.Run())
}

func open(t *testing.T, options clickhouse.Options) clickhouse.Conn {
	t.Helper()
	conn, err := clickhouse.Open(&options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func TestKilledServerComesBackWithItsRows(t *testing.T) {
	server := chdbtest.Start(t, clickhouse.HTTP)
	writer := open(t, server.Writer())
	for _, statement := range []string{
		"CREATE DATABASE sluice", "CREATE TABLE sluice.t (n UInt64) ENGINE = MergeTree ORDER BY n",
		"INSERT INTO sluice.t VALUES (40)", "INSERT INTO sluice.t VALUES (2)", "OPTIMIZE TABLE sluice.t",
	} {
		if err := writer.Exec(t.Context(), statement); err != nil {
			t.Fatal(err)
		}
	}
	first, _ := server.Process()
	if err := syscall.Kill(first, syscall.SIGKILL); err != nil {
		t.Fatal(err)
	}
	var sum uint64
	chdbtest.Await(t, time.Minute, func() error {
		if pid, _ := server.Process(); pid == first {
			return errors.New("not restarted")
		}
		return writer.QueryRow(t.Context(), "SELECT sum(n) FROM sluice.t").Scan(&sum)
	})
	if sum != 42 {
		t.Errorf("the rows add up to %d", sum)
	}
	if err := open(t, server.Reader()).Exec(t.Context(), "DROP TABLE sluice.t"); err == nil {
		t.Error("the reader dropped a table")
	}
	second, _ := server.Process()
	server.Stop()
	if syscall.Kill(second, 0) == nil {
		t.Error("the child outlived Run")
	}
}

func TestEngineCannotReadOutsideItsDirectory(t *testing.T) {
	if !chdb.Confines() {
		t.Skipf("this %s kernel has no Landlock", runtime.GOOS)
	}
	path := filepath.Join(t.TempDir(), "private")
	if err := os.WriteFile(path, []byte("private text"), 0o600); err != nil {
		t.Fatal(err)
	}
	var content string
	reader := open(t, chdbtest.Start(t, clickhouse.HTTP).Reader())
	err := reader.QueryRow(t.Context(), "SELECT file(?)", path).Scan(&content)
	if err == nil || !strings.Contains(err.Error(), "Permission denied") {
		t.Errorf("read %q, error %v", content, err)
	}
}

func TestUnusableLibraryIsExplained(t *testing.T) {
	junk := filepath.Join(t.TempDir(), "junk.so")
	if err := os.WriteFile(junk, []byte("not a library"), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, library := range []string{junk, junk + ".missing"} {
		server, err := chdb.New(chdb.Config{Dir: t.TempDir(), Library: library, Log: slog.New(slog.DiscardHandler)})
		if err != nil {
			t.Fatal(err)
		}
		chdbtest.Background(t, server.Run)
		chdbtest.Await(t, time.Minute, func() error {
			if err := server.Ready(); !strings.Contains(err.Error(), library) {
				return err
			}
			return nil
		})
	}
}

func TestDirectoryServesOneServer(t *testing.T) {
	config := chdb.Config{Dir: t.TempDir()}
	first, err := chdb.New(config)
	if err != nil {
		t.Fatal(err)
	}
	defer first.Close()
	if _, err := chdb.New(config); err == nil || !strings.Contains(err.Error(), "in use") {
		t.Errorf("got %v", err)
	}
}
