package admin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sluicemq/sluice/engine/dialect"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/policy"
	"github.com/sluicemq/sluice/internal/access"
)

// Policies keeps a cluster's policies.
type Policies interface {
	// EditPolicies returns the policies once what edit has made of them is committed. edit may run more than once.
	EditPolicies(ctx context.Context, from Origin, edit func(policy.Written) error) (InForce, error)
}

// InForce is a cluster's policies.
type InForce struct {
	Set     policy.Set
	Origins map[message.Address]Origin
}

// Source is a kind of Origin.
type Source string

// These are the sources. A policy from before they were recorded has an empty one.
const (
	FromFile    Source = "file"
	FromProfile Source = "profile"
	FromCommand Source = "command"
)

// Origin says what last changed a policy.
type Origin struct {
	Source  Source `json:"source"`
	By      string `json:"by"` // It names the node with its file, the profile or the user.
	Changed int64  `json:"changed"`
}

// Policy is the settings of the destinations that match a pattern.
type Policy struct {
	Pattern  message.Address `json:"pattern"`
	Settings Settings        `json:"settings"`
	Origin
}

// PolicyList answers every request about policies, and is the body of one that replaces them all.
type PolicyList struct {
	Policies []Policy `json:"policies"`
}

// PolicyChange is the body of a request that adds or changes a policy.
type PolicyChange struct {
	Set   Settings `json:"set,omitempty"`
	Unset []string `json:"unset,omitempty"`
}

// Settings has values as a config file does.
type Settings map[string]string

// UnmarshalJSON takes numbers and switches without their quotes too.
func (s *Settings) UnmarshalJSON(data []byte) error {
	var values map[string]json.RawMessage
	err := json.Unmarshal(data, &values)
	*s = Settings{}
	for key, value := range values {
		text := string(value)
		if strings.ContainsAny(text[:1], "n[{") {
			return fmt.Errorf("the value of %.40q is no text, number or switch", key)
		}
		_ = json.Unmarshal(value, &text) // What is no string stays as it is written.
		(*s)[key] = text
	}
	return err
}

// ListPolicies puts policies in the order of their patterns. origins may be nil.
func ListPolicies(policies policy.Written, origins map[message.Address]Origin) PolicyList {
	list := PolicyList{Policies: []Policy{}}
	for _, pattern := range slices.Sorted(maps.Keys(policies)) {
		list.Policies = append(list.Policies, Policy{Pattern: pattern, Settings: policies[pattern], Origin: origins[pattern]})
	}
	return list
}

func policyRoutes(store Policies, on func(method, path string, r route)) {
	on("GET", "", func(x *exchange) func() (any, error) {
		x.need(access.Monitor)
		if text := x.FormValue("destination"); text != "" {
			x.address = dialect.ReadAddress(message.Queue, text)
			x.note(link.Invalid, x.address.Check())
		}
		return x.editPolicies(store, func(policy.Written) error { return nil })
	})
	on("PUT", "", func(x *exchange) func() (any, error) {
		x.need(access.Administer)
		return x.editPolicies(store, read[PolicyList](x).replace)
	})
	on("PATCH", "/{pattern}", func(x *exchange) func() (any, error) {
		x.need(access.Administer)
		pattern, change := dialect.ReadAddress(message.Queue, x.PathValue("pattern")), read[PolicyChange](x)
		return x.editPolicies(store, func(policies policy.Written) error { return change.apply(policies, pattern) })
	})
	on("DELETE", "/{pattern}", func(x *exchange) func() (any, error) {
		x.need(access.Administer)
		pattern := dialect.ReadAddress(message.Queue, x.PathValue("pattern"))
		return x.editPolicies(store, func(policies policy.Written) error {
			if policies[pattern] == nil {
				return link.Errorf(link.NotFound, "there is no policy for %.200q: `sluice policy list` shows them", pattern)
			}
			delete(policies, pattern)
			return nil
		})
	})
}

// editPolicies answers with all the policies, or with those that decide about x.address if that is set.
func (x *exchange) editPolicies(store Policies, edit func(policy.Written) error) func() (any, error) {
	return func() (any, error) {
		now, err := store.EditPolicies(x.Context(), Origin{Source: FromCommand, By: access.Caller(x.Context()).Name}, edit)
		if _, coded := errors.AsType[*link.Error](err); err != nil && !coded && !errors.Is(err, ErrUnavailable) {
			return nil, link.Errorf(link.Invalid, "%v", err)
		}
		if x.address != "" {
			return ListPolicies(now.Set.Deciding(x.address), now.Origins), err
		}
		return ListPolicies(now.Set.Written(), now.Origins), err
	}
}

func (list PolicyList) replace(policies policy.Written) error {
	if list.Policies == nil {
		return errors.New(`the request has no "policies": to remove them all, send {"policies": []}`)
	}
	clear(policies)
	for _, p := range list.Policies {
		pattern := dialect.ReadAddress(message.Queue, string(p.Pattern))
		if _, twice := policies[pattern]; twice {
			return fmt.Errorf("%.200q is listed twice: put its settings in one entry", pattern)
		}
		policies[pattern] = p.Settings
	}
	return nil
}

// apply removes a policy that has no setting left.
func (c PolicyChange) apply(policies policy.Written, pattern message.Address) error {
	if len(c.Set)+len(c.Unset) == 0 {
		return errors.New("name a setting to set or to unset")
	}
	settings := map[string]string{}
	maps.Copy(settings, policies[pattern])
	for _, key := range c.Unset {
		if _, has := settings[key]; !has { // The setting would seem to be gone, although another pattern may give it.
			return fmt.Errorf("no policy for %.200q sets %.40q: `sluice policy list` shows which does", pattern, key)
		}
		delete(settings, key)
	}
	maps.Copy(settings, c.Set)
	policies[pattern] = settings
	if len(settings) == 0 {
		delete(policies, pattern)
	}
	return nil
}
