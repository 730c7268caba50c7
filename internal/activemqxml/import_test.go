package activemqxml

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/pflag"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"

	"github.com/sluicemq/sluice/internal/config"
)

var (
	comments = regexp.MustCompile(`(?m)^#.*\n|^\n`)
	hashes   = regexp.MustCompile(`pbkdf2-\S+`)
)

// imported returns the settings without comments and hashes, and the notes. The settings must be ones that a node takes.
func imported(t *testing.T, xml string) (settings, notes string) {
	t.Helper()
	text, all, err := Import(strings.NewReader(xml), "testdata")
	if err != nil {
		t.Fatal(err)
	}
	if strings.Contains(string(text), "secret") {
		t.Errorf("a password is shown:\n%s", text)
	}
	path := filepath.Join(t.TempDir(), "sluice.yaml")
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	config.AddFlags(flags, config.Node)
	if err := errors.Join(os.WriteFile(path, text, 0o600), flags.Set("config", path)); err != nil {
		t.Fatal(err)
	}
	if _, err := config.Load(flags); err != nil {
		t.Errorf("%v, in:\n%s", err, text)
	}
	return hashes.ReplaceAllString(comments.ReplaceAllString(string(text), ""), "HASH"), fmt.Sprint(all)
}

func read(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("testdata", name))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func expect(t *testing.T, text string, pieces ...string) {
	t.Helper()
	for _, piece := range pieces {
		if !strings.Contains(text, piece) {
			t.Errorf("%q is missing from:\n%s", piece, text)
		}
	}
}

func TestAFileReadsTheSameHoweverItWasSaved(t *testing.T) {
	xml, want := read(t, "activemq.xml"), read(t, "sluice.yaml")
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.Replace(xml, "UTF-8", "UTF-16", 1))
	latin1, _ := charmap.ISO8859_1.NewEncoder().String(strings.Replace(xml, "UTF-8", "ISO-8859-1", 1))
	for name, saved := range map[string]string{
		"clean": xml, "Windows": "\ufeff" + strings.ReplaceAll(xml, "\n", "\r\n"), "UTF-16": utf16, "Latin-1": latin1,
	} {
		settings, notes := imported(t, saved)
		if settings != want {
			t.Errorf("%s gives:\n%s", name, settings)
		}
		expect(t, notes, `line 12: memoryLimit of <policyEntry queue=">">`, "line 31: <networkConnectors>", "Sluice does not speak mqtt")
		if n := strings.Count(notes, "line "); n != 3 {
			t.Errorf("%s gives %d notes: %s", name, n, notes)
		}
	}
}

func broker(content string) string {
	return `<broker>` + content + `<transportConnectors><transportConnector uri="tcp://0.0.0.0:61616"/></transportConnectors></broker>`
}

func TestOnlyABrokerWithoutLoginsLetsAnybodyIn(t *testing.T) {
	settings, notes := imported(t, broker(""))
	expect(t, settings, "allow-anonymous: true", "http: 127.0.0.1:8161", "stomp: 127.0.0.1:61613")
	expect(t, notes, "lets anybody in")
	for _, plugin := range []string{`<jaasAuthenticationPlugin configuration="ldap"/>`, `<bean class="com.example.Logins"/>`} {
		if settings, _ := imported(t, broker("<plugins>"+plugin+"</plugins>")); strings.Contains(settings, "allow-anonymous") {
			t.Errorf("%s gives:\n%s", plugin, settings)
		}
	}
}

func TestRightsThatCannotBeReadAreNotGiven(t *testing.T) {
	settings, notes := imported(t, broker(`<plugins>
		<simpleAuthenticationPlugin><users><authenticationUser username="app" password="${absent}" groups="admins"/></users></simpleAuthenticationPlugin>
		<authorizationPlugin><map><cachedLDAPAuthorizationMap/></map></authorizationPlugin></plugins>`))
	expect(t, settings, "users:\n  - name: app\n    send: ['temp-queue://>', 'temp-topic://>']\n")
	expect(t, notes, "${absent}", `give the user "app" a password`, "<authorizationPlugin>", "give one admin: true")
}

func TestACompositeThatLostATargetKeepsItsMessages(t *testing.T) {
	settings, _ := imported(t, broker(`<compositeQueue name="in"><forwardTo><queue physicalName="a"/><queue physicalName="${absent}"/></forwardTo></compositeQueue>`))
	expect(t, settings, "forward: queue://a\n    forward-only: false")
}

func TestASelectorAwareVirtualTopicIsNamedAsNotCarriedOver(t *testing.T) {
	_, notes := imported(t, broker(`<virtualTopic name="VirtualTopic.>" selectorAware="true"/>`))
	expect(t, notes, "each queue gets every message")
}

func TestBadInputIsRefusedWithItsCause(t *testing.T) {
	for xml, cause := range map[string]string{
		"":                                       "no <broker>",
		"<configuration><core/></configuration>": "no <broker>",
		"<broker>\n<a uri='x?a=1&b=2'/></broker>": "line 2",
		"<broker>\n\n<plugins></broker>":          "line 3",
		strings.Repeat("<a>", 1000):               "nest deeper",
		strings.Repeat(" ", MaxSize+1):            "longer than 16 MiB",
	} {
		if _, _, err := Import(strings.NewReader(xml), "."); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%.40q gives %v, want %q", xml, err, cause)
		}
	}
}
