package config

import (
	"errors"

	"github.com/sluicemq/sluice/internal/access/directory"
	"github.com/sluicemq/sluice/internal/access/openid"
	"github.com/sluicemq/sluice/internal/failover"
)

// External is the settings of the other systems that vouch for users.
type External struct {
	LDAP    directory.Config
	OIDC    openid.Config
	LoginCA string
}

var externalSettings = []setting{
	many("ldap-url", servers, "check the passwords of users who are not local at `URL`, such as ldaps://ldap.example.com, or the first of a list that answers",
		func(lists []string) ([]directory.Server, error) { return failover.Parse(lists, directory.ParseServer) },
		func(c *Config) *[]directory.Server { return &c.LDAP.Servers }),
	one("ldap-base", servers, "", "look for users below `DN`",
		directory.ParseDN, func(c *Config) *string { return &c.LDAP.Base }),
	one("ldap-group-base", servers, "", "look for groups below `DN` (default: that of --ldap-base)",
		directory.ParseDN, func(c *Config) *string { return &c.LDAP.GroupBase }),
	one("ldap-bind-dn", servers, "", "search the directory as `DN` (default: anonymously)",
		verbatim, func(c *Config) *string { return &c.LDAP.BindDN }),
	one("ldap-bind-password", servers, "", "give `TEXT` as its password; set it in the file or the variable, since others can read flags",
		verbatim, func(c *Config) *string { return &c.LDAP.BindPassword }),
	one("ldap-user-filter", servers, "(|(uid={user})(sAMAccountName={user}))", "find a user's entry by `FILTER`",
		directory.ParseFilter, func(c *Config) *string { return &c.LDAP.UserFilter }),
	one("ldap-group-filter", servers, "(|(member={dn})(uniqueMember={dn})(memberUid={user}))", "find a user's groups by `FILTER`",
		directory.ParseFilter, func(c *Config) *string { return &c.LDAP.GroupFilter }),

	one("oidc-issuer", servers, "", "take the tokens of the OpenID Connect provider at `URL` in place of passwords",
		openid.ParseIssuer, func(c *Config) *string { return &c.OIDC.Issuer }),
	many("oidc-audience", servers, "take tokens that are meant for `NAME`, besides those for --oidc-client-id; repeat for more",
		verbatim, func(c *Config) *[]string { return &c.OIDC.Audiences }),
	one("oidc-user-claim", servers, "sub", "take a user's name from `CLAIM`",
		verbatim, func(c *Config) *string { return &c.OIDC.UserClaim }),
	one("oidc-groups-claim", servers, "groups", "take a user's groups from `CLAIM`, which may be a path such as realm_access.roles",
		verbatim, func(c *Config) *string { return &c.OIDC.GroupsClaim }),
	one("oidc-client-id", servers, "", "sign users on to the console as the provider's client `ID`",
		verbatim, func(c *Config) *string { return &c.OIDC.ClientID }),
	one("oidc-client-secret", servers, "", "give `TEXT` as that client's secret; set it in the file or the variable, since others can read flags",
		verbatim, func(c *Config) *string { return &c.OIDC.ClientSecret }),
	many("oidc-scopes", servers, "ask for `SCOPE` at a sign-on, besides openid, profile and email; repeat for more",
		verbatim, func(c *Config) *[]string { return &c.OIDC.Scopes }),

	one("login-ca", servers, "", "trust the authorities in `FILE` for the directory and the provider (default: the system's)",
		verbatim, func(c *Config) *string { return &c.LoginCA }),
}

// CheckExternal refuses settings that lack another.
func (e *External) CheckExternal() error {
	hasAudience := e.OIDC.ClientID != "" || e.OIDC.Audiences != nil
	switch {
	case (e.LDAP.Servers != nil) != (e.LDAP.Base != ""):
		return errors.New("--ldap-url and --ldap-base need each other: give the directory's address, and a DN such as dc=example,dc=com")
	case (e.LDAP.BindDN != "") != (e.LDAP.BindPassword != ""):
		return errors.New("--ldap-bind-dn and --ldap-bind-password need each other")
	case e.OIDC.Issuer != "" && !hasAudience:
		return errors.New("--oidc-issuer needs --oidc-audience or --oidc-client-id, or a token for any other application would do")
	case e.OIDC.Issuer == "" && hasAudience:
		return errors.New("tokens are not taken without --oidc-issuer: give the provider's address too")
	}
	return nil
}
