// Package integration_test drives the real binary with real clients.
package integration_test

import (
	"testing"

	"github.com/sluicemq/sluice/collector/chdb"
	"github.com/sluicemq/sluice/integration/harness"
)

func TestMain(m *testing.M) {
	chdb.RunIfChild() // some tests run a ClickHouse of their own
	harness.Main(m)
}
