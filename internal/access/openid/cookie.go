package openid

import (
	"net/http"
	"net/url"
	"strconv"
	"strings"
)

const (
	sessionCookie = "sluice-session-"
	attemptCookie = "sluice-sign-on-"
	// Browsers drop a cookie of over 4 KiB, so a longer value is kept in numbered pieces.
	pieceSize = 3800
)

// isSecure reports whether the browser speaks TLS, to this process or to a proxy before it.
func isSecure(r *http.Request) bool {
	return r.TLS != nil || r.Header.Get("X-Forwarded-Proto") == "https"
}

// keep has the browser keep two values under a name until it closes, or forget them if there are none.
func keep(w http.ResponseWriter, r *http.Request, name string, values []string) {
	rest := url.QueryEscape(strings.Join(values, " "))
	for i := 0; rest != "" || piece(r, name, i) != ""; i++ {
		cookie := http.Cookie{Name: name + strconv.Itoa(i), Path: "/", HttpOnly: true, Secure: isSecure(r), SameSite: http.SameSiteLaxMode}
		cut := min(len(rest), pieceSize)
		cookie.Value, rest = rest[:cut], rest[cut:]
		if cookie.Value == "" {
			cookie.MaxAge = -1
		}
		http.SetCookie(w, &cookie)
	}
}

// kept returns what keep was given.
func kept(r *http.Request, name string) (first, second string) {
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
	cookie, err := r.Cookie(name + strconv.Itoa(i))
	if err != nil {
		return ""
	}
	return cookie.Value
}
