package web

import (
	"cmp"
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"net/http"
	"time"

	"github.com/sluicemq/sluice/internal/access/cookie"
)

const (
	loginCookie = "login-"
	sessionLife = 7 * 24 * time.Hour
)

// Sessions keeps the logins of the console's login page. The browser holds each in an encrypted cookie, and the gate checks
// it at every request. So any process with the same secret can serve it, and it ends when its password is changed.
type Sessions struct{ cipher cipher.AEAD }

// NewSessions takes the cluster's secret. Without one, a session ends with the process.
func NewSessions(secret string) Sessions {
	key := sha256.Sum256([]byte("console session " + cmp.Or(secret, rand.Text())))
	block, _ := aes.NewCipher(key[:])              // The key has a valid length.
	aead, _ := cipher.NewGCMWithRandomNonce(block) // The block is AES.
	return Sessions{aead}
}

// begin has the browser keep the login that a request carries.
func (s Sessions) begin(w http.ResponseWriter, r *http.Request, until time.Time) {
	end := until.UTC().Format(time.RFC3339)
	sealed := s.cipher.Seal(nil, nil, []byte(r.Header.Get("Authorization")), []byte(end))
	cookie.Keep(w, r, loginCookie, base64.RawURLEncoding.EncodeToString(sealed), end)
}

// resume gives a request the login that its browser keeps, unless it has one of its own.
func (s Sessions) resume(r *http.Request) {
	if r.Header.Get("Authorization") != "" {
		return
	}
	encoded, end := cookie.Kept(r, loginCookie)
	until, err := time.Parse(time.RFC3339, end)
	if err != nil || time.Now().After(until) {
		return
	}
	sealed, _ := base64.RawURLEncoding.DecodeString(encoded) // What is damaged does not open.
	if login, err := s.cipher.Open(nil, nil, sealed, []byte(end)); err == nil {
		r.Header.Set("Authorization", string(login))
	}
}
