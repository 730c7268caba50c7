package config

import (
	"fmt"
	"net/netip"
	"net/url"
	"regexp"
	"strconv"
	"time"

	"github.com/sluicemq/sluice/internal/failover"
	"github.com/sluicemq/sluice/internal/units"
)

// shortestSecret keeps out the words that a person would think of. Guesses can be tested offline.
const shortestSecret = 16

// Clustering is the settings by which nodes and gateways work together.
type Clustering struct {
	ClusterName  string // Empty leaves the cluster's name as it is.
	Advertise    string
	Peers, Join  []string
	Remote       bool
	Secret       string
	FormerSecret string
	Replicas     int // Zero leaves the cluster's number as it is.
	Shards       int // Zero leaves the cluster's number as it is.
	DiskLimit    int64
	ReplaceAfter time.Duration

	Passthrough, LeastConnections bool
	Proxies                       []netip.Prefix
}

var clusterSettings = []setting{
	one("advertise", nodes, "", "tell other nodes and gateways to dial `ADDR` (default: that of --cluster)",
		parseNode, func(c *Config) *string { return &c.Advertise }),
	many("peers", nodes, "found a cluster of the nodes at these --cluster addresses, this one among them: `A,B,C`",
		parseNodes, func(c *Config) *[]string { return &c.Peers }),
	many("join", nodes, "join the cluster that has a node at any of these --cluster addresses: `A,B`",
		parseNodes, func(c *Config) *[]string { return &c.Join }),
	toggle("remote", nodes, "--join as a remote replica, which copies all the data and never votes, for use after a disaster",
		func(c *Config) *bool { return &c.Remote }),
	one("cluster-secret", servers, "", "authenticate and encrypt the cluster's traffic with `TEXT`; set it in the file or the variable, since others can read flags",
		parseSecret, func(c *Config) *string { return &c.Secret }),
	one("former-cluster-secret", servers, "", "while the cluster's secret is being changed, also work with the processes that have `TEXT`",
		parseSecret, func(c *Config) *string { return &c.FormerSecret }),
	one("cluster-name", nodes, "", "call the cluster `NAME` in its status and in alerts (default: as it is)",
		parseClusterName, func(c *Config) *string { return &c.ClusterName }),
	one("replicas", nodes, "", "have the cluster keep `N` copies of its data (default: as it is, at first 3)",
		upTo(9), func(c *Config) *int { return &c.Replicas }),
	one("shards", nodes, "", "spread queues over at least `N` shards (default: as it is, at first one for each node of a cluster)",
		upTo(256), func(c *Config) *int { return &c.Shards }),
	one("disk-limit", nodes, "", "move data to other nodes as this node's nears `SIZE` (default: what its file system has room for)",
		atLeast(1<<20, units.Size), func(c *Config) *int64 { return &c.DiskLimit }),
	one("replace-after", nodes, "5m", "move the replica of a node that has been down for `DURATION` to a spare node",
		atLeast(time.Second, units.Duration), func(c *Config) *time.Duration { return &c.ReplaceAfter }),
	toggle("passthrough", Gateway, "hand whole connections to the nodes instead of terminating them",
		func(c *Config) *bool { return &c.Passthrough }),
	one("balance", Gateway, "round-robin", "choose the node for a --passthrough connection by `RULE`: round-robin or least-connections",
		parseBalance, func(c *Config) *bool { return &c.LeastConnections }),
	many("proxy-protocol", edges, "believe the PROXY protocol's client addresses from the proxies at `IP` or IP/BITS; repeat for more",
		parseProxies, func(c *Config) *[]netip.Prefix { return &c.Proxies }),
}

var clusterName = regexp.MustCompile(`^[\pL\pN._-]{1,64}$`)

func parseClusterName(text string) (string, error) {
	if !clusterName.MatchString(text) {
		return "", fmt.Errorf("%.80q cannot name a cluster: use up to 64 letters, digits, dots, hyphens and underscores", text)
	}
	return text, nil
}

// toggle is a setting whose flag needs no value.
func toggle(key string, commands Command, usage string, field func(*Config) *bool) setting {
	s := one(key, commands, "", usage, func(text string) (bool, error) {
		on, err := strconv.ParseBool(text)
		if err != nil {
			err = fmt.Errorf("%q is neither true nor false", text)
		}
		return on, err
	}, field)
	s.toggle = true
	return s
}

func parseNodes(lists []string) ([]string, error) { return failover.Parse(lists, parseNode) }

func parseNode(text string) (string, error) {
	l, err := parseListener(text)
	if err != nil || l.Host == "" || l.Port == 0 {
		return "", fmt.Errorf("%q is not HOST:PORT (separate several with commas, not colons)", text)
	}
	return l.String(), nil
}

func parseURLs(list string) ([]*url.URL, error) { return failover.Parse([]string{list}, parseHTTPURL) }

func parseSecret(text string) (string, error) {
	if len(text) < shortestSecret {
		return "", fmt.Errorf("it needs at least %d characters: make one with `openssl rand -hex 32`", shortestSecret)
	}
	return text, nil
}

func upTo(most int) func(string) (int, error) {
	return func(text string) (int, error) {
		n, err := strconv.Atoi(text)
		if err != nil || n < 1 || n > most {
			return 0, fmt.Errorf("%q is not a number from 1 to %d", text, most)
		}
		return n, nil
	}
}

func parseBalance(text string) (leastConnections bool, err error) {
	if text != "round-robin" && text != "least-connections" {
		return false, fmt.Errorf("%q is neither round-robin nor least-connections", text)
	}
	return text == "least-connections", nil
}

func parseProxies(lists []string) ([]netip.Prefix, error) {
	return failover.Parse(lists, func(text string) (netip.Prefix, error) {
		if address, err := netip.ParseAddr(text); err == nil {
			return address.Prefix(address.BitLen())
		}
		prefix, err := netip.ParsePrefix(text)
		if err != nil {
			err = fmt.Errorf("%q is not a proxy's IP address, nor a range like 10.0.0.0/24", text)
		}
		return prefix, err
	})
}
