// Package integration_test drives the real binary with real clients.
package integration_test

import (
	"testing"

	"github.com/sluicemq/sluice/integration/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
