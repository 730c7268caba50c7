package harness

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/engine/admin"
)

// Member launches a node that has a name and a cluster listener. It does not wait until it is ready.
func Member(t testing.TB, name string, flags ...string) *Server {
	t.Helper()
	s := Launch(t, "node", append([]string{"--name", name, "--cluster", FreeAddress(t)}, flags...)...)
	s.Name = name
	return s
}

// Cluster is nodes named n1, n2 and so on.
type Cluster struct {
	Nodes []*Server

	t     testing.TB
	flags []string
}

// Found starts a cluster with --peers, and waits until every node is ready. Each node gets the flags.
func Found(t testing.TB, size int, flags ...string) *Cluster {
	t.Helper()
	c, peers := &Cluster{t: t, flags: flags}, make([]string, size)
	for i := range peers {
		peers[i] = FreeAddress(t)
	}
	for _, address := range peers {
		c.Launch("--cluster", address, "--peers", strings.Join(peers, ","))
	}
	for _, node := range c.Nodes {
		node.AwaitReady()
	}
	return c
}

// Launch starts one more node, and does not wait until it is ready.
func (c *Cluster) Launch(flags ...string) *Server {
	c.t.Helper()
	node := Member(c.t, fmt.Sprint("n", len(c.Nodes)+1), slices.Concat(c.flags, flags)...)
	c.Nodes = append(c.Nodes, node)
	return node
}

// Join adds a node, and waits until it is ready.
func (c *Cluster) Join(flags ...string) *Server {
	c.t.Helper()
	return c.Launch(append(flags, "--join", c.Addresses())...).AwaitReady()
}

// Addresses lists the nodes' cluster addresses.
func (c *Cluster) Addresses() string {
	var list []string
	for _, node := range c.Nodes {
		list = append(list, node.Cluster)
	}
	return strings.Join(list, ",")
}

// Gateway starts a gateway that is given every node, and waits until it is ready.
func (c *Cluster) Gateway(flags ...string) *Server {
	c.t.Helper()
	return Launch(c.t, "gateway", append([]string{"--nodes", c.Addresses()}, flags...)...).AwaitReady()
}

// Leader waits until a node that is running says that it leads.
func (c *Cluster) Leader() (leader *Server) {
	c.t.Helper()
	Eventually(c.t, func() error {
		for _, leader = range c.Nodes {
			if status, err := leader.Status(); err == nil && slices.Contains(Roles(status), leader.Name+" leader") {
				return nil
			}
		}
		return fmt.Errorf("none of %d nodes leads", len(c.Nodes))
	})
	return leader
}

// Others lists the nodes but one.
func (c *Cluster) Others(but *Server) []*Server {
	return slices.DeleteFunc(slices.Clone(c.Nodes), func(s *Server) bool { return s == but })
}

// Status asks a node or a gateway how the cluster is.
func (s *Server) Status() (status admin.Status, err error) {
	text, err := answer(client.Get(s.URL(admin.Path)))
	if err == nil {
		err = json.Unmarshal([]byte(text), &status)
	}
	return status, err
}

// Roles describes each member like "n1 leader".
func Roles(status admin.Status) (roles []string) {
	for _, m := range status.Members {
		roles = append(roles, m.Name+" "+string(m.Role))
	}
	return roles
}

// AwaitMembers waits until the server sees a leader, and just these members with a vote and without a replica.
// Each list is names in order, with spaces between.
func (s *Server) AwaitMembers(voters, spares string) {
	s.t.Helper()
	s.await(Patience, func() error {
		status, err := s.Status()
		names := map[admin.Role][]string{}
		for _, m := range status.Members {
			names[m.Role] = append(names[m.Role], m.Name)
		}
		list := func(names ...[]string) string {
			return strings.Join(slices.Sorted(slices.Values(slices.Concat(names...))), " ")
		}
		if err == nil && (status.Leader == "" || names[admin.Learner] != nil ||
			list(names[admin.Leader], names[admin.Follower]) != voters || list(names[admin.NoReplica]) != spares) {
			err = fmt.Errorf("the members are %q, want voters %q and spares %q (%s)", Roles(status), voters, spares, status.Problem)
		}
		return err
	})
}
