package server

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/sluicemq/sluice/internal/access"
)

// rememberUsers has a collector keep a copy of its cluster's users. It can then start during an outage, and still let
// in those who need the history most. The cluster's own list replaces the copy as soon as a leader answers.
func (p *process) rememberUsers() {
	path := filepath.Join(p.config.Data, "users.json")
	text, err := os.ReadFile(path)
	var users access.Users
	if err == nil {
		users, err = access.Decode(string(text))
	}
	switch {
	case err == nil && (len(users) > 0 || !p.gate.Closed):
		p.gate.SetUsers(users)
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		p.log.Warn("nobody can log in until the cluster answers, since the copy of its users cannot be read", "file", path, "error", err)
	}
	p.gate.Changed = func(users access.Users) {
		if err := replaceFile(path, []byte(users.Encode())); err != nil {
			// An old copy could let in a user who has been removed.
			p.log.Warn("cannot keep a copy of the users", "error", errors.Join(err, os.Remove(path)))
		}
	}
}
