package access

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/sluicemq/sluice/engine/message"
)

// maxEncoded bounds the users, which are stored and sent as a whole. It holds some thousands.
const maxEncoded = 768 << 10

// ErrNoUser marks a change to a user who does not exist.
var ErrNoUser = errors.New("there is no user")

// Users is a cluster's users, by name. While there are none, nobody needs to log in.
type Users map[string]*User

// Encode returns the users as the catalogue keeps them, which for none is nothing.
func (users Users) Encode() string {
	if len(users) == 0 {
		return ""
	}
	data, _ := json.Marshal(users) // Strings and booleans always encode.
	return string(data)
}

// Decode reads what Encode wrote.
func Decode(text string) (Users, error) {
	users := Users{}
	return users, json.Unmarshal([]byte(cmp.Or(text, "{}")), &users)
}

// Sorted lists the users by name.
func (users Users) Sorted() []*User {
	return slices.SortedFunc(maps.Values(users), func(a, b *User) int { return cmp.Compare(a.Name, b.Name) })
}

// Rights returns the user whose rights a connection has. verified says that its edge has checked the name, and the groups if any.
func (users Users) Rights(name string, groups []string, verified bool) *User {
	switch {
	case len(users) == 0:
		return Anonymous
	case verified && groups != nil:
		return cmp.Or(users.member(Identity{Name: name, Groups: groups}), &User{Name: name})
	case verified && name == Collector.Name:
		return Collector
	case verified && users[name] != nil:
		return users[name]
	}
	return &User{Name: name}
}

// CheckName refuses a name that some protocol could not carry.
func CheckName(name string) error {
	if group, is := strings.CutPrefix(name, GroupPrefix); is {
		return checkForeignName(group)
	}
	foreign := func(r rune) bool {
		return !unicode.In(r, unicode.Letter, unicode.Mark, unicode.Digit) && !strings.ContainsRune("._-@+ ", r)
	}
	if strings.Trim(name, ".") == "" || utf8.RuneCountInString(name) > 128 || strings.TrimSpace(name) != name || strings.ContainsFunc(name, foreign) {
		return fmt.Errorf("%.40q cannot name a user: use up to 128 letters, digits, inner spaces and ._-@+", name)
	}
	return nil
}

// Grant is some roles and rights, with patterns as people write them.
type Grant struct {
	Admin   bool     `json:"admin,omitempty"`
	Monitor bool     `json:"monitor,omitempty"`
	Send    []string `json:"send,omitempty"`
	Receive []string `json:"receive,omitempty"`
	Manage  []string `json:"manage,omitempty"`
}

// Patterns points to the patterns of a right.
func (g *Grant) Patterns(right Right) *[]string {
	return map[Right]*[]string{Send: &g.Send, Receive: &g.Receive, Manage: &g.Manage}[right]
}

// Give adds the grant to a user.
func (g Grant) Give(u *User) error {
	u.Admin = u.Admin || g.Admin
	u.Monitor = u.Monitor || g.Monitor
	return g.each(u, func(_ Right, held []message.Address, pattern message.Address) ([]message.Address, error) {
		if !slices.Contains(held, pattern) {
			held = append(held, pattern)
		}
		return held, nil
	})
}

// Take takes the grant from a user. A pattern that the user does not have is an error, lest it seem to be gone.
func (g Grant) Take(u *User) error {
	u.Admin = u.Admin && !g.Admin
	u.Monitor = u.Monitor && !g.Monitor
	return g.each(u, func(right Right, held []message.Address, pattern message.Address) ([]message.Address, error) {
		if i := slices.Index(held, pattern); i >= 0 {
			return slices.Delete(held, i, i+1), nil
		}
		return nil, fmt.Errorf("user %q has no %s pattern %q to revoke, only %q", u.Name, right, pattern, held)
	})
}

func (g Grant) each(u *User, apply func(Right, []message.Address, message.Address) ([]message.Address, error)) error {
	for _, right := range Rights {
		held := append([]message.Address{}, *u.Patterns(right)...)
		for _, text := range *g.Patterns(right) {
			pattern, err := ParsePattern(text)
			if err != nil {
				return fmt.Errorf("%s: %w", right, err)
			}
			held, err = apply(right, held, pattern)
			if err != nil {
				return err
			}
		}
		*u.Patterns(right) = held
	}
	return nil
}

// Add adds a user.
func (users Users) Add(u *User) error {
	switch {
	case users[u.Name] != nil && users[u.Name].Encode() == u.Encode():
		return nil // An earlier try added the user, and its answer was lost.
	case users[u.Name] != nil:
		return fmt.Errorf("user %q exists: change it with `sluice user grant`, `revoke` or `password`", u.Name)
	case len(users) == 0 && !u.isLocalAdmin():
		return errors.New("the first user turns logins on, and so must be an admin, and no group: add --admin")
	}
	users[u.Name] = u
	return users.CheckSize()
}

// A local admin can log in even while the directory is down.
func (u *User) isLocalAdmin() bool { return u.Admin && !IsGroup(u.Name) }

// Encode returns the user as JSON, hash included.
func (u *User) Encode() string { return Users{"": u}.Encode() }

// Change changes a user, or removes it if change is nil.
func (users Users) Change(name string, change func(*User) error) error {
	old := users[name]
	switch {
	case old == nil:
		return fmt.Errorf("%w %.200q: see `sluice user list`", ErrNoUser, name)
	case change == nil:
		delete(users, name)
	default:
		users[name] = new(*old)
		users[name].Seeded = false
		if err := change(users[name]); err != nil {
			return err
		}
	}
	if old.isLocalAdmin() && !slices.ContainsFunc(users.Sorted(), (*User).isLocalAdmin) {
		return fmt.Errorf("user %q is the last admin: make another first", name)
	}
	return users.CheckSize()
}

// CheckSize refuses more users than can be stored.
func (users Users) CheckSize() error {
	if len(users.Encode()) > maxEncoded {
		return fmt.Errorf("the users and their rights would take more than %d KiB: remove some, or use wider patterns", maxEncoded>>10)
	}
	return nil
}

// Seed is a user as a config file has it.
type Seed struct {
	User
	Password string // It may be given instead of a hash.
}

// Hashed returns the seed's user, who is the same each time for the same salt. It is slow, if the seed has a password.
func (s Seed) Hashed(salt string) *User {
	u := s.User
	u.Seeded = true
	if s.Password != "" {
		u.Hash = hash{rounds: rounds, salt: salt + u.Name}.of(s.Password)
	}
	return &u
}

// HasPasswordOf reports whether the seed gives, in plain text, the password that a user has. It is slow.
func (s Seed) HasPasswordOf(u *User) bool { return s.Password != "" && matches(u.Hash, s.Password) }
