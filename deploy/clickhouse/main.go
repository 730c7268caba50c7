// Command clickhouse puts the embedded ClickHouse, with its licence, into the folder of a binary that is being packaged.
// For a platform that has no build, it says so and adds nothing.
package main

import (
	"context"
	_ "embed"
	"errors"
	"log"
	"os"
	"path/filepath"

	"github.com/sluicemq/sluice/collector/chdb"
)

//go:embed NOTICE
var notice []byte

func main() {
	log.SetFlags(0)
	if len(os.Args) != 3 {
		log.Fatal("usage, from the repository's root: go run ./deploy/clickhouse OS/ARCH FOLDER")
	}
	switch err := add(os.Args[1], os.Args[2]); {
	case errors.Is(err, chdb.ErrNoBuild):
		log.Printf("the package gets no ClickHouse, since %v", err)
	case err != nil:
		log.Fatal(err)
	}
}

func add(platform, folder string) error {
	// chDB and ClickHouse are under the same licence as Sluice.
	licence, err := os.ReadFile("LICENSE")
	if err != nil {
		return err
	}
	if err := chdb.Bundle(context.Background(), platform, folder); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(folder, "libchdb.LICENSE"), append(notice, licence...), 0o644)
}
