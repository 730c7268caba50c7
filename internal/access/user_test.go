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

func TestOnlyAReplierMayLearnWhichTemporaryDestinationsExist(t *testing.T) {
	const advisories = "topic://ActiveMQ.Advisory.TempQueue"
	replier, other := &access.User{Send: []message.Address{"temp-queue://>"}}, &access.User{Send: []message.Address{"queue://>"}}
	if !replier.May(access.Receive, advisories) || other.May(access.Receive, advisories) || replier.May(access.Receive, "topic://ActiveMQ.Advisory.>") {
		t.Error("the right to read those advisories does not follow from the right to reply")
	}
}

func TestEqualPasswordsHaveDifferentHashes(t *testing.T) {
	if first, second := access.HashWith("same", 1), access.HashWith("same", 1); first == second {
		t.Error("hashes have no salt")
	}
	hashOf := func(name string) string {
		return access.Seed{User: access.User{Name: name}, Password: "same"}.Hashed("salt").Hash
	}
	if hashOf("ann") == hashOf("bob") {
		t.Error("the users of a config file share a salt")
	}
}

func TestANameMayHaveCombiningMarks(t *testing.T) {
	for _, name := range []string{"zoe\u0308", "हिन्दी"} {
		if err := access.CheckName(name); err != nil {
			t.Error(err)
		}
	}
}
