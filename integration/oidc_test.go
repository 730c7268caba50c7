package integration_test

import (
	"fmt"
	"maps"
	"net/http"
	"net/http/cookiejar"
	"strings"
	"testing"
	"time"

	"github.com/Azure/go-amqp"
	"github.com/golang-jwt/jwt/v5"
	"github.com/oauth2-proxy/mockoidc"

	"github.com/sluicemq/sluice/integration/amqptest"
	"github.com/sluicemq/sluice/integration/harness"
	"github.com/sluicemq/sluice/integration/stomptest"
)

type provider struct {
	*mockoidc.MockOIDC
	t *testing.T
}

func startProvider(t *testing.T) provider {
	m, err := mockoidc.Run()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = m.Shutdown() })
	return provider{m, t}
}

func (p provider) node(flags ...string) *harness.Server {
	return harness.Node(p.t, append(flags, "--config", withGroups(p.t), "--oidc-issuer", p.Issuer())...)
}

// token is one for ann of the group shop, unless the changes say otherwise. It is as long as real ones get.
func (p provider) token(life time.Duration, changes jwt.MapClaims) string {
	claims := jwt.MapClaims{
		"iss": p.Issuer(), "aud": "sluice", "sub": "auth|ann", "exp": time.Now().Add(life).Unix(),
		"realm": map[string]any{"roles": []string{"shop", "other"}}, "padding": strings.Repeat("x", 6000),
	}
	maps.Copy(claims, changes)
	token, err := p.Keypair.SignJWT(claims)
	if err != nil {
		p.t.Fatal(err)
	}
	return token
}

var tokenFlags = []string{"--oidc-audience", "sluice", "--oidc-groups-claim", "realm.roles"}

func TestATokenIsAPasswordInEveryProtocol(t *testing.T) {
	t.Parallel()
	p := startProvider(t)
	node := p.node(append(tokenFlags, "--openwire", "0")...)
	token := p.token(time.Hour, nil)
	stomptest.Dial(t, node.STOMP, "passcode", token).Send("/queue/orders.eu", "one")
	conn, err := amqp.Dial(amqptest.Context(t), "amqp://"+node.AMQP, &amqp.ConnOptions{SASLType: amqp.SASLTypePlain("anybody", token)})
	if err != nil {
		t.Fatal(err)
	}
	conn.Close()
	expectText(t, runClient(t, "tcp://token:"+token+"@"+node.OpenWire, "", "receive", "orders.eu", "--count", "1"), "one")
	request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, node.URL("/api/v1/whoami"), nil)
	request.Header.Set("Authorization", "Bearer "+token)
	expectText(t, fetchText(http.DefaultClient, request), "200", `"name":"auth|ann"`, `"groups":["shop"]`, `"admin":false`)

	forger := provider{&mockoidc.MockOIDC{Server: p.Server}, t}
	forger.Keypair, _ = mockoidc.RandomKeypair(2048)
	for bad, refusal := range map[string]string{
		p.token(-time.Hour, nil):                                      "expired",
		p.token(time.Hour, jwt.MapClaims{"exp": nil}):                 "not valid",
		p.token(time.Hour, jwt.MapClaims{"aud": "payroll"}):           "payroll",
		p.token(time.Hour, jwt.MapClaims{"iss": "https://x.example"}): "different provider",
		p.token(time.Hour, jwt.MapClaims{"realm": nil}):               "none of the groups",
		p.token(time.Hour, jwt.MapClaims{"sub": "root"}):              "name of a local user",
		p.token(time.Hour, jwt.MapClaims{"sub": "(collector)"}):       "name of a local user",
		forger.token(time.Hour, nil):                                  "signature",
		"eyJhbGciOiJub25lIn0." + strings.Split(token, ".")[1] + ".":   "not valid",
	} {
		expectText(t, refusalOf(t, node, "", bad), "login refused", refusal)
	}

	// The keys are known by now, so tokens outlast the provider.
	if err := p.Shutdown(); err != nil {
		t.Fatal(err)
	}
	expectText(t, refusalOf(t, node, "", token), "<nil>")
	expectText(t, refusalOf(t, node, "", forger.token(time.Hour, nil)), "cannot be asked")
	late := p.node(tokenFlags...)
	expectText(t, refusalOf(t, late, "", token), "cannot be asked")
	dialAs(t, late, "root")
}

func TestAConnectionEndsWithItsTokenUnlessThatIsRenewed(t *testing.T) {
	t.Parallel()
	p := startProvider(t)
	node := p.node(tokenFlags...)
	long := p.token(time.Hour, nil)
	dial := func(token string) *stomptest.Client { return stomptest.Dial(t, node.STOMP, "passcode", token) }
	other := dial(long)
	other.Post(stomptest.Message("/queue/$token", p.token(time.Hour, jwt.MapClaims{"sub": "bob"})))
	expectError(t, other, `the new token is for "bob"`)

	short := p.token(8*time.Second, nil)
	lapsing, renewed := dial(short), dial(short)
	renewed.Send("/queue/$token", long+"\n")
	conn, err := amqp.Dial(amqptest.Context(t), "amqp://"+node.AMQP, &amqp.ConnOptions{SASLType: amqp.SASLTypePlain("ann", short)})
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	sendOverAMQP := func(to, body string) {
		session, err := conn.NewSession(amqptest.Context(t), nil)
		var sender *amqp.Sender
		if err == nil {
			sender, err = session.NewSender(amqptest.Context(t), to, nil)
		}
		if err == nil {
			err = sender.Send(amqptest.Context(t), &amqp.Message{Value: body}, nil)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	sendOverAMQP("$token", long)

	expectError(t, lapsing, "has expired")
	renewed.Subscribe("/queue/orders.eu")
	sendOverAMQP("orders.eu", "still here")
	renewed.ReceiveText("still here")
	if queues := callAs(t, node, "root", "GET /api/v1/queues"); strings.Contains(queues, "$token") {
		t.Errorf("tokens were stored: %s", queues)
	}
}

func TestTheConsoleSignsOnThroughTheProvider(t *testing.T) {
	t.Parallel()
	p := startProvider(t)
	p.AccessTTL = 9 * time.Second // Such a token is refreshed at each request.
	node := p.node("--oidc-client-id", p.ClientID, "--oidc-client-secret", p.ClientSecret, "--oidc-scopes", "groups", "--oidc-user-claim", "preferred_username")
	jar, _ := cookiejar.New(nil)
	visit := func(method, path string) string {
		request, _ := http.NewRequestWithContext(t.Context(), method, node.URL(path), nil)
		return fetchText(&http.Client{Jar: jar}, request)
	}
	p.QueueUser(&mockoidc.MockUser{Subject: "1", PreferredUsername: "cook", Groups: []string{"canteen"}})
	expectText(t, visit("GET", "/login"), "403", "none of the groups", "with a password")
	expectText(t, visit("GET", "/login/callback?code=1&state=forged"), "403", "did not begin")

	groups := []string{"Watch Keepers"}
	for i := range 300 { // These do not fit in one cookie.
		groups = append(groups, fmt.Sprint("department-", i))
	}
	p.QueueUser(&mockoidc.MockUser{Subject: "2", PreferredUsername: "bob", Groups: groups})
	expectText(t, visit("GET", "/login"), "200", "console.js")
	first := visit("GET", "/api/v1/whoami")
	expectText(t, first, `"name":"bob"`, `"monitor":true`)
	harness.Eventually(t, func() error {
		if now := visit("GET", "/api/v1/whoami"); now == first || !strings.Contains(now, `"name":"bob"`) {
			return fmt.Errorf("the token has not been refreshed: %s", now)
		}
		return nil
	})
	expectText(t, visit("GET", "/api/v1/users"), "403")
	visit("POST", "/logout")
	expectText(t, visit("GET", "/api/v1/whoami"), "401")
}
