// Package simulation has nothing but a test: a whole cluster on one goroutine, with a clock, a network and
// faults that all follow from a seed.
//
// The Raft library, package state and package dispatch are the real ones. What stands for a replica's files and
// goroutines, and for an edge, is a model of their contracts, small enough to be deterministic.
package simulation
