//go:build !race

package access

// rounds take about a tenth of a second. With another number, each password in a config file would seem to be edited.
const rounds = 600_000
