package source

import (
	"fmt"
	"strings"
	"testing"
)

func TestBrokerURLs(t *testing.T) {
	for list, want := range map[string]string{
		"stomp://mq":     "mq:61613   false map[]",
		"stomp+ssl://mq": "mq:61614   false map[]",
		"stomp://ann:p%40ss@[::1]:7/?name=billing":       "[::1]:7  billing false map[ann:p@ss]",
		"failover:(stomp://a:1,stomp://b:2?mirror=true)": "a:1,b:2   true map[]",
	} {
		b, err := ParseBroker(list)
		if got := fmt.Sprintf("%s  %s %t %v", b, b.name, b.mirror, Passwords([]*Source{{broker: b}})); err != nil || got != want {
			t.Errorf("%s: %q, %v", list, got, err)
		}
	}
}

func TestBadBrokerURLsAreExplainedWithoutTheirPasswords(t *testing.T) {
	for list, want := range map[string]string{
		"amqp://u:hunter2@host":                       "cannot be read over AMQP",
		"host:61613":                                  "stomp://[user:password@]host:port",
		"stomp://u:hunter2%@host":                     "percent-encoded",
		"stomp://u:hunter2@host?nam=x":                "the options are name",
		"stomp://u:hunter2@host?mirror=perhaps":       "neither true nor false",
		"stomp://u:hunter2@host?ca=ca.pem":            "write stomp+ssl://",
		"stomp+ssl://u:hunter2@host?ca=broker.go":     "holds no PEM certificate",
		"stomp+ssl://u:hunter2@host?cert=absent.pem":  "absent.pem",
		"stomp://u:hunter2@a:1:stomp://u:hunter2@b:2": "commas, not colons",
	} {
		if _, err := ParseBroker(list); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: %v", list, err)
		}
	}
}
