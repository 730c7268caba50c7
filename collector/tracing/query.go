// Package tracing answers where a message went, from the steps in the history.
//
// A search finds messages by keyed digest, reads their steps, and works out from those where each is now. It says
// where steps may be missing, so that an answer without a gap can be trusted.
package tracing

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/message/trace"
)

// aliases are the other names that the protocols have for a message's fields.
var aliases = map[string]string{
	"JMSMessageID": trace.IDName, "JMSCorrelationID": trace.CorrelationIDName, "JMSType": trace.TypeName, "subject": trace.TypeName,
	"group-id": trace.GroupName, "group": trace.GroupName,
}

// header is one thing that a message may have had.
type header struct{ name, value string }

// parse reads NAME=VALUE, or else an id, a correlation id or a group. Those may hold an equals sign too.
func parse(query string) (headers []header, err error) {
	name, value, named := strings.Cut(query, "=")
	switch {
	case query == "":
		return nil, errors.New("say what to look for: a header as NAME=VALUE, or a message id, a correlation id or a group")
	case len(value) > trace.MaxValue || len(name) > trace.MaxValue:
		return nil, fmt.Errorf("messages are not found by names or values of more than %d bytes: use another header", trace.MaxValue)
	}
	if named {
		headers = append(headers, spellings(name, value)...)
	}
	if named && aliases[name] != "" {
		headers = append(headers, spellings(aliases[name], value)...)
	}
	if !named {
		return slices.Concat(spellings(trace.IDName, query), spellings(trace.CorrelationIDName, query), spellings(trace.GroupName, query)), nil
	}
	if !holdsID(name) {
		headers = append(headers, header{trace.IDName, query}, header{trace.CorrelationIDName, query}, header{trace.GroupName, query})
	}
	return headers, nil
}

func holdsID(name string) bool { return name == trace.IDName || name == trace.CorrelationIDName }

// spellings is a header as it was asked for and, if it holds an id, as each type of AMQP's ids would be spelled.
func spellings(name, value string) []header {
	headers := []header{{name, value}}
	if holdsID(name) {
		for _, id := range message.TypedIDs(value) {
			headers = append(headers, header{name, id})
		}
	}
	return headers
}

// number is that of the message, if the header is an id that the broker gave.
func (h header) number() (trace.Number, bool) {
	id := message.ParseID(h.value)
	return trace.NumberOf(id), h.name == trace.IDName && id != message.ID{}
}
