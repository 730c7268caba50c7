package admin

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
)

// profileRoutes gives the method of each operation, and its path after ProfilesPath.
var profileRoutes = map[ProfileOp]struct{ method, path string }{
	List:     {http.MethodGet, ""},
	Get:      {http.MethodGet, "/{name}"},
	History:  {http.MethodGet, "/{name}/history"},
	Put:      {http.MethodPut, "/{name}"},
	Rollback: {http.MethodPost, "/{name}/rollback"},
	Delete:   {http.MethodDelete, "/{name}"},
}

// ErrTooLarge refuses a profile above MaxProfileSize.
var ErrTooLarge = fmt.Errorf("it is larger than the %d KiB that a profile may be", MaxProfileSize>>10)

// ProfileHandler serves ProfilesPath and what is below it. Only a text that check accepts is stored, and none
// goes out but through hide.
type ProfileHandler struct {
	Cluster Profiles
	Check   func(text string) error
	Hide    func(text string) string
}

// Handler returns the routes.
func (h ProfileHandler) Handler() http.Handler {
	mux := http.NewServeMux()
	for op, route := range profileRoutes {
		mux.HandleFunc(route.method+" "+ProfilesPath+route.path, func(w http.ResponseWriter, r *http.Request) {
			q, err := h.read(op, r)
			if err != nil {
				reply(w, http.StatusBadRequest, failure{err.Error()})
				return
			}
			a, err := h.Cluster.Profiles(r.Context(), q)
			if err != nil {
				refuse(w, err)
				return
			}
			for i := range a.Profiles {
				a.Profiles[i].Text = h.Hide(a.Profiles[i].Text)
			}
			reply(w, http.StatusOK, a)
		})
	}
	return mux
}

func (h ProfileHandler) read(op ProfileOp, r *http.Request) (q ProfileRequest, err error) {
	q = ProfileRequest{Op: op, Name: r.PathValue("name")}
	if op == List {
		return q, nil
	} else if err := CheckProfileName(q.Name); err != nil {
		return q, err
	}
	if version := r.URL.Query().Get("version"); version != "" || op == Rollback {
		q.Version, err = ParseVersion(version)
		if err != nil {
			return q, err
		}
	}
	if op != Put {
		return q, nil
	}
	text, err := io.ReadAll(io.LimitReader(r.Body, MaxProfileSize+1))
	if err != nil {
		return q, err
	} else if len(text) > MaxProfileSize {
		return q, ErrTooLarge
	}
	q.Text = string(text)
	return q, h.Check(q.Text)
}

// ParseVersion reads the number of a version.
func ParseVersion(text string) (int, error) {
	version, err := strconv.Atoi(text)
	if err != nil || version < 1 {
		return 0, fmt.Errorf("%.40q is no version: give a number from `sluice profile history`", text)
	}
	return version, nil
}

// Profiles implements Profiles. The texts that it returns have their secrets hidden.
func (c Client) Profiles(ctx context.Context, q ProfileRequest) (ProfileAnswer, error) {
	route := profileRoutes[q.Op]
	path := ProfilesPath + strings.Replace(route.path, "{name}", url.PathEscape(q.Name), 1)
	if q.Version != 0 {
		path += "?version=" + strconv.Itoa(q.Version)
	}
	if err := CheckProfileName(q.Name); err != nil && q.Op != List {
		return ProfileAnswer{}, err
	}
	return call(ctx, c, changePatience, route.method, path, q.Text, func(a ProfileAnswer) bool { return len(a.Profiles) > 0 })
}
