package activemqxml

import (
	"strconv"
	"strings"

	"github.com/sluicemq/sluice/engine/message"
)

const mirrorPrefix = message.VirtualTopicPrefix + "Mirror."

func (im *importer) importMirrors(broker *element) {
	mirror := broker.first("mirroredQueue")
	target := im.text(mirror, "prefix", mirrorPrefix) + "{name}" + im.text(mirror, "postfix", "")
	switch switchedOn := im.flag(broker, "useMirroredQueues", false); {
	case target != mirrorPrefix+"{name}":
		im.add(mirror, everything[0], settings{"forward": string(message.Topic.Address(target))})
	case mirror != nil || switchedOn:
		im.add(broker, everything[0], settings{"mirror": "true"})
	}
}

func (im *importer) importVirtualDestinations(broker *element) {
	for _, e := range broker.find("virtualTopic") {
		if !strings.HasPrefix(im.text(e, "name", ">"), message.VirtualTopicPrefix) || im.text(e, "prefix", "Consumer.*.") != "Consumer.*." {
			im.note(e, "only topics named VirtualTopic.* feed the queues Consumer.*.TOPIC: for other names, give each topic a forward policy")
		}
		if im.flag(e, "selectorAware", false) {
			im.note(e, "selectorAware is not carried over, so each queue gets every message: to filter one, use a forward policy with a selector")
		}
	}
	for _, e := range broker.find("compositeQueue", "compositeTopic") {
		targets := im.forwardTargets(e)
		// Without all its targets, a destination that kept no copy would lose messages.
		only := im.flag(e, "forwardOnly", true) && len(targets) == len(e.find("queue", "topic", "filteredDestination"))
		for _, name := range im.list(e, "name") {
			pattern := schemeOf(e).Address(name)
			im.add(e, pattern, settings{"forward": strings.Join(targets, "; ")})
			if entry := im.entries[pattern]; entry != nil && entry.settings["forward"] != "" {
				im.add(e, pattern, settings{"forward-only": strconv.FormatBool(only)})
			}
		}
	}
}

func (im *importer) forwardTargets(composite *element) (targets []string) {
	for _, e := range composite.find("queue", "topic", "filteredDestination") {
		addresses := im.patterns(e)
		for _, name := range im.list(e, "physicalName") {
			addresses = append(addresses, schemeOf(e).Address(name))
		}
		selector := im.text(e, "selector", "")
		if selector == "" && e.peek("selector") != nil {
			continue
		}
		var spelled []string
		for _, address := range addresses {
			if selector == "" {
				spelled = append(spelled, string(address))
			} else {
				spelled = append(spelled, string(address)+" where "+strings.NewReplacer("\n", " ", "\r", "").Replace(selector))
			}
		}
		if len(spelled) > 0 {
			targets = append(targets, strings.Join(spelled, "; "))
		}
	}
	return targets
}
