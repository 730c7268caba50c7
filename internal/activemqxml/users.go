package activemqxml

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/internal/access"
)

type user struct {
	Name         string   `yaml:"name"`
	PasswordHash string   `yaml:"password-hash,omitempty"`
	Admin        bool     `yaml:"admin,omitempty"`
	Monitor      bool     `yaml:"monitor,omitempty"`
	Send         []string `yaml:"send,flow,omitempty"`
	Receive      []string `yaml:"receive,flow,omitempty"`
	Manage       []string `yaml:"manage,flow,omitempty"`

	groups []string
}

var temporaries = []string{string(message.TempQueue) + ">", string(message.TempTopic) + ">"}

// hasLogins reports whether the broker has a plugin that may check logins, even one that cannot be carried over.
func hasLogins(broker *element) bool {
	return broker.holds("Authentication") || broker.holds("shiro") || broker.holds("Shiro") ||
		slices.ContainsFunc(broker.children, func(e *element) bool { return e.name == "plugins" && (e.holds("bean") || e.holds("ref")) }) ||
		broker.peek("plugins") != nil
}

func (im *importer) importUsers(broker *element) {
	for _, e := range broker.find("authenticationUser") {
		im.addUser(e, im.text(e, "username", ""), im.exact(e, "password", ""), im.list(e, "groups"))
	}
	for _, plugin := range broker.find("jaasAuthenticationPlugin") {
		im.importJAAS(plugin)
	}
	if len(im.out.Users) == 0 {
		return
	}
	if broker.holds("authorizationPlugin") {
		im.importRights(broker)
	} else {
		for _, u := range im.out.Users {
			u.Admin, u.Monitor = slices.Contains(u.groups, "admins"), true
			u.Send, u.Receive, u.Manage = []string{">"}, []string{">"}, []string{">"}
		}
	}
	for _, u := range im.out.Users {
		if u.Admin {
			*u = user{Name: u.Name, PasswordHash: u.PasswordHash, Admin: true}
		}
	}
	if !slices.ContainsFunc(im.out.Users, func(u *user) bool { return u.Admin }) {
		im.note(broker, "no user has every right: give one admin: true")
	}
}

// addUser stores a hash in place of the password. A user whose password is not known cannot log in until it has one.
func (im *importer) addUser(e *element, name, password string, groups []string) {
	if name == "" || slices.ContainsFunc(im.out.Users, func(u *user) bool { return u.Name == name }) {
		im.note(e, "the user %.100q is left out, since the name is empty or has been used already", name)
		return
	}
	u := &user{Name: name, groups: append(groups, "*")}
	switch err := access.CheckPassword(password); {
	case err != nil:
		im.note(e, "give the user %.100q a password, since %v", name, err)
	case strings.HasPrefix(password, "ENC("):
		im.note(e, "give the user %.100q a password, since it is encrypted here", name)
	default:
		u.PasswordHash = access.Hash(password)
	}
	im.out.Users = append(im.out.Users, u)
}

var (
	jaasComment = regexp.MustCompile(`(?s)/\*.*?\*/|(?m:^\s*//[^\n]*)`)
	jaasFile    = regexp.MustCompile(`jaas\.properties\.(user|group)\s*=\s*"?([^"\s;]+)`)
)

// importJAAS reads the files of a PropertiesLoginModule, which login.config names.
func (im *importer) importJAAS(plugin *element) {
	domain := im.text(plugin, "configuration", "activemq-domain")
	config, err := im.readFile("login.config")
	if err != nil {
		im.note(plugin, "its users are not carried over: %v", err)
		return
	}
	modules := regexp.MustCompile(`(?:^|[\s;])"?` + regexp.QuoteMeta(domain) + `"?\s*\{[^}]*`).Find(jaasComment.ReplaceAll(config, nil))
	files := map[string]string{}
	for _, option := range jaasFile.FindAllSubmatch(modules, -1) {
		files[string(option[1])] = string(option[2])
	}
	if len(files) == 0 || strings.Count(string(modules), "LoginModule") > 1 {
		im.note(plugin, "of the modules that login.config has for %.100q, only a PropertiesLoginModule is carried over", domain)
	}
	if len(files) == 0 {
		return
	}
	groupsOf := map[string][]string{}
	for group, members := range im.readProperties(plugin, cmp.Or(files["group"], "groups.properties")) {
		for _, member := range splitList(members) {
			groupsOf[member] = append(groupsOf[member], group)
		}
	}
	passwords := im.readProperties(plugin, cmp.Or(files["user"], "users.properties"))
	for _, name := range slices.Sorted(maps.Keys(passwords)) {
		im.addUser(plugin, name, passwords[name], groupsOf[name])
	}
}

// importRights gives each user the rights of its groups. ActiveMQ's admin right, which lets a user delete a
// destination, becomes manage.
func (im *importer) importRights(broker *element) {
	for _, e := range broker.find("authorizationEntry") {
		read, write, admin := im.list(e, "read"), im.list(e, "write"), im.list(e, "admin")
		for _, pattern := range im.patterns(e) {
			im.grant(read, access.Receive, string(pattern))
			if !pattern.IsAdvisory() { // ActiveMQ's clients need these rights there for its own sake.
				im.grant(write, access.Send, string(pattern))
				im.grant(admin, access.Manage, string(pattern))
			}
		}
	}
	senders := []string{"*"}
	for _, e := range broker.find("tempDestinationAuthorizationEntry") {
		for len(e.children) > 0 { // The entry is wrapped in an element of the same name.
			e.children[0].read = true
			e = e.children[0]
		}
		senders = im.list(e, "write")
	}
	im.grant(senders, access.Send, temporaries...)
	for _, u := range im.out.Users {
		u.Monitor = slices.Contains(u.Receive, string(message.Topic)+">") // In ActiveMQ, that covers the advisories.
		u.Admin = hasAll(u.Send) && hasAll(u.Receive) && hasAll(u.Manage)
	}
}

func hasAll(patterns []string) bool {
	return slices.Contains(patterns, string(message.Queue)+">") && slices.Contains(patterns, string(message.Topic)+">")
}

func (im *importer) grant(groups []string, right access.Right, patterns ...string) {
	for _, u := range im.out.Users {
		if !slices.ContainsFunc(groups, func(group string) bool { return slices.Contains(u.groups, group) }) {
			continue
		}
		held := map[access.Right]*[]string{access.Send: &u.Send, access.Receive: &u.Receive, access.Manage: &u.Manage}[right]
		for _, pattern := range patterns {
			if !slices.Contains(*held, pattern) {
				*held = append(*held, pattern)
			}
		}
	}
}
