package history

import (
	"context"
	"embed"
	"fmt"
	"io/fs"
	"strings"

	"github.com/ClickHouse/clickhouse-go/v2"
)

// Migration n is the nth file by name. A released file never changes, and each of its statements must
// be safe to run twice, since ClickHouse cannot apply several at once.
//
//go:embed migrations/*.sql
var migrations embed.FS

// migrate brings the database up to this version's schema.
func migrate(ctx context.Context, conn clickhouse.Conn) error {
	err := execute(ctx, conn, `CREATE DATABASE IF NOT EXISTS sluice;
		CREATE TABLE IF NOT EXISTS sluice.migrations (version UInt32, applied DateTime('UTC') DEFAULT now())
		ENGINE = ReplacingMergeTree ORDER BY version`)
	if err != nil {
		return err
	}
	var version uint32
	if err := conn.QueryRow(ctx, "SELECT max(version) FROM sluice.migrations").Scan(&version); err != nil {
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
		if err := execute(ctx, conn, fmt.Sprintf("%s\nINSERT INTO sluice.migrations (version) SELECT %d", script, version)); err != nil {
			return fmt.Errorf("%s: %w", file, err)
		}
	}
	return nil
}

// execute runs statements that each end with a semicolon at the end of a line.
func execute(ctx context.Context, conn clickhouse.Conn, script string) error {
	for statement := range strings.SplitSeq(script, ";\n") {
		if err := conn.Exec(ctx, statement); err != nil {
			return err
		}
	}
	return nil
}
