// Package cookie has a browser keep its login until it closes, where no script can read it.
package cookie

import (
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// Browsers drop a cookie of over 4 KiB, so a longer value is kept in numbered pieces.
const pieceSize = 3800

// IsSecure reports whether the browser speaks TLS, to this process or to a proxy before it.
func IsSecure(r *http.Request) bool {
	return r.TLS != nil || r.Header.Get("X-Forwarded-Proto") == "https"
}

// prefix names the port, since a browser shares its cookies among all the servers of a host.
func prefix(r *http.Request) string { return "sluice-" + (&url.URL{Host: r.Host}).Port() + "-" }

// Keep has the browser keep two values under a name, or forget them if there are none.
func Keep(w http.ResponseWriter, r *http.Request, name string, values ...string) {
	rest := url.QueryEscape(strings.Join(values, " "))
	for i := 0; rest != "" || piece(r, name, i) != ""; i++ {
		cut := min(len(rest), pieceSize)
		set(w, r, prefix(r)+name+strconv.Itoa(i), rest[:cut])
		rest = rest[cut:]
	}
}

func set(w http.ResponseWriter, r *http.Request, name, value string) {
	cookie := http.Cookie{Name: name, Value: value, Path: "/", HttpOnly: true, Secure: IsSecure(r), SameSite: http.SameSiteLaxMode}
	if value == "" {
		cookie.MaxAge = -1
	}
	http.SetCookie(w, &cookie)
}

// Kept returns what Keep was given.
func Kept(r *http.Request, name string) (first, second string) {
	const mostPieces = 16
	var joined strings.Builder
	for i := range mostPieces {
		joined.WriteString(piece(r, name, i))
	}
	text, _ := url.QueryUnescape(joined.String()) // A damaged cookie reads as none.
	first, second, _ = strings.Cut(text, " ")
	return first, second
}

func piece(r *http.Request, name string, i int) string {
	cookie, err := r.Cookie(prefix(r) + name + strconv.Itoa(i))
	if err != nil {
		return ""
	}
	return cookie.Value
}

// Any reports whether the browser keeps anything for this server.
func Any(r *http.Request) bool { return len(own(r)) > 0 }

// ForgetAll has the browser forget all that it keeps for this server.
func ForgetAll(w http.ResponseWriter, r *http.Request) {
	for _, cookie := range own(r) {
		set(w, r, cookie.Name, "")
	}
}

func own(r *http.Request) []*http.Cookie {
	return slices.DeleteFunc(r.Cookies(), func(c *http.Cookie) bool { return !strings.HasPrefix(c.Name, prefix(r)) })
}
