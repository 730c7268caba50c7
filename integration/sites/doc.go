// Package sites tests a remote replica across a slow link that fails. Each site is a network namespace of the test's
// own, so it needs Linux and root.
package sites
