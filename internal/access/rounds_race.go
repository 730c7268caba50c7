//go:build race

package access

const rounds = 6_000 // Only tests are built this way, and the race detector makes each round far slower.
