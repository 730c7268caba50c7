package openid

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"
	"golang.org/x/sync/singleflight"

	"github.com/sluicemq/sluice/internal/access"
	"github.com/sluicemq/sluice/internal/access/cookie"
)

const (
	sessionCookie = "session-"
	attemptCookie = "sign-on-"
	callbackPath  = "/login/callback"
	// A token is refreshed so long before it ends that the request which carries it still passes.
	refreshMargin = 10 * time.Second
)

// SignOn logs browsers in by the authorization code flow with PKCE. The browser keeps the tokens in cookies, so any
// process that has the same settings can serve its next request.
type SignOn struct {
	Provider   *Provider
	Gate       *access.Gate
	refreshing singleflight.Group
}

// Handler serves GET /login. To guarded, which is behind the gate, it shows a browser's cookies as a bearer token.
func (s *SignOn) Handler(guarded http.Handler) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /login", s.begin)
	mux.HandleFunc("GET "+callbackPath, s.finish)
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "" || access.CertifiedName(r.TLS) != "" || s.Gate.Open() {
			guarded.ServeHTTP(w, r)
			return
		}
		if token := s.session(w, r); token != "" {
			r.Header.Set("Authorization", "Bearer "+token)
		}
		guarded.ServeHTTP(w, r)
	})
	return mux
}

// flow returns the settings of a sign-on at the address by which the browser has come.
func (s *SignOn) flow(r *http.Request) (*oauth2.Config, context.Context, error) {
	provider, err := s.Provider.discover()
	if err != nil {
		return nil, nil, err
	}
	scheme := "http"
	if cookie.IsSecure(r) {
		scheme = "https"
	}
	c := s.Provider.config
	return &oauth2.Config{
		ClientID: c.ClientID, ClientSecret: c.ClientSecret, Endpoint: provider.Endpoint(),
		RedirectURL: scheme + "://" + r.Host + callbackPath, Scopes: append([]string{oidc.ScopeOpenID, "profile", "email"}, c.Scopes...),
	}, oidc.ClientContext(context.WithoutCancel(r.Context()), s.Provider.client), nil
}

func (s *SignOn) begin(w http.ResponseWriter, r *http.Request) {
	flow, _, err := s.flow(r)
	if err != nil {
		fail(w, err)
		return
	}
	state, verifier := rand.Text(), oauth2.GenerateVerifier()
	cookie.ForgetAll(w, r) // An earlier login would come before this one.
	cookie.Keep(w, r, attemptCookie, state, verifier)
	http.Redirect(w, r, flow.AuthCodeURL(state, oauth2.S256ChallengeOption(verifier)), http.StatusSeeOther)
}

func (s *SignOn) finish(w http.ResponseWriter, r *http.Request) {
	tokens, err := s.redeem(r)
	if err == nil {
		_, err = s.Gate.CheckToken(r.Context(), tokens[0])
	}
	if err != nil {
		fail(w, err)
		return
	}
	cookie.Keep(w, r, attemptCookie)
	cookie.Keep(w, r, sessionCookie, tokens...)
	http.Redirect(w, r, "/", http.StatusSeeOther)
}

// redeem turns the code that a browser has brought back into its ID token and its refresh token.
func (s *SignOn) redeem(r *http.Request) ([]string, error) {
	state, verifier := cookie.Kept(r, attemptCookie)
	answer := r.URL.Query()
	switch {
	case state == "" || answer.Get("state") != state:
		return nil, access.Denyf("this browser did not begin this sign-on, or has begun another since")
	case answer.Has("error"):
		return nil, access.Denyf("the identity provider says %.100q: %.300q", answer.Get("error"), answer.Get("error_description"))
	}
	flow, ctx, err := s.flow(r)
	if err != nil {
		return nil, err
	}
	return tokensOf(flow.Exchange(ctx, answer.Get("code"), oauth2.VerifierOption(verifier)))
}

func tokensOf(grant *oauth2.Token, err error) ([]string, error) {
	if err != nil {
		return nil, unavailable(err)
	}
	id, _ := grant.Extra("id_token").(string)
	if id == "" {
		return nil, errors.New("the identity provider has given no ID token")
	}
	return []string{id, grant.RefreshToken}, nil
}

// session returns the browser's ID token, which it refreshes if that is due and can be done.
func (s *SignOn) session(w http.ResponseWriter, r *http.Request) string {
	token, refreshToken := cookie.Kept(r, sessionCookie)
	if token == "" {
		return ""
	}
	user, err := s.Gate.CheckToken(r.Context(), token)
	if refreshToken == "" || err == nil && time.Until(user.Expires) > refreshMargin {
		return token
	}
	// A page makes several requests at once, and a refresh token may be good for only one use.
	fresh, refreshErr, _ := s.refreshing.Do(refreshToken, func() (any, error) {
		flow, ctx, err := s.flow(r)
		if err != nil {
			return nil, err
		}
		return tokensOf(flow.TokenSource(ctx, &oauth2.Token{RefreshToken: refreshToken}).Token())
	})
	if refreshErr != nil {
		return token
	}
	tokens := fresh.([]string)
	cookie.Keep(w, r, sessionCookie, tokens...)
	return tokens[0]
}

func fail(w http.ResponseWriter, err error) {
	status := http.StatusBadGateway
	if access.IsDenial(err) {
		status = http.StatusForbidden
	}
	http.Error(w, fmt.Sprintf("%v\n\nTo try again, or to log in with a password, go back to the console.", err), status)
}
