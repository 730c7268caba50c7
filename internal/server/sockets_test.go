package server

import (
	"errors"
	"net"
	"syscall"
	"testing"

	"github.com/sluicemq/sluice/gateway"
	"github.com/sluicemq/sluice/integration/harness"
	"github.com/sluicemq/sluice/internal/config"
)

// freeSockets has a free port for each listener, but for AMQP, which is to have the given address.
func freeSockets(t *testing.T, amqp string, optional bool) *sockets {
	t.Helper()
	c := nodeConfig(t, "--stomp", "0", "--amqp", amqp, "--http", "0")
	c.Clients[gateway.AMQP].Optional = optional
	s := newSockets(config.Node, c, quiet)
	t.Cleanup(func() {
		for _, p := range s.ports {
			if p.listener != nil {
				_ = p.listener.Close()
			}
		}
	})
	return s
}

func occupy(t *testing.T, address string) string {
	t.Helper()
	other, err := net.Listen("tcp", address)
	check(t, err)
	t.Cleanup(func() { _ = other.Close() })
	return other.Addr().String()
}

func TestOnlyAnOptionalPortMayBeInUse(t *testing.T) {
	taken := occupy(t, "127.0.0.1:0")
	if err := freeSockets(t, taken, false).listen(); !errors.Is(err, errInUse) {
		t.Errorf("a named port that is in use gives %v", err)
	}
	s := freeSockets(t, taken, true)
	check(t, s.listen())
	if amqp := s.summary().Clients[1]; amqp.URL != "" || amqp.Off == "" || s.clients()[gateway.AMQP] != nil {
		t.Errorf("an optional port that is in use is announced as %+v", amqp)
	}
}

func TestAnOptionalPortGivesWayToANamedOne(t *testing.T) {
	address := harness.FreeAddress(t)
	s := freeSockets(t, address, true)
	s.ports[len(s.ports)-1].address.Port = s.config.Clients[gateway.AMQP].Port
	check(t, s.listen())
	if got := s.summary().HTTPURL; got != "http://"+address {
		t.Errorf("HTTP is at %s, want %s", got, address)
	}
}

func TestSuspendedPortsRefuseClientsUntilTheyResume(t *testing.T) {
	s := freeSockets(t, "0", false)
	check(t, s.listen())
	dial := func(address net.Addr) error {
		conn, err := net.Dial("tcp", address.String())
		if err == nil {
			err = conn.Close()
		}
		return err
	}
	stomp, http := s.listener(gateway.STOMP).Addr(), s.listener(httpKey).Addr()
	check(t, s.suspend())
	check(t, dial(http))
	if err := dial(stomp); !errors.Is(err, syscall.ECONNREFUSED) {
		t.Errorf("a client of a suspended port gets %v", err)
	}
	check(t, s.resume())
	check(t, dial(stomp))
}
