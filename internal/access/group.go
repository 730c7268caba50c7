package access

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// GroupPrefix begins the name of an entry among the Users that nobody logs in as. It holds the rights of a group in a
// directory or in tokens.
const GroupPrefix = "group:"

var errGroupPassword = errors.New("a group has no password, since its members log in through LDAP or with a token")

// IsGroup reports whether a name among the Users is a group's.
func IsGroup(name string) bool { return strings.HasPrefix(name, GroupPrefix) }

// CheckHasPassword refuses a password for a name that cannot have one.
func CheckHasPassword(name string) error {
	if IsGroup(name) {
		return errGroupPassword
	}
	return nil
}

// Identity is who a directory or a token says that a client is.
type Identity struct {
	Name    string
	Groups  []string
	Expires time.Time // It is zero if the login has no end.
}

// checkForeignName is CheckName for the names that another system gives to its users and groups.
func checkForeignName(name string) error {
	if name == "" || utf8.RuneCountInString(name) > 256 || strings.ContainsFunc(name, func(r rune) bool { return !unicode.IsGraphic(r) }) {
		return fmt.Errorf("the name %.40q is not 1 to 256 printable characters", name)
	}
	return nil
}

// DirectoryName returns the one spelling of a login name that Sluice uses for all those which a directory takes to be
// the same, or "" if nobody can have the name. A directory ignores case, repeated spaces and Unicode's variant forms.
func DirectoryName(login string) string {
	if checkForeignName(login) != nil {
		return ""
	}
	name := strings.Join(strings.Fields(strings.ToLower(norm.NFKC.String(login))), " ")
	if IsGroup(name) {
		return ""
	}
	return name
}

// local returns the user who logs in under a name without the help of another system, or nil.
func (users Users) local(name string) *User {
	if IsGroup(name) {
		return nil
	}
	return users[name]
}

// admit returns the user that an identity stands for.
func (users Users) admit(id Identity) (*User, error) {
	if err := checkForeignName(id.Name); err != nil {
		return nil, Denyf("%v", err)
	}
	// Messages, logs and subscriptions know a user by name alone, so nobody may pass for a local one.
	if users[id.Name] != nil || id.Name == Collector.Name {
		return nil, Denyf("%q is the name of a local user, who logs in with that user's password", id.Name)
	}
	member := users.member(id)
	if member == nil {
		return nil, Denyf("none of the groups of %q, %.60q, has rights here: an admin can give some with `sluice user add %sNAME`",
			id.Name, id.Groups[:min(len(id.Groups), 20)], GroupPrefix)
	}
	return member, nil
}

// member returns a user who has the rights of all of an identity's groups, or nil if none of those is listed.
func (users Users) member(id Identity) *User {
	member := &User{Name: id.Name, Expires: id.Expires}
	for _, name := range id.Groups {
		group := users[GroupPrefix+name]
		if group == nil || slices.Contains(member.Groups, name) {
			continue
		}
		member.Groups = append(member.Groups, name)
		member.Admin = member.Admin || group.Admin
		member.Monitor = member.Monitor || group.Monitor
		for _, right := range Rights {
			held := member.Patterns(right)
			*held = append(*held, *group.Patterns(right)...)
		}
	}
	if member.Groups == nil {
		return nil
	}
	return member
}
