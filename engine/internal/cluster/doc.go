// Package cluster makes nodes into one broker. It owns who the members are, which of them hold replicas, and
// how anyone finds the leader.
//
// The roster lists the members. It lives in the home shard's catalogue, so only the leader changes it, and
// each committed version has a higher number. Every node and gateway keeps a stream open to every node, on
// which that node reports whether it leads and passes on the newest roster that it has (watcher.go). So news
// of an election is pushed, and nobody ever waits on a node that may be dead.
//
// A Client is that view from outside, for a gateway. A Node adds an identity on disk, the cluster port and,
// for each shard that the roster gives it, a replica.
//
// What is to move is decided by two pure packages: placement for replicas and leaderships, and rebalance for
// queues. This package feeds them what it sees, and carries out their steps (keeper.go and balancer.go).
//
// Nothing here decides what is committed: a stale view costs time, never a message.
package cluster
