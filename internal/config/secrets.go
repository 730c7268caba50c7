package config

import (
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Hidden stands for a secret in a profile that is shown.
const Hidden = "(hidden)"

// Secrets are known by their look rather than by a list, so that a new setting is hidden without being listed.
const (
	secretKey = `(?i:secret|password|token|webhook)[\w-]*`
	// secretValue is an address with a login or with parameters.
	secretValue = `://.*[@?]|:\S*@`
)

var (
	isSecretKey   = regexp.MustCompile(secretKey).MatchString
	isSecretValue = regexp.MustCompile(secretValue).MatchString
	// secretInComment finds a setting that has been commented out.
	secretInComment = regexp.MustCompile(`(` + secretKey + `["']?\s*[:=] *).+|\S*(?:` + secretValue + `)\S*`)
)

// HideSecrets returns a config file's text as it may be shown. One that has secrets is laid out afresh.
func HideSecrets(text string) string {
	root, err := document([]byte(text))
	if err != nil {
		return "# " + Hidden + ", since it is not valid YAML\n"
	}
	if hide(root, false) {
		var out strings.Builder
		encoder := yaml.NewEncoder(&out)
		encoder.SetIndent(2)
		if encoder.Encode(root) != nil {
			return "# " + Hidden + "\n"
		}
		text = out.String()
	}
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		if before, comment, found := strings.Cut(line, "#"); found {
			lines[i] = before + "#" + secretInComment.ReplaceAllString(comment, "${1}"+Hidden)
		}
	}
	return strings.Join(lines, "\n")
}

// hide replaces the secrets in and below a node, or every value if all is set, and reports whether there were any.
func hide(node *yaml.Node, all bool) (found bool) {
	if target := resolve(node); target.Kind == yaml.ScalarNode && (all || isSecretValue(target.Value)) {
		target.SetString(Hidden)
		target.Style = 0
		return true
	} else if target != node && all {
		target.Content = nil // It is a list of secrets that is written under another key.
		return true
	}
	for i, child := range node.Content {
		isKey := node.Kind == yaml.MappingNode && i%2 == 0
		underSecretKey := node.Kind == yaml.MappingNode && !isKey && isSecretKey(node.Content[i-1].Value)
		found = !isKey && hide(child, all || underSecretKey) || found
	}
	return found
}

// findHidden returns the first setting in a node whose value is Hidden, or nil.
func findHidden(node *yaml.Node) *entry {
	isHidden := func(n *yaml.Node) bool { return n.Value == Hidden }
	for i, child := range node.Content {
		if node.Kind == yaml.MappingNode && i%2 == 1 && (isHidden(child) || child.Kind == yaml.SequenceNode && slices.ContainsFunc(child.Content, isHidden)) {
			return &entry{key: node.Content[i-1].Value, line: node.Content[i-1].Line}
		} else if e := findHidden(child); e != nil {
			return e
		}
	}
	return nil
}
