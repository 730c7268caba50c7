package admin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/sluicemq/sluice/internal/access"
	"github.com/sluicemq/sluice/internal/units"
)

// UsersPath is where the users are served.
const UsersPath = "/api/v1/users"

const maxUserChange = 256 << 10

// Users keeps a cluster's users.
type Users interface {
	// EditUsers returns the users once what edit has made of them is committed. edit may run more than once.
	EditUsers(ctx context.Context, edit func(access.Users) error) (access.Users, error)
}

// UserChange is the body of a request that adds or changes a user.
type UserChange struct {
	// Password may be left out for a user who logs in by client certificate.
	Password string `json:"password,omitempty"`
	// Overlap is how long the old password and its connections last beside a new one, such as "1h".
	Overlap string       `json:"overlap,omitempty"`
	Grant   access.Grant `json:"grant,omitzero"`
	Revoke  access.Grant `json:"revoke,omitzero"`
}

func (c UserChange) overlap() (time.Duration, error) {
	switch {
	case c.Overlap == "":
		return 0, nil
	case c.Password == "":
		return 0, errors.New("it needs a new password")
	}
	return units.Duration(c.Overlap)
}

// UserList answers every request. No user in it has a hash.
type UserList struct {
	Users []ShownUser `json:"users"`
}

// ShownUser is a user as the API shows it.
type ShownUser struct {
	access.User
	HasPassword bool `json:"has_password"`
}

// Show leaves out a user's hash.
func Show(user *access.User) ShownUser {
	shown := ShownUser{User: *user, HasPassword: user.Hash != ""}
	shown.Hash, shown.FormerHash = "", ""
	if !time.Now().Before(shown.FormerUntil) {
		shown.FormerUntil = time.Time{}
	}
	_ = access.Grant{}.Give(&shown.User) // This makes a list without patterns empty rather than null.
	return shown
}

// UsersHandler serves UsersPath and what is below it.
func UsersHandler(store Users) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET "+UsersPath, func(w http.ResponseWriter, r *http.Request) {
		editUsers(w, r, store, func(access.Users) error { return nil })
	})
	mux.HandleFunc("DELETE "+UsersPath+"/{name}", func(w http.ResponseWriter, r *http.Request) {
		editUsers(w, r, store, func(users access.Users) error { return users.Change(r.PathValue("name"), nil) })
	})
	for _, method := range []string{http.MethodPost, http.MethodPatch} {
		mux.HandleFunc(method+" "+UsersPath+"/{name}", func(w http.ResponseWriter, r *http.Request) {
			if edit, err := readUserChange(w, r); err != nil {
				reply(w, http.StatusBadRequest, failure{err.Error()})
			} else {
				editUsers(w, r, store, edit)
			}
		})
	}
	return mux
}

func readUserChange(w http.ResponseWriter, r *http.Request) (edit func(access.Users) error, err error) {
	var change UserChange
	decoder := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxUserChange))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&change); err != nil {
		return nil, fmt.Errorf(`the body is not like {"password": "...", "grant": {"send": ["orders.>"]}}: %w`, err)
	}
	fresh := access.User{Name: r.PathValue("name")}
	if err := errors.Join(access.CheckName(fresh.Name), change.Grant.Give(&fresh)); err != nil {
		return nil, err
	}
	if change.Password != "" {
		if err := errors.Join(access.CheckHasPassword(fresh.Name), access.CheckPassword(change.Password)); err != nil {
			return nil, err
		}
		fresh.Hash = access.Hash(change.Password)
	}
	overlap, err := change.overlap()
	if err != nil {
		return nil, fmt.Errorf("overlap: %w", err)
	}
	if r.Method == http.MethodPost {
		return func(users access.Users) error { return users.Add(&fresh) }, nil
	}
	return func(users access.Users) error {
		return users.Change(fresh.Name, func(u *access.User) error {
			if fresh.Hash != "" {
				u.SetPassword(change.Password, fresh.Hash, overlap)
			}
			return errors.Join(change.Revoke.Take(u), change.Grant.Give(u))
		})
	}, nil
}

func editUsers(w http.ResponseWriter, r *http.Request, store Users, edit func(access.Users) error) {
	users, err := store.EditUsers(r.Context(), func(users access.Users) error {
		// Another caller may have added the first user since this one was let in.
		if caller := access.Caller(r.Context()); caller == access.Anonymous && len(users) > 0 {
			return access.ErrNoLogin
		}
		return edit(users)
	})
	if err != nil {
		refuse(w, err)
		return
	}
	list := UserList{Users: []ShownUser{}}
	for _, user := range users.Sorted() {
		list.Users = append(list.Users, Show(user))
	}
	reply(w, http.StatusOK, list)
}

// WhoAmI answers with the caller.
func WhoAmI(w http.ResponseWriter, r *http.Request) {
	reply(w, http.StatusOK, Show(access.Caller(r.Context())))
}

// ListUsers asks for the users.
func (c Client) ListUsers(ctx context.Context) (UserList, error) {
	return call(ctx, c, changePatience, http.MethodGet, UsersPath, "", isUserList)
}

// ChangeUser adds a user with POST, changes one with PATCH or removes one with DELETE.
func (c Client) ChangeUser(ctx context.Context, method, name string, change UserChange) (UserList, error) {
	if err := access.CheckName(name); err != nil {
		return UserList{}, err
	}
	body, _ := json.Marshal(change) // Strings and booleans always encode.
	return call(ctx, c, changePatience, method, UsersPath+"/"+url.PathEscape(name), string(body), isUserList)
}

func isUserList(list UserList) bool { return list.Users != nil }
