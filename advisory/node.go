package advisory

import "time"

// Node is the statistics of one member of a Sluice cluster. The figures of one that is not reachable are unknown.
type Node struct {
	Name       string
	Cluster    string // the id of its cluster
	Address    string // its cluster port, if it has one and is reachable
	Reachable  bool
	Voter      bool
	ShardsLed  int64
	ReplicaLag int64 // committed log entries that it lacks
	// Remote says that it is a remote replica. Behind is then the age of the oldest change that it lacks.
	Remote bool
	Behind time.Duration
	// Elections is the sum of the terms of its shards, since each term began with an election.
	Elections int64

	DiskBytes   int64
	MemoryBytes int64
	// Syncs counts its log's syncs since it started, and SyncTime is how long they took together.
	Syncs    int64
	SyncTime time.Duration

	DownFor  time.Duration // how long it has not been reachable
	Stalled  bool          // It cannot write.
	Problem  string        // why it is not reachable, or cannot write
	DiskRoom int64         // how much more it can store before it holds producers back
	DiskFull bool          // It holds them back.
	FullIn   time.Duration // how long that room will last, or zero unless its disk is filling

	// DataDirectory is known only of the node that answers, and goes into the statistics of the broker.
	DataDirectory string
}

// Map is the node as a statistics reply.
func (n Node) Map() Map {
	return Map{
		String("nodeName", n.Name), String("clusterId", n.Cluster), String("clusterAddress", n.Address),
		Bool("reachable", n.Reachable), Bool("voter", n.Voter),
		Long("shardsLed", n.ShardsLed), Long("replicaLag", n.ReplicaLag), Long("electionCount", n.Elections),
		Long("diskUsage", n.DiskBytes), Long("memoryUsage", n.MemoryBytes),
		Long("syncCount", n.Syncs), Long("syncMicros", n.SyncTime.Microseconds()),
		Bool("remote", n.Remote), Long("behindMillis", n.Behind.Milliseconds()),
		Long("downMillis", n.DownFor.Milliseconds()), Bool("stalled", n.Stalled), String("problem", n.Problem),
		Long("diskRoom", n.DiskRoom), Bool("diskFull", n.DiskFull), Long("diskFullInMillis", n.FullIn.Milliseconds()),
	}
}

// ReadNode undoes Node.Map.
func ReadNode(m Map) Node {
	millis := func(key string) time.Duration { return time.Duration(m.Count(key)) * time.Millisecond }
	return Node{
		Name: m.Text("nodeName"), Cluster: m.Text("clusterId"), Address: m.Text("clusterAddress"),
		Reachable: m.Flag("reachable"), Voter: m.Flag("voter"),
		ShardsLed: m.Count("shardsLed"), ReplicaLag: m.Count("replicaLag"), Elections: m.Count("electionCount"),
		DiskBytes: m.Count("diskUsage"), MemoryBytes: m.Count("memoryUsage"),
		Syncs: m.Count("syncCount"), SyncTime: time.Duration(m.Count("syncMicros")) * time.Microsecond,
		Remote: m.Flag("remote"), Behind: millis("behindMillis"),
		DownFor: millis("downMillis"), Stalled: m.Flag("stalled"), Problem: m.Text("problem"),
		DiskRoom: m.Count("diskRoom"), DiskFull: m.Flag("diskFull"), FullIn: millis("diskFullInMillis"),
	}
}
