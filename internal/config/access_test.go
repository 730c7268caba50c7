package config_test

import (
	"os"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"github.com/sluicemq/sluice/internal/access"
	"github.com/sluicemq/sluice/internal/config"
)

func seedsOf(t *testing.T, text string) (*[]access.Seed, error) {
	t.Helper()
	t.Chdir(t.TempDir())
	for name, content := range map[string]string{"sluice.yaml": text, "password": "\ufeffs3cret \r\n"} {
		if err := os.WriteFile(name, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	t.Setenv("SLUICE_CONFIG", "sluice.yaml")
	c, err := config.Load(pflag.NewFlagSet("", pflag.ContinueOnError))
	if err != nil {
		return nil, err
	}
	return c.Seeds()
}

func TestUsersAreReadWithTheirPasswordsAndPatterns(t *testing.T) {
	seeds, err := seedsOf(t, "users:\n- name: a\n  password-file: password\n  send: /topic/x.>\n- name: b\n  password: 0012\n  monitor: yes\n")
	if err != nil {
		t.Fatal(err)
	}
	if a, b := (*seeds)[0], (*seeds)[1]; a.Password != "s3cret " || !a.May(access.Send, "topic://x.y") || a.May(access.Send, "queue://x.y") || b.Password != "0012" || !b.Monitor {
		t.Errorf("got %+v", *seeds)
	}
}

func TestAFaultInTheUsersIsNamedWithoutItsPassword(t *testing.T) {
	for users, want := range map[string]string{
		"[{password: s3cret}]":                            `line 1: a user needs "name: NAME"`,
		"[{name: a}, {name: a}]":                          "listed twice",
		"[{name: 'a:b'}]":                                 "cannot name a user",
		"[{name: a, pasword: s3cret}]":                    `did you mean "password"?`,
		"[{name: a, password-hash: s3cret}]":              "sluice user hash",
		`[{name: a, password: "s3cret\n"}]`:               "line break",
		"[{name: a, password: s3cret, password-file: x}]": "give only one",
		"[{name: a, password-file: absent}]":              `password-file of user "a"`,
		"[{name: a, send: 'a.>.b'}]":                      "must come last",
		"[{name: a, send: 'queues://a'}]":                 "unknown scheme",
		"\n- name: a\n  send: >\n":                        "put the pattern in quotes",
	} {
		if _, err := seedsOf(t, "users: "+users); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%s gave %v, want %q", users, err, want)
		}
	}
	if err := config.CheckProfile("users: [{name: a}]"); err == nil {
		t.Error("a profile may have users")
	}
}
