package policy

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/selector"
)

const (
	// ForwardKey is the one setting whose value is a list.
	ForwardKey = "forward"
	// ForwardSeparator joins the items of that list.
	ForwardSeparator = "; "

	noForwarding = "none"
	maxTargets   = 256
)

// Forwarding is the value of one policy's forward setting.
type Forwarding struct {
	targets []target
}

// target is a destination that gets copies, perhaps only of the messages that a selector picks.
type target struct {
	template  message.Address
	condition string
	selector  *selector.Selector
}

var (
	// listItem is the text up to the next semicolon that is outside a selector's strings and quoted names.
	listItem = regexp.MustCompile(`(?:[^;]*?\s(?i:where)\b(?:[^;'"]|'[^']*'?|"[^"]*"?)*)|[^;]+`)
	where    = regexp.MustCompile(`(?i)\s+where\b`)
)

func parseForwarding(text string) (*Forwarding, error) {
	f := &Forwarding{}
	if strings.EqualFold(strings.TrimSpace(text), noForwarding) {
		return f, nil
	}
	for _, item := range listItem.FindAllString(text, -1) {
		item = strings.TrimSpace(item)
		if item == "" {
			continue
		}
		t, err := parseTarget(item)
		if err != nil {
			return nil, err
		}
		f.targets = append(f.targets, t)
	}
	switch {
	case len(f.targets) == 0:
		return nil, errors.New("it names no destination: write it like queue://a; topic://b, or none")
	case len(f.targets) > maxTargets:
		return nil, fmt.Errorf("%d destinations are too many: the most is %d", len(f.targets), maxTargets)
	}
	return f, nil
}

func parseTarget(item string) (t target, err error) {
	parts := where.Split(item, 2)
	name := parts[0]
	t.template = readAddress(name)
	switch err := t.template.Check(); {
	case err != nil:
		return t, fmt.Errorf("%w (a semicolon separates the destinations here)", err)
	case !takesCopies(t.template):
		return t, fmt.Errorf("%.100q does not name one ordinary queue or topic", name)
	case strings.ContainsAny(name, "=<'\"") || strings.Contains(t.template.Name(), "://"):
		return t, fmt.Errorf("%.100q is not one destination: write it like queue://a; topic://b where region = 'EU'", name)
	case hasUnknownPlaceholder(name):
		return t, unknownPlaceholder(name)
	case len(parts) == 1:
		return t, nil
	}
	t.condition = strings.TrimSpace(parts[1])
	if t.condition == "" {
		return t, fmt.Errorf("%.100q lacks a selector after where", item)
	}
	t.selector, err = selector.Compile(t.condition)
	if err != nil {
		return t, fmt.Errorf("for %s: %w", t.template, err)
	}
	return t, nil
}

// takesCopies leaves out whatever a client could not send to, or the broker would take as a request.
func takesCopies(a message.Address) bool {
	return a.Check() == nil && a.CanBeDeclared() && !a.IsPattern()
}

func (f *Forwarding) String() string {
	if len(f.targets) == 0 {
		return noForwarding
	}
	items := make([]string, len(f.targets))
	for i, t := range f.targets {
		items[i] = string(t.template)
		if t.condition != "" {
			items[i] += " where " + t.condition
		}
	}
	return strings.Join(items, ForwardSeparator)
}
