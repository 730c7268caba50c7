package access_test

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/internal/access"
)

func topics(segments ...string) *rapid.Generator[message.Address] {
	return rapid.Map(rapid.SliceOfN(rapid.SampledFrom(segments), 1, 4), func(name []string) message.Address {
		if i := slices.Index(name, ">"); i >= 0 {
			name = name[:i+1]
		}
		return message.Topic.Address(strings.Join(name, "."))
	})
}

func TestAWildcardNeverReachesPastARight(t *testing.T) {
	patterns := topics("ActiveMQ", "Advisory", "a", "*", "*", ">")
	rapid.Check(t, func(t *rapid.T) {
		user := &access.User{Receive: []message.Address{patterns.Draw(t, "granted")}}
		for range 50 {
			asked, reached := patterns.Draw(t, "asked"), topics("ActiveMQ", "Advisory", "a").Draw(t, "reached")
			if user.May(access.Receive, asked) && asked.Matches(reached) && !user.May(access.Receive, reached) {
				t.Fatalf("%s may be read, and matches %s, which may not", asked, reached)
			}
			if !reached.IsAdvisory() && user.May(access.Receive, reached) != user.Receive[0].Matches(reached) {
				t.Fatalf("the right on %s does not follow from its pattern", reached)
			}
		}
	})
}

func TestSowingKeepsAHashWhileItsPasswordIsTheSame(t *testing.T) {
	hash := access.HashWith("same", 1)
	users := access.Users{"kept": {Name: "kept", Hash: hash, Seeded: true}, "dropped": {Seeded: true}, "added": {}}
	if err := users.Sow([]access.Seed{{User: access.User{Name: "kept"}, Password: "same"}}); err != nil {
		t.Fatal(err)
	}
	if len(users) != 2 || users["added"] == nil || users["kept"].Hash != hash {
		t.Errorf("the users are %s", users.Encode())
	}
	if access.HashWith("same", 1) == hash {
		t.Error("hashes have no salt")
	}
}

func TestANameMayHaveCombiningMarks(t *testing.T) {
	for _, name := range []string{"zoe\u0308", "हिन्दी"} {
		if err := access.CheckName(name); err != nil {
			t.Error(err)
		}
	}
}
