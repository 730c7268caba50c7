package history

import (
	"context"
	"crypto/sha256"
	"embed"
	"fmt"
	"io/fs"
	"regexp"
	"strings"

	"github.com/ClickHouse/clickhouse-go/v2"
)

// Migration n is the nth file by name. A released file never changes, and each of its statements must
// be safe to run twice, since ClickHouse cannot apply several at once.
//
//go:embed migrations/*.sql
var migrations embed.FS

// The views hold no data, so they are simply replaced when they have changed.
//
//go:embed views.sql
var views string

var viewName = regexp.MustCompile(`CREATE OR REPLACE VIEW sluice\.(\w+)`)

func viewNames() (names []string) {
	for _, match := range viewName.FindAllStringSubmatch(views, -1) {
		names = append(names, match[1])
	}
	return names
}

// migrate brings the database up to this version's schema. If it is there already, migrate only reads.
func migrate(ctx context.Context, conn clickhouse.Conn, keep Retention) error {
	current, err := isCurrent(ctx, conn)
	if err == nil && !current {
		err = conn.Exec(ctx, "CREATE DATABASE IF NOT EXISTS sluice")
	}
	if err != nil {
		return err
	}
	s := schema{conn: conn}
	if err := conn.QueryRow(ctx, "SELECT engine FROM system.databases WHERE name = 'sluice'").Scan(&s.engine); err != nil {
		return err
	}
	if s.engine == "Replicated" { // A replica that is down runs the statements when it is back, so none need wait for it.
		ctx = clickhouse.Context(ctx, clickhouse.WithSettings(clickhouse.Settings{"distributed_ddl_output_mode": "none_only_active"}))
	}
	if !current {
		if err := s.update(ctx); err != nil {
			return err
		}
	}
	return keep.apply(ctx, conn)
}

// fingerprint stands for the views, and for the tables that they were made on. It is kept as the comment of sluice.migrations.
func fingerprint() (version int, text string) {
	files, _ := migrations.ReadDir("migrations") // The folder is embedded.
	return len(files), fmt.Sprintf("schema %d, views %x", len(files), sha256.Sum256([]byte(views)))
}

func isCurrent(ctx context.Context, conn clickhouse.Conn) (current bool, err error) {
	version, text := fingerprint()
	err = conn.QueryRow(ctx, `SELECT toBool(countIf(name = 'migrations' AND comment = ?) = 1 AND hasAll(groupArray(name), ?))
		FROM system.tables WHERE database = 'sluice'`, text, viewNames()).Scan(&current)
	if err != nil || !current {
		return false, err
	}
	err = conn.QueryRow(ctx, "SELECT toBool(max(version) = ?) FROM sluice.migrations", version).Scan(&current)
	return current, err
}

type schema struct {
	conn   clickhouse.Conn
	engine string // This is the engine of the database.
}

func (s schema) update(ctx context.Context) error {
	if err := s.applyMigrations(ctx); err != nil {
		return err
	}
	if err := s.execute(ctx, views); err != nil {
		return err
	}
	_, text := fingerprint()
	return s.conn.Exec(ctx, "ALTER TABLE sluice.migrations MODIFY COMMENT ?", text)
}

func (s schema) applyMigrations(ctx context.Context) error {
	err := s.execute(ctx, `CREATE TABLE IF NOT EXISTS sluice.migrations (version UInt32, applied DateTime('UTC') DEFAULT now())
		ENGINE = ReplacingMergeTree ORDER BY version`)
	if err != nil {
		return err
	}
	var version uint32
	if err := s.conn.QueryRow(ctx, "SELECT max(version) FROM sluice.migrations").Scan(&version); err != nil {
		return err
	}
	files, err := fs.Glob(migrations, "migrations/*.sql")
	if err != nil {
		return err
	}
	if int(version) > len(files) {
		return fmt.Errorf("the history has schema %d and this Sluice knows only %d: upgrade Sluice", version, len(files))
	}
	for _, file := range files[version:] {
		script, err := migrations.ReadFile(file)
		if err != nil {
			return err
		}
		version++
		if err := s.execute(ctx, fmt.Sprintf("%sINSERT INTO sluice.migrations (version) SELECT %d", script, version)); err != nil {
			return fmt.Errorf("%s: %w", file, err)
		}
	}
	return nil
}

var tableEngine = regexp.MustCompile(`ENGINE = (\w*MergeTree)`)

// execute runs statements that each end with a semicolon at the end of a line.
func (s schema) execute(ctx context.Context, script string) error {
	if s.engine == "Replicated" { // Such a database by itself replicates only the schema.
		script = tableEngine.ReplaceAllString(script, "ENGINE = Replicated$1")
	}
	for statement := range strings.SplitSeq(strings.TrimSuffix(script, ";\n"), ";\n") {
		if err := s.conn.Exec(ctx, statement); err != nil {
			return err
		}
	}
	return nil
}
