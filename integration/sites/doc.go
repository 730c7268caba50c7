// Package sites tests the loss of a site under load. A remote replica runs across a slow link that fails, in a network
// namespace of the test's own, which needs Linux and root.
package sites
