package differential

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// difference is a line of differences.txt.
type difference struct {
	line              int
	scenarios         *regexp.Regexp
	key, peer, sluice string
}

type differences []difference

func readDifferences(t *testing.T, peer string) (listed differences) {
	text, err := os.ReadFile("differences.txt")
	if err != nil {
		t.Fatal(err)
	}
	section := ""
	for i, line := range strings.Split(string(text), "\n") {
		switch fields := strings.Split(line, " | "); {
		case line == "" || line[0] == '#':
		case line == "[ActiveMQ]" || line == "[RabbitMQ]":
			section = strings.Trim(line, "[]")
		case len(fields) != 4 || section == "":
			t.Fatalf("differences.txt:%d: want `scenarios | keys | the peer's value | Sluice's value`, under [ActiveMQ] or [RabbitMQ]", i+1)
		case section == peer:
			for key := range strings.SplitSeq(fields[1], "; ") {
				listed = append(listed, difference{i + 1, regexp.MustCompile("^(" + fields[0] + ")$"), key, fields[2], fields[3]})
			}
		}
	}
	return listed
}

func (all differences) of(scenario string) differences {
	return slices.DeleteFunc(slices.Clone(all), func(d difference) bool { return !d.scenarios.MatchString(scenario) })
}

// check complains of each difference that is not listed, and of each listed one that does not occur.
func (all differences) check(peer, sluice map[string]string) (complaints []string) {
	problem, stopped := sluice[failed]
	if stopped {
		complaints = append(complaints, "on Sluice it failed: "+problem)
	}
	keys := maps.Clone(peer)
	maps.Copy(keys, sluice)
	for _, d := range all {
		keys[d.key] = ""
	}
	for key := range keys {
		if _, reached := sluice[key]; key == failed || stopped && !reached {
			continue
		}
		there, here := cmp.Or(peer[key], "(none)"), cmp.Or(sluice[key], "(none)")
		found := fmt.Sprintf("%s | %s | %s", key, there, here)
		i := slices.IndexFunc(all, func(d difference) bool { return d.key == key })
		if i < 0 && there != here {
			complaints = append(complaints, found)
		} else if i >= 0 && (there == here || all[i].peer != there || all[i].sluice != here) {
			complaints = append(complaints, fmt.Sprintf("differences.txt:%d is out of date: %s", all[i].line, found))
		}
	}
	return complaints
}

func TestOnlyTheListedDifferencesPass(t *testing.T) {
	type seen = map[string]string
	listed := differences{{line: 7, key: "order", peer: "a b", sluice: "b a"}}
	for _, c := range []struct {
		listed       differences
		peer, sluice seen
		want         string
	}{
		{nil, seen{"order": "a b"}, seen{"order": "a b"}, ""},
		{nil, seen{"order": "a b"}, seen{"order": "b a"}, "order | a b | b a"},
		{nil, seen{"order": "a b"}, seen{}, "order | a b | (none)"},
		{nil, seen{}, seen{"order": "a b"}, "order | (none) | a b"},
		{nil, seen{"order": "a b"}, seen{failed: "no message"}, "on Sluice it failed: no message"},
		{listed, seen{"order": "a b"}, seen{"order": "b a"}, ""},
		{listed, seen{"order": "a b"}, seen{"order": "a b"}, "differences.txt:7 is out of date: order | a b | a b"},
		{listed, seen{"order": "a b"}, seen{"order": "b"}, "differences.txt:7 is out of date: order | a b | b"},
		{listed, seen{}, seen{}, "differences.txt:7 is out of date: order | (none) | (none)"},
	} {
		if got := strings.Join(c.listed.check(c.peer, c.sluice), "\n"); got != c.want {
			t.Errorf("%v beside %v: got %q, want %q", c.sluice, c.peer, got, c.want)
		}
	}
}
