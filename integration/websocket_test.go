package integration_test

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/integration/harness"
)

func TestJavaScriptClientsCompleteRoundTripsOverWebSocket(t *testing.T) {
	t.Parallel()
	modules, _ := filepath.Abs("node_modules")
	compiler, err := exec.LookPath(filepath.Join(modules, ".bin", "tsc"))
	if err != nil && os.Getenv("CI") == "" {
		t.Skip("needs Node and `npm ci` in integration/, which `make test` runs")
	} else if err != nil {
		t.Fatal(err)
	}
	compiled := t.TempDir()
	if output, err := exec.CommandContext(t.Context(), compiler, "--rootDir", "..", "--outDir", compiled).CombinedOutput(); err != nil {
		t.Fatalf("tsc: %v\n%s", err, output)
	}
	node := harness.Node(t)
	for name, server := range map[string]*harness.Server{"node": node, "gateway": harness.Gateway(t, node)} {
		ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
		script := exec.CommandContext(ctx, "node", filepath.Join(compiled, "integration/websocket/roundtrip.js"), "ws://"+server.HTTP+"/ws")
		script.Env = append(os.Environ(), "NODE_PATH="+modules)
		if output, err := script.CombinedOutput(); err != nil || !strings.HasSuffix(string(output), "done\n") {
			t.Errorf("through the %s: %v\n%s", name, err, output)
		}
		cancel()
	}
}
