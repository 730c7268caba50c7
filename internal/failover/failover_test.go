package failover

import (
	"errors"
	"slices"
	"strings"
	"testing"
)

func TestEverySpellingOfAList(t *testing.T) {
	for _, pair := range [][]string{
		{"a:1", "b:2"}, {"[::1]:1", "[fe80::1:2]:2"}, {"failover:7000", "b:2"},
		{"stomp://ann:12:34@a:1", "stomp://b:2?name=x"}, {"http://a:1/under/", "b"},
	} {
		for _, form := range []string{"A,B", "A;B", " A, B; ", "failover:(A,B)", "failover:(A; B)", "failover://(A,B)"} {
			list := strings.NewReplacer("A", pair[0], "B", pair[1]).Replace(form)
			if got, err := Split(list); err != nil || !slices.Equal(got, pair) {
				t.Errorf("%q: %q, %v", list, got, err)
			}
		}
	}
}

func TestBadListsSayWhyAndShowNoPassword(t *testing.T) {
	for list, want := range map[string]string{
		"a:1:b:2":                 "joined with a colon",
		"a:1:b":                   "joined with a colon",
		"[::1]:1:[::1]:2":         "joined with a colon",
		"failover:(a:1:b:2)":      "joined with a colon",
		"http://a:1:http://b:2":   "joined with a colon",
		"stomp://a:stomp://b":     "joined with a colon",
		"failover:(a:1,b:2":       "closing bracket",
		"failover:(a:1)?backup=1": "no options",
		"failover:()":             "no address",
		",":                       "no address",
		"stomp://u:hunter2@a:1:stomp://u:hunter2@b:2": "joined with a colon",
	} {
		if _, err := Split(list); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v, want %q", list, err, want)
		}
	}
}

func TestTryPassesOnlyServersThatAnotherCouldStandInFor(t *testing.T) {
	down, refused := errors.New("down"), errors.New("refused")
	outcome := func(answers ...error) error { return Try(answers, func(err error) error { return err }) }
	if err := outcome(Next(down), nil, refused); err != nil {
		t.Errorf("the second server was up, but got %v", err)
	}
	if err := outcome(Next(down), refused, nil); !errors.Is(err, refused) || errors.Is(err, down) {
		t.Errorf("a refusal is final, but got %v", err)
	}
	if err := outcome(Next(down), Next(refused)); !errors.Is(err, down) || !errors.Is(err, refused) {
		t.Errorf("want every failure, got %v", err)
	}
}
