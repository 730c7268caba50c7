package activemqxml

import (
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/policy"
)

// entry is one item of a config file's policies.
type entry struct {
	pattern  message.Address
	source   *element
	settings settings
}

// settings has the values of a policy's keys, as a user would write them.
type settings map[string]string

// MarshalYAML puts the pattern first.
func (e *entry) MarshalYAML() (any, error) {
	node := &yaml.Node{Kind: yaml.MappingNode}
	add := func(key, value string) {
		node.Content = append(node.Content, &yaml.Node{Kind: yaml.ScalarNode, Value: key}, &yaml.Node{Kind: yaml.ScalarNode, Value: value})
	}
	add(strings.TrimSuffix(string(e.pattern.Scheme()), "://"), e.pattern.Name())
	node.Content[1].Tag = "!!str" // A name such as null is then quoted.
	for _, key := range policy.Keys() {
		if value, given := e.settings[key]; given {
			add(key, value)
		}
	}
	return node, nil
}

// patterns reads the queue and topic attributes of an entry. Each may list several names.
func (im *importer) patterns(e *element) (patterns []message.Address) {
	for _, name := range im.list(e, "queue") {
		patterns = append(patterns, message.Queue.Address(name))
	}
	for _, name := range im.list(e, "topic") {
		patterns = append(patterns, message.Topic.Address(name))
	}
	return slices.DeleteFunc(patterns, func(pattern message.Address) bool {
		err := pattern.Check()
		if err != nil {
			im.note(e, "%v", err)
		}
		return err != nil
	})
}

// addExclusive adds the entries of one of ActiveMQ's maps. There only the most specific entry applies to a destination,
// while Sluice merges all that match. So each entry here undoes what a broader one sets and it does not.
func (im *importer) addExclusive(entries []*entry) {
	var broad []*entry
	for _, e := range entries {
		if e.pattern.IsPattern() {
			broad = append(broad, e)
		}
	}
	for _, e := range entries {
		all := settings{}
		for _, other := range broad {
			if other.pattern.Matches(e.pattern) && other.pattern.IsAdvisory() == e.pattern.IsAdvisory() {
				for key := range other.settings {
					all[key] = defaults[key]
				}
			}
		}
		maps.Copy(all, e.settings)
		im.add(e.source, e.pattern, all)
	}
}

// defaults has Sluice's default for each setting that a policyEntry may give or leave out.
var defaults = settings{
	"max-bytes": "0", "dead-letter-queue": "ActiveMQ.DLQ", "remove-idle-after": "0", "retain": "0", "slow-subscriber": "close",
	"advise-delivered": "false", "advise-consumed": "false", "advise-no-consumer": "false",
}

// add merges settings into the pattern's entry, and notes those that Sluice refuses.
func (im *importer) add(source *element, pattern message.Address, given settings) {
	for _, key := range slices.Sorted(maps.Keys(given)) {
		check, err := policy.New(pattern)
		if err == nil {
			err = check.Set(key, given[key])
		}
		if err != nil {
			im.note(source, "it would need %s, which is refused: %v", key, err)
			continue
		}
		if im.entries[pattern] == nil {
			im.entries[pattern] = &entry{pattern: pattern, settings: settings{}}
			im.out.Policies = append(im.out.Policies, im.entries[pattern])
		}
		im.entries[pattern].settings[key] = given[key]
	}
}
