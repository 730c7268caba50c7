// Package source watches a broker, Sluice or ActiveMQ, as an ordinary STOMP client, and turns its
// advisories and statistics into rows of history.
//
// A Source reconnects for as long as it runs, and brackets each replay of the broker's present state so
// that the history can tell what ended meanwhile. It leaves out what collectors themselves cause.
package source

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
)

// Broker says where a broker is and how to log in.
type Broker struct {
	Address  string
	User     string
	Password string
	Name     string // in the history; empty for the name that the broker gives
}

// ParseBroker reads stomp://[user:password@]host[:port][?name=NAME]. Its errors never show the password.
func ParseBroker(address string) (Broker, error) {
	const form = "write it as stomp://[user:password@]host:port[?name=NAME], with punctuation in the password percent-encoded"
	u, err := url.Parse(address)
	if err != nil || u.Hostname() == "" || u.Fragment != "" || (u.Path != "" && u.Path != "/") {
		return Broker{}, errors.New("a broker's URL is malformed: " + form)
	}
	options := u.Query()
	name := options.Get("name")
	if options.Del("name"); u.Scheme != "stomp" || len(options) > 0 {
		return Broker{}, fmt.Errorf("the URL of broker %s has an unknown scheme or option: %s", u.Hostname(), form)
	}
	password, _ := u.User.Password()
	return Broker{
		Address: net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "61613")),
		User:    u.User.Username(), Password: password, Name: name,
	}, nil
}
