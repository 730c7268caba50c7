// Package openid checks the tokens of an OpenID Connect provider, and signs users on to the console through it.
package openid

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/sync/singleflight"
	"golang.org/x/time/rate"

	"github.com/sluicemq/sluice/internal/access"
)

const patience = 5 * time.Second

// Config says whose tokens are taken, and how they are read.
type Config struct {
	Issuer                 string
	Audiences              []string
	UserClaim, GroupsClaim string
	// These are for signing on. ClientID is an audience too.
	ClientID, ClientSecret string
	Scopes                 []string
}

// ParseIssuer checks a provider's address.
func ParseIssuer(text string) (string, error) {
	u, err := url.Parse(text)
	if err != nil || u.Host == "" || u.Scheme != "https" && (u.Scheme != "http" || !access.IsLoopback(u.Hostname())) {
		return "", errors.New("write the https:// address that the provider's tokens have as their iss")
	}
	return text, nil
}

// Provider is an access.Tokens. It keeps the provider's keys, so it goes on while the provider is down.
type Provider struct {
	config      Config
	client      *http.Client
	discovering singleflight.Group
	discovered  atomic.Pointer[oidc.Provider]
}

// New returns a provider, and does not yet speak to it.
func New(config Config, trust *tls.Config) *Provider {
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: trust, IdleConnTimeout: time.Minute}
	return &Provider{config: config, client: &http.Client{Timeout: patience, Transport: paced{transport, rate.NewLimiter(1, 4)}}}
}

// paced limits how often the provider's documents are fetched, since every forged token has its keys fetched again.
type paced struct {
	next  http.RoundTripper
	limit *rate.Limiter
}

func (p paced) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.Method == http.MethodGet {
		if err := p.limit.Wait(r.Context()); err != nil {
			return nil, err
		}
	}
	return p.next.RoundTrip(r)
}

func (p *Provider) discover() (*oidc.Provider, error) {
	if known := p.discovered.Load(); known != nil {
		return known, nil
	}
	_, err, _ := p.discovering.Do("", func() (any, error) {
		found, err := oidc.NewProvider(oidc.ClientContext(context.Background(), p.client), p.config.Issuer)
		if err != nil {
			return nil, unavailable(err)
		}
		p.discovered.Store(found)
		return nil, nil
	})
	return p.discovered.Load(), err
}

func unavailable(err error) error {
	return fmt.Errorf("the identity provider cannot be asked: %.300s", err.Error())
}

// Verify implements access.Tokens.
func (p *Provider) Verify(ctx context.Context, text string) (id access.Identity, err error) {
	provider, err := p.discover()
	if err != nil {
		return id, err
	}
	token, err := provider.Verifier(&oidc.Config{SkipClientIDCheck: true}).Verify(ctx, text)
	if err != nil && strings.Contains(err.Error(), "signature: fetching keys") { // The library tells this only by its text.
		return id, unavailable(err)
	}
	var claims map[string]any
	if err == nil {
		err = token.Claims(&claims)
	}
	if err != nil {
		return id, access.Denyf("the token is not valid: %.300s", err)
	}
	if !slices.ContainsFunc(token.Audience, p.isAudience) {
		return id, access.Denyf("the token is meant for %.100q: ask for one that is meant for this broker, or add that to oidc-audience", token.Audience)
	}
	name, isText := claim(claims, p.config.UserClaim).(string)
	if !isText {
		return id, access.Denyf("the token has no claim %q, which oidc-user-claim names", p.config.UserClaim)
	}
	return access.Identity{Name: name, Groups: words(claim(claims, p.config.GroupsClaim)), Expires: token.Expiry}, nil
}

func (p *Provider) isAudience(name string) bool {
	return name != "" && (name == p.config.ClientID || slices.Contains(p.config.Audiences, name))
}

// claim finds a claim by its name, which may have dots, or else by a path.
func claim(claims map[string]any, path string) any {
	if value, found := claims[path]; found || claims == nil {
		return value
	}
	outer, rest, _ := strings.Cut(path, ".")
	inner, _ := claims[outer].(map[string]any)
	return claim(inner, rest)
}

// words reads a list of strings, or a string of several words, as the claim scope is.
func words(value any) (all []string) {
	switch value := value.(type) {
	case string:
		return strings.Fields(value)
	case []any:
		for _, item := range value {
			if word, isText := item.(string); isText {
				all = append(all, word)
			}
		}
	}
	return all
}
