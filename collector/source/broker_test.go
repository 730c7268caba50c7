package source

import "testing"

func TestBrokerURLs(t *testing.T) {
	for address, want := range map[string]Broker{
		"stomp://mq": {Address: "mq:61613"},
		"stomp://ann:p%40ss@[::1]:7/?name=billing": {Address: "[::1]:7", User: "ann", Password: "p@ss", Name: "billing"},
	} {
		if got, err := ParseBroker(address); err != nil || got != want {
			t.Errorf("%s: %+v, %v", address, got, err)
		}
	}
}
