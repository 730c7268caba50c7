// Package scale times each feature against real processes, at a usual size and at ten times that, to show that
// time and memory grow no faster than the job. It also shows how long a bystander waits meanwhile. It needs Linux.
// Each shape checks what it receives. docs/scale.md has the commands and the figures.
package scale
