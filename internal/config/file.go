package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/sluicemq/sluice/collector/alert"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/policy"
)

const policiesKey = "policies"

var (
	errNoValue = errors.New("it has no value: give it one or leave it out")

	patternKeys = map[string]message.Scheme{"queue": message.Queue, "topic": message.Topic}

	// slips are common causes of invalid YAML, which the parser's own words do not name.
	slips = []struct {
		line   *regexp.Regexp
		advice string
	}{
		{regexp.MustCompile(`^[^#]*: +(\*[.\s]|\*$|\[[0-9a-fA-F:]+\]:|\{name\}\S)`), "put a value that begins with *, [ or { in quotes"},
		{regexp.MustCompile(`^ *\t\s*[^#\s]`), "indent with spaces, not tabs"},
		{regexp.MustCompile(`^[^#]*\x{a0}`), "replace the no-break space with a plain one"},
		{regexp.MustCompile("^```"), "remove the Markdown fence"},
	}
)

// entry is a key of a YAML mapping with its value.
type entry struct {
	key   string
	line  int
	value *yaml.Node
}

func (e entry) fault(err error) error { return fmt.Errorf("line %d: %s: %w", e.line, e.key, err) }

func (c *Config) read(data []byte) error {
	root, err := document(data)
	if err != nil {
		return err
	}
	var keys []string
	for _, s := range settings {
		keys = append(keys, s.key)
	}
	entries, err := entriesOf(root, append(keys, usersKey, policiesKey, alertsKey))
	if err != nil {
		return err
	}
	for _, e := range entries {
		switch e.key {
		case usersKey:
			c.users, err = readUsers(e)
		case policiesKey:
			c.Policies, err = readPolicies(e)
		case alertsKey:
			c.Alerts, err = readAlerts(e)
		default:
			err = c.readSetting(settings[slices.Index(keys, e.key)], e)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// document parses the file's one YAML document. A file with nothing in it gives an empty node.
func document(data []byte) (*yaml.Node, error) {
	root := &yaml.Node{}
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var next yaml.Node
		switch err := decoder.Decode(&next); {
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, syntaxError(data, err)
		case isNull(next.Content[0]):
		case !isNull(root):
			return nil, fmt.Errorf("line %d: a second document begins: remove the ---", next.Line)
		default:
			root = next.Content[0]
		}
	}
}

func syntaxError(data []byte, err error) error {
	for i, line := range bytes.Split(data, []byte("\n")) {
		for _, slip := range slips {
			if slip.line.Match(line) {
				return fmt.Errorf("line %d: %s", i+1, slip.advice)
			}
		}
	}
	return fmt.Errorf("%s (it is not valid YAML)", strings.TrimPrefix(err.Error(), "yaml: "))
}

// entriesOf lists a mapping whose keys must be known and must differ.
func entriesOf(mapping *yaml.Node, known []string) ([]entry, error) {
	if mapping.Kind != yaml.MappingNode && !isNull(mapping) {
		return nil, fmt.Errorf("line %d: expected settings written as key: value", mapping.Line)
	}
	var entries []entry
	for pair := range slices.Chunk(mapping.Content, 2) {
		e := entry{pair[0].Value, pair[0].Line, resolve(pair[1])}
		if !slices.Contains(known, e.key) {
			return nil, fmt.Errorf("line %d: unknown setting %q: %s", e.line, e.key, advice(e.key, known))
		}
		if i := slices.IndexFunc(entries, func(earlier entry) bool { return earlier.key == e.key }); i >= 0 {
			return nil, e.fault(fmt.Errorf("it is set on line %d already", entries[i].line))
		}
		entries = append(entries, e)
	}
	return entries, nil
}

func advice(key string, known []string) string {
	if slices.Contains(policyKeys(), key) {
		return "it belongs in an entry under " + policiesKey
	}
	if slices.Contains(alert.Keys(), key) {
		return "it belongs in an entry under " + alertsKey
	}
	return Suggest(key, known)
}

func (c *Config) readSetting(s setting, e entry) error {
	values, err := scalars(e.value, s.list)
	if err == nil {
		err = c.assign(s, values)
	}
	if err != nil {
		return e.fault(err)
	}
	return nil
}

// scalars reads one value or, where a list is allowed, several.
func scalars(value *yaml.Node, list bool) (texts []string, err error) {
	nodes := []*yaml.Node{value}
	if list && value.Kind == yaml.SequenceNode {
		nodes = value.Content
	}
	for _, node := range nodes {
		text, err := scalar(resolve(node))
		if err != nil {
			return nil, err
		}
		texts = append(texts, text)
	}
	return texts, nil
}

// PoliciesOf checks the text of a config file, and returns its policies.
func PoliciesOf(text string) (*policy.Set, error) {
	c := blank()
	err := c.read([]byte(text))
	if err == nil && c.Policies == nil {
		err = errors.New("it has no policies section: to remove them all, write `policies: []`")
	}
	return c.Policies, err
}

func policyKeys() []string { return append([]string{"queue", "topic"}, policy.Keys()...) }

func readPolicies(section entry) (*policy.Set, error) {
	if section.value.Kind != yaml.SequenceNode && !isNull(section.value) {
		return nil, section.fault(errors.New(`expected a list whose entries begin "- queue: PATTERN" or "- topic: PATTERN"`))
	}
	var set policy.Set
	for _, item := range section.value.Content {
		p, err := readPolicy(resolve(item))
		if err != nil {
			return nil, err
		}
		set, err = set.With(p)
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", item.Line, err)
		}
	}
	return &set, nil
}

func readPolicy(item *yaml.Node) (p policy.Policy, err error) {
	entries, err := entriesOf(item, policyKeys())
	if err != nil {
		return p, err
	}
	isPattern := func(e entry) bool { return patternKeys[e.key] != "" }
	rest := slices.DeleteFunc(slices.Clone(entries), isPattern)
	if len(entries)-len(rest) != 1 {
		return p, fmt.Errorf(`line %d: a policy needs either "queue: PATTERN" or "topic: PATTERN"`, item.Line)
	}
	pattern := entries[slices.IndexFunc(entries, isPattern)]
	address, err := readPattern(patternKeys[pattern.key], pattern.value)
	if err == nil {
		p, err = policy.New(address)
	}
	if err != nil {
		return p, pattern.fault(err)
	}
	for _, e := range rest {
		texts, err := scalars(e.value, e.key == policy.ForwardKey)
		if err == nil {
			err = p.Set(e.key, strings.Join(texts, policy.ForwardSeparator))
		}
		if err != nil {
			return p, e.fault(err)
		}
	}
	return p, nil
}

func readPattern(scheme message.Scheme, node *yaml.Node) (message.Address, error) {
	if node.Style == yaml.FoldedStyle {
		return "", errors.New(`put the pattern in quotes, as ">": YAML gives a bare > another meaning`)
	}
	name, err := scalar(node)
	if err != nil {
		return "", err
	}
	if scheme == "" {
		return message.Address(name), nil
	}
	// Clients write /queue/orders, and history queue://orders. Taken as names, these would match nothing.
	name = strings.TrimPrefix(name, string(scheme))
	name = strings.TrimPrefix(name, "/"+strings.TrimSuffix(string(scheme), "://")+"/")
	return scheme.Address(name), nil
}

func scalar(node *yaml.Node) (string, error) {
	switch {
	case node.Kind != yaml.ScalarNode:
		return "", errors.New("expected one value, not a list or a section")
	case isNull(node):
		return "", errNoValue
	}
	return node.Value, nil
}

func isNull(node *yaml.Node) bool { return node.ShortTag() == "!!null" }

func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}
