package ledger

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/engine/admin"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/policy"
	"github.com/sluicemq/sluice/internal/access"
)

// cluster edits users and policies alike. A text such as "a=1 b=2" is the users a and b with the hashes 1 and 2, and
// the policies for the queues a and b with those lengths.
type cluster struct {
	*testing.T
	stored Stored
}

const noSection = "-"

func parse(t *testing.T, text string) (*[]access.Seed, *policy.Set) {
	if text == noSection {
		return nil, nil
	}
	seeds, written := []access.Seed{}, policy.Written{}
	for entry := range strings.FieldsSeq(text) {
		name, value, _ := strings.Cut(entry, "=")
		seeds = append(seeds, access.Seed{User: access.User{Name: name, Hash: value}})
		written[message.Queue.Address(name)] = map[string]string{"max-length": value}
	}
	set, err := written.Parse()
	if err != nil {
		t.Fatal(err)
	}
	return &seeds, &set
}

// upgraded has what the release before the ledger made of a file.
func upgraded(t *testing.T, text string) *cluster {
	seeds, set := parse(t, text)
	users := access.Users{}
	for _, seed := range *seeds {
		users[seed.Name] = seed.Hashed("")
	}
	return &cluster{t, Stored{Users: users.Encode(), Policies: set.Encode()}}
}

func founded(t *testing.T) *cluster { return &cluster{t, Stored{Record: []byte("{}")}} }

func (c *cluster) edit(edit func(*Ledger) error) {
	c.Helper()
	l, err := c.stored.Open()
	if err == nil {
		err = edit(l)
	}
	if err != nil {
		c.Fatal(err)
	}
	c.stored = l.Stored()
}

// read has a node read its file, and checks what is in force then. A node called "only" has never had company.
func (c *cluster) read(node, text, want string, overruled ...string) {
	c.Helper()
	f := File{ID: node, Only: strings.HasPrefix(node, "only"), Shared: strings.HasPrefix(node, "shared"), Origin: admin.Origin{Source: admin.FromFile, By: node}}
	seeds, set := parse(c.T, text)
	c.edit(func(l *Ledger) error {
		c.Helper()
		effect, err := l.ReadUsers(f, seeds)
		if err == nil {
			_, err = l.ReadPolicies(f, set)
		}
		var users, policies []string
		for _, u := range l.Users.Sorted() {
			users = append(users, u.Name+"="+u.Hash)
		}
		for _, p := range admin.ListPolicies(l.policies.Written(), nil).Policies {
			policies = append(policies, p.Pattern.Name()+"="+p.Settings["max-length"])
		}
		if strings.Join(users, " ") != want || !slices.Equal(users, policies) || !slices.Equal(effect.Overruled, overruled) {
			c.Fatalf("after %s read %q, the users are %q, the policies %q and %q overruled; want %q and %q", node, text, users, policies, effect.Overruled, want, overruled)
		}
		return err
	})
}

func (c *cluster) removeByCommand(name string) {
	c.edit(func(l *Ledger) error {
		delete(l.Users, name)
		return l.EditPolicies(admin.Origin{Source: admin.FromCommand}, func(policies policy.Written) error {
			delete(policies, message.Queue.Address(name))
			return nil
		})
	})
}

func TestOnlyTheEditsToAFileAreApplied(t *testing.T) {
	c := founded(t)
	c.read("n1", "ann=1 bob=1", "ann=1 bob=1")
	c.read("n2", "ann=1 bob=1", "ann=1 bob=1")
	c.read("n1", "ann=2", "ann=2")
	c.read("n2", "bob=1 ann=1", "ann=2", "ann", "bob")
	c.read("n2", "ann=1 bob=1 cat=1", "ann=2 cat=1", "ann", "bob")
	c.read("n1", "ann=2", "ann=2 cat=1")
	c.read("n1", noSection, "ann=2 cat=1")
	c.read("n1", "ann=1", "ann=1 cat=1") // A return to what it said before is an edit too.
	c.read("n1", "", "cat=1")
}

func TestAFileThatCatchesUpUndoesNothingNewer(t *testing.T) {
	c := founded(t)
	c.read("n1", "ann=1", "ann=1")
	c.read("n2", "ann=1", "ann=1")
	c.read("n1", "ann=2 bob=1", "ann=2 bob=1")
	c.read("n1", "ann=3 bob=1", "ann=3 bob=1")
	c.removeByCommand("bob")
	c.read("n2", "ann=2 bob=1", "ann=3", "ann", "bob")
	c.read("n1", "ann=3 bob=1", "ann=3", "bob")
	c.read("new", "ann=1 bob=1 cat=1", "ann=3 cat=1", "ann", "bob")
}

func TestNoFileChangesAnUpgradedClusterUntilItIsEdited(t *testing.T) {
	for _, order := range [][]string{{"old", "new", "none"}, {"none", "new", "old"}, {"new", "old", "none"}} {
		c := upgraded(t, "ann=2")
		for _, node := range slices.Repeat(order, 2) {
			overruled := map[string][]string{"old": {"ann", "bob"}}[node]
			c.read(node, map[string]string{"old": "ann=1 bob=1", "new": "ann=2", "none": noSection}[node], "ann=2", overruled...)
		}
		c.read("none", "cat=1", "ann=2 cat=1")
		c.read("new", "", "cat=1")
	}
	upgraded(t, "").read("old", "bob=1", "", "bob")
}

func TestTheOnlyNodeAppliesWhatWasEditedDuringAnUpgradeOrSinceABackup(t *testing.T) {
	upgraded(t, "ann=1 bob=1").read("only", "ann=1 bob=1", "ann=1 bob=1")
	upgraded(t, "ann=1 bob=1").read("only", "ann=2 cat=1", "ann=2 cat=1")

	c := founded(t)
	c.read("n1", "ann=1 bob=1 cat=1", "ann=1 bob=1 cat=1")
	c.removeByCommand("cat")
	backup := c.stored
	c.read("only restored", "ann=1 bob=1 cat=1", "ann=1 bob=1", "cat")
	c.stored = backup
	c.read("only restored", "ann=2 cat=1", "ann=2", "cat")
}

func TestAStandbysFirstFileIsAppliedOnlyIfItIsNew(t *testing.T) {
	c := founded(t)
	c.read("shared a", "ann=1 bob=1", "ann=1 bob=1")
	c.read("shared a", "ann=1 cat=1", "ann=1 cat=1")
	c.read("shared b", "ann=1 bob=1", "ann=1 cat=1", "bob", "cat")
	c.read("shared c", "ann=2", "ann=2")
	upgraded(t, "ann=2").read("shared b", "ann=1 bob=1", "ann=2", "ann", "bob")
}

func TestAnUnchangedPasswordKeepsItsHash(t *testing.T) {
	hash := access.HashWith("same", 1)
	c := upgraded(t, "")
	c.stored.Users = access.Users{"ann": {Name: "ann", Hash: hash, Seeded: true}}.Encode()
	for _, step := range []struct {
		password    string
		admin, kept bool
	}{{"same", false, true}, {"same", true, true}, {"other", true, false}} {
		c.edit(func(l *Ledger) error {
			_, err := l.ReadUsers(File{ID: "n1"}, &[]access.Seed{{User: access.User{Name: "ann", Admin: step.admin}, Password: step.password}})
			if ann := l.Users["ann"]; (ann.Hash == hash) != step.kept || ann.Admin != step.admin {
				t.Errorf("after %+v, the user is %+v", step, ann)
			}
			return err
		})
	}
}

func TestTheRecordStaysBounded(t *testing.T) {
	var s section
	for i := range 2 * keptFiles {
		now := entries{}
		for n := range keptEdits / keptFiles {
			now[fmt.Sprint(n)] = digest(fmt.Sprint(n), fmt.Sprint(i))
		}
		s.compare(reading{}, now)
		s.remember(fmt.Sprint(i), now)
	}
	if _, hasNewest := s.Files[fmt.Sprint(2*keptFiles-1)]; len(s.Made) > keptEdits+keptFiles || len(s.Files) != keptFiles || !hasNewest {
		t.Errorf("it has %d edits, and the files %v", len(s.Made), slices.Sorted(maps.Keys(s.Files)))
	}
}
