// Package simulation has nothing but a test: a whole cluster on one goroutine, with a clock, a network and
// faults that all follow from a seed.
//
// The Raft library and the packages state, dispatch and route are the real ones. What stands for a replica's files
// and goroutines is a model of their contract, small enough to be deterministic, and the clients are scripts.
// The feed of topic messages at an edge is a model too.
package simulation
