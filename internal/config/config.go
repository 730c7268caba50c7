// Package config turns flags, SLUICE_* variables and a YAML file into one checked Config. Each setting is
// defined once, in settings.go, and has the same name and spelling in all three. A flag wins over a
// variable, a variable over the file, and the file over a profile, which is another such file.
//
// Loading changes nothing outside the process. Each error is one line that says where the fault is.
package config

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/pflag"
)

const fileFlag = "config"

// AddFlags gives a command --config and the flags of the settings that it uses.
func AddFlags(flags *pflag.FlagSet, command Command) {
	flags.SortFlags = false
	flags.String(fileFlag, "", "read settings and policies from this YAML `FILE`")
	for _, s := range settings {
		switch {
		case s.commands&command == 0:
		case s.toggle:
			flags.Bool(s.key, false, s.usage)
		case s.list:
			flags.StringArray(s.key, nil, s.usage)
		default:
			flags.String(s.key, s.fallback, s.usage)
		}
	}
}

// sources is what a Config is made from, besides the environment.
type sources struct {
	flags   *pflag.FlagSet
	path    string
	file    []byte
	profile string
}

// Load reads the file, the environment and the flags, which AddFlags defined and which are parsed.
func Load(flags *pflag.FlagSet) (*Config, error) { return sources{flags: flags}.reload() }

// Reload is Load with the file as it is now, and with c's profile.
func (c *Config) Reload() (*Config, error) { return c.sources.reload() }

func (from sources) reload() (c *Config, err error) {
	if _, path := override(from.flags, setting{key: fileFlag}); len(path) > 0 {
		from.path = path[0]
		from.file, err = os.ReadFile(from.path)
		if err != nil {
			return nil, fmt.Errorf("cannot read the config file: %w", err)
		}
	}
	return from.load()
}

// blank returns a Config in which nothing is set, not even the defaults.
func blank() *Config {
	return &Config{Clients: map[string]*Listener{}, written: map[string][]string{}}
}

func (from sources) load() (*Config, error) {
	c := blank()
	c.sources = from
	for _, s := range settings {
		if s.fallback != "" {
			if err := c.assign(s, []string{s.fallback}); err != nil {
				return nil, fmt.Errorf("the default of %s: %w", s.key, err)
			}
		}
	}
	if err := c.readProfile(from.profile); err != nil {
		return nil, fmt.Errorf("the profile: %w", err)
	}
	ofProfile := c.Policies
	if err := c.read(from.file); err != nil {
		return nil, fmt.Errorf("%s: %w", from.path, err)
	}
	c.PoliciesFromProfile = c.Policies != nil && c.Policies == ofProfile
	for _, s := range settings {
		if source, values := override(from.flags, s); len(values) > 0 {
			if err := c.assign(s, values); err != nil {
				return nil, fmt.Errorf("%s: %w", source, err)
			}
		}
	}
	c.derive()
	return c, nil
}

// File is the path of the config file, or empty.
func (c *Config) File() string { return c.sources.path }

// Changed lists the settings of a command that are written differently in next, and that need a restart.
func (c *Config) Changed(next *Config, command Command) []string {
	var keys []string
	for _, s := range settings {
		if s.commands&command != 0 && !slices.Contains(liveKeys, s.key) && !slices.Equal(c.written[s.key], next.written[s.key]) {
			keys = append(keys, s.key)
		}
	}
	return keys
}

// MisspeltVariables warns of SLUICE_* variables that are one slip away from a setting. They cannot be errors,
// because the prefix is not ours alone: Kubernetes, for one, sets SLUICE_PORT for a service named sluice.
func MisspeltVariables() []string {
	known := []string{variable(fileFlag)}
	for _, s := range settings {
		known = append(known, variable(s.key))
	}
	var warnings []string
	for _, entry := range os.Environ() {
		name, _, _ := strings.Cut(entry, "=")
		if right, distance := nearest(name, known); distance <= 1 && name != right {
			warnings = append(warnings, fmt.Sprintf("%s is no setting and is ignored: did you mean %s?", name, right))
		}
	}
	return warnings
}

func (c *Config) assign(s setting, values []string) error {
	if slices.Contains(values, "") {
		return errNoValue
	}
	c.written[s.key] = values
	return s.set(c, values)
}

// override finds a setting among the flags or else in the environment, where an empty variable counts as none.
func override(flags *pflag.FlagSet, s setting) (source string, values []string) {
	if flag := flags.Lookup(s.key); flag != nil && flag.Changed {
		if list, ok := flag.Value.(pflag.SliceValue); ok {
			return "--" + s.key, list.GetSlice()
		}
		return "--" + s.key, []string{flag.Value.String()}
	}
	source = variable(s.key)
	switch text := strings.TrimSpace(os.Getenv(source)); {
	case text == "":
		return source, nil
	case s.list:
		return source, strings.Fields(text)
	default:
		return source, []string{text}
	}
}

func variable(key string) string {
	return "SLUICE_" + strings.ToUpper(strings.ReplaceAll(key, "-", "_"))
}
