package integration_test

import (
	"fmt"
	"net"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/Azure/go-amqp"

	"github.com/sluicemq/sluice/integration/amqptest"
	"github.com/sluicemq/sluice/integration/harness"
	"github.com/sluicemq/sluice/integration/stomptest"
)

// The directory shows its entries only to the account for searches, as most do.
const slapdConfig = `include /etc/ldap/schema/core.schema
include /etc/ldap/schema/cosine.schema
include /etc/ldap/schema/nis.schema
TLSCertificateFile %[2]s
TLSCertificateKeyFile %[2]s
allow bind_anon_dn
database ldif
directory %[1]s
suffix dc=example
access to * by dn.exact=uid=search,dc=example read by * auth
`

const directoryGroups = `dn: cn=shop,dc=example
objectClass: groupOfNames
member: uid=ann,dc=example
member: uid=root,dc=example

dn: cn=Watch Keepers,dc=example
objectClass: posixGroup
gidNumber: 1
memberUid: ann
memberUid: bob
memberUid: o'neil

dn: cn=canteen,dc=example
objectClass: groupOfNames
member: uid=cook,dc=example
`

// startDirectory runs OpenLDAP at a plain address and at one with TLS.
func startDirectory(t *testing.T, authority *identity) (slapd *harness.Process, plain, secure string) {
	harness.Need(t, "slapd", "/usr/sbin/slapd", "-VV")
	entries := "dn: dc=example\nobjectClass: domain\n\n"
	for _, name := range []string{"search", "ann", "bob", "cook", "root", "o'neil"} {
		entries += fmt.Sprintf("dn: uid=%s,dc=example\nobjectClass: account\nobjectClass: simpleSecurityObject\nuserPassword: %s\n\n", name, passwordOf(name))
	}
	config := harness.File(t, fmt.Sprintf(slapdConfig, t.TempDir(), issue(t, authority, "localhost").file))
	if load := harness.StartProgram(t, "/usr/sbin/slapadd", entries+directoryGroups, "-f", config); load.Wait() != 0 {
		t.Fatal(load.Stderr())
	}
	plain, secure = harness.FreeAddress(t), harness.FreeAddress(t)
	slapd = harness.StartProgram(t, "/usr/sbin/slapd", "", "-d", "0", "-f", config, "-h", "ldap://"+plain+" ldaps://"+secure)
	dialSocket(t, secure)
	return slapd, "ldap://" + plain, "ldaps://" + secure
}

func directoryFlags(url string, more ...string) []string {
	return append([]string{"--ldap-url", url, "--ldap-base", "dc=example", "--ldap-bind-dn", "uid=search,dc=example",
		"--ldap-bind-password", passwordOf("search")}, more...)
}

func withGroups(t *testing.T) string {
	return harness.File(t, usersSection("root, admin: true")+
		"  - {name: 'group:shop', send: orders.>, receive: orders.>}\n  - {name: 'group:Watch Keepers', monitor: true}\n")
}

// refusalOf logs in over STOMP, and returns the error or "<nil>".
func refusalOf(t *testing.T, s *harness.Server, name, password string) string {
	_, err := stomptest.LogIn(dialSocket(t, s.STOMP), "login", name, "passcode", password)
	return fmt.Sprint(err)
}

func TestADirectorysGroupsGiveRights(t *testing.T) {
	t.Parallel()
	authority := issue(t, nil, "authority")
	_, _, secure := startDirectory(t, authority)
	node := harness.Node(t, "--config", withGroups(t))
	front := harness.Gateway(t, node, directoryFlags("ldaps://"+harness.FreeAddress(t)+","+secure, "--login-ca", authority.file)...)

	ann := stomptest.Dial(t, front.STOMP, "login", "Ann", "passcode", passwordOf("ann"))
	ann.Subscribe("/queue/orders.eu")
	ann.Send("/queue/orders.eu", "mine")
	ann.ReceiveText("mine")
	expectText(t, callAs(t, node, "root", "GET /api/v1/connections"), `"user":"ann"`)
	expectText(t, callAs(t, front, "ann", "GET /api/v1/whoami"), `"monitor":true`, `"send":["orders.\u003e"]`)
	expectText(t, callAs(t, front, "bob", "GET /api/v1/users"), "403", "lacks the admin role")
	bob := dialAs(t, front, "bob")
	bob.Post(stomptest.Message("/queue/orders.eu", "not mine"))
	expectError(t, bob, "to a group of that user with `sluice user grant group")
	expectText(t, callAs(t, front, "o'neil", "GET /api/v1/whoami"), `"name":"o'neil"`)
	conn, err := amqp.Dial(amqptest.Context(t), "amqp://"+front.AMQP, &amqp.ConnOptions{SASLType: amqp.SASLTypePlain("ann", passwordOf("ann"))})
	if err != nil {
		t.Fatal(err)
	}
	conn.Close()

	for _, c := range []struct{ name, password, refusal string }{
		{"ann", "guess", "is wrong"},
		{"ann", "", "needs a user name and a password"},
		{"a*", passwordOf("ann"), "is wrong"},
		{"group:shop", passwordOf("ann"), "is wrong"},
		{"cook", passwordOf("cook"), "none of the groups"},
		{"ROOT", passwordOf("root"), "name of a local user"},
		{"\uff52oot", passwordOf("root"), "name of a local user"},
	} {
		expectText(t, refusalOf(t, front, c.name, c.password), c.refusal)
	}
	expectText(t, refusalOf(t, harness.Gateway(t, node, directoryFlags(secure)...), "ann", passwordOf("ann")), "directory could not check")

	expectText(t, runAs(t, node, "root", "", "user", "add", "group:canteen", "--admin"), "LDAP or token", "status 0")
	awaitOutput(t, []string{"<nil>"}, func() string { return refusalOf(t, front, "cook", passwordOf("cook")) })
	expectText(t, runAs(t, front, "cook", "", "user", "remove", "root"), "last admin", "status 1")
	expectText(t, runAs(t, front, "cook", "", "user", "revoke", "group:shop", "--receive", "orders.>"), "status 0")
	expectError(t, ann, "was revoked")
}

func TestAFrozenDirectoryStallsNoOtherLogin(t *testing.T) {
	t.Parallel()
	slapd, plain, _ := startDirectory(t, issue(t, nil, "authority"))
	node := harness.Node(t, directoryFlags(plain, "--config", withGroups(t))...)
	dialAs(t, node, "ann")
	slapd.Signal(syscall.SIGSTOP)
	defer slapd.Signal(syscall.SIGCONT)
	var waiting []net.Conn
	for i := range 40 {
		socket := dialSocket(t, node.STOMP)
		fmt.Fprintf(socket, "CONNECT\nlogin:user%d\npasscode:guess\n\n\x00", i)
		waiting = append(waiting, socket)
	}
	dialAs(t, node, "root").Send("/queue/a", "")
	dialAs(t, node, "ann").Send("/queue/orders.eu", "")
	expectText(t, answerTo(waiting[0], ""), "ERROR", "try again later")
	node.AwaitLog("has not answered")
	if strings.Contains(node.Stderr(), "s3cret") {
		t.Error("a password is in the log")
	}
}

func TestADirectoryWithoutGroupsLeavesNoBrokerOpen(t *testing.T) {
	t.Parallel()
	data := filepath.Join(t.TempDir(), "data")
	expectFailure(t, harness.Run(t, directoryFlags("ldap://127.0.0.1:1", "node", "--data", data, "--stomp", "0", "--amqp", "0", "--http", "0")...), "would give nobody any rights")
}
