//go:build !race

package access

const rounds = 600_000 // about a tenth of a second
