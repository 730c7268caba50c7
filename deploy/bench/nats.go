package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/sluicemq/sluice/internal/bench/load"
	"github.com/sluicemq/sluice/internal/client"
)

const natsVersion = "v2.15.3"

// startNATS installs the server first, if need be. It is no part of go.mod.
func startNATS(ctx context.Context, b *broker) error {
	program, err := filepath.Abs(filepath.Join(b.source, "bin", "nats-"+natsVersion, "nats-server"))
	if err != nil {
		return err
	} else if _, err := os.Stat(program); err != nil {
		install := command(ctx, "", "go", "install", "github.com/nats-io/nats-server/v2@"+natsVersion)
		install.Env = append(install.Env, "GOBIN="+filepath.Dir(program))
		if output, err := install.CombinedOutput(); err != nil {
			return fmt.Errorf("cannot install it: %w: %s", err, output)
		}
	}
	port := b.freePort()
	p, err := b.launch(ctx, b.cores.broker, nil, program, "--addr", "127.0.0.1", "--port", fmt.Sprint(port))
	if err != nil {
		return err
	}
	b.urls, b.version = map[client.Protocol]string{load.NATS: "nats://" + loopback(port)}, "NATS "+natsVersion[1:]
	return p.awaitOutput("Server is ready")
}
