package source

import (
	"errors"
	"strings"
	"testing"
)

func TestANameHasOneSourceAtATime(t *testing.T) {
	var names names
	if err := names.claim("mq", claim{"a:1", "ID:1"}); err != nil {
		t.Fatal(err)
	}
	if err := names.claim("mq", claim{"b:1", "ID:1"}); !errors.Is(err, errStandby) {
		t.Errorf("another way into the same broker: %v", err)
	}
	if err := names.claim("mq", claim{"c:1", "ID:2"}); err == nil || !strings.Contains(err.Error(), "?name=") {
		t.Errorf("a namesake: %v", err)
	}
	names.release("mq")
	if err := names.claim("mq", claim{"b:1", "ID:1"}); err != nil {
		t.Errorf("after the first has gone: %v", err)
	}
}
