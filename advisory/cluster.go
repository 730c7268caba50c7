package advisory

import (
	"strings"
)

// Cluster is what the statistics of a Sluice broker say of its cluster.
type Cluster struct {
	// Name is empty for a single node that has not been given one.
	Name string
	// Each shard is to have ReplicasWanted, and the one that has fewest at work has ReplicasUp.
	ReplicasWanted, ReplicasUp int64
	// Certificates says when that of each node and gateway ends, in Unix milliseconds.
	Certificates map[string]int64
}

const certificatePrefix = "certificateExpiry."

// Map is the cluster's part of a statistics reply.
func (c Cluster) Map() Map {
	m := Map{String("clusterName", c.Name), Long("replicasWanted", c.ReplicasWanted), Long("replicasUp", c.ReplicasUp)}
	for process, expires := range c.Certificates {
		m = append(m, Long(certificatePrefix+process, expires))
	}
	return m
}

// ReadCluster undoes Cluster.Map.
func ReadCluster(m Map) Cluster {
	c := Cluster{Name: m.Text("clusterName"), ReplicasWanted: m.Count("replicasWanted"), ReplicasUp: m.Count("replicasUp"), Certificates: map[string]int64{}}
	for _, entry := range m {
		if process, is := strings.CutPrefix(entry.Key, certificatePrefix); is {
			c.Certificates[process] = m.Count(entry.Key)
		}
	}
	return c
}
