// Package scale times each feature against real processes, at a usual size and at ten times that, to show that
// time and memory grow no faster than the job. It holds only benchmarks, which need Linux. Each checks what it
// receives. docs/scale.md has the command and the figures.
package scale
