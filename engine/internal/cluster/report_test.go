package cluster

import "testing"

func TestClientsAreToldOnlyAddressesThatTheyCanReach(t *testing.T) {
	for _, c := range [][3]string{
		{"127.0.0.1:7000", "127.0.0.1:5672", "127.0.0.1:5672"},
		{"localhost:7000", "[::1]:5672", "[::1]:5672"},
		{"mq1:7000", "127.0.0.1:5672", ""},
		{"mq1:7000", "[::]:5672", "mq1:5672"},
		{"mq1:7000", "192.0.2.1:5672", "192.0.2.1:5672"},
	} {
		if got := asSeenFrom(c[0], c[1]); got != c[2] {
			t.Errorf("a node at %s that listens on %s gave %q, want %q", c[0], c[1], got, c[2])
		}
	}
}
