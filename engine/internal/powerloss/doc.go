// Package powerloss has only tests. They run a real shard, behind a real gateway, on a disk that loses power,
// fills up, fails and rots, and hold it to what its clients were told.
package powerloss
