package selector_test

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/Azure/go-amqp"
	"pgregory.net/rapid"

	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/selector"
)

func drawIndexable(t *rapid.T, depth int) string {
	pick := func(choices ...string) string { return rapid.SampledFrom(choices).Draw(t, "word") }
	name, number := pick("a", "b", "JMSPriority", "JMSType"), func() string { return pick("-1", "0", "4", "4.0", "4.5", "9007199254740993") }
	text := func() string { return pick("'x'", "'4'", "'04'", "'true'", "''") }
	switch kind := rapid.IntRange(0, 6+3*min(depth, 1)).Draw(t, "kind"); kind {
	case 0:
		return name + " = " + text()
	case 1:
		return name + pick(" = ", " <> ", " < ", " <= ", " > ", " >= ") + number()
	case 2:
		return number() + pick(" = ", " < ", " >= ") + name
	case 3:
		return name + pick(" IN (", " NOT IN (") + text() + ", " + text() + ")"
	case 4:
		return name + pick(" BETWEEN ", " NOT BETWEEN ") + number() + " AND " + number()
	case 5:
		return name + pick(" IS NULL", " = TRUE", " = b", " + 1 = 5", " LIKE 'x%'", " LIKE '%'", " LIKE '%_4'", " NOT LIKE '4%'",
			" LIKE 't%ue'", " LIKE '%1992547409_3'", " LIKE '4!.0' ESCAPE '!'")
	case 6:
		return text() + " = " + name
	case 7:
		return "NOT (" + drawIndexable(t, depth-1) + ")"
	default:
		return "(" + drawIndexable(t, depth-1) + pick(" AND ", " AND ", " OR ") + drawIndexable(t, depth-1) + ")"
	}
}

func drawMessage(t *rapid.T) *message.Message {
	values := rapid.SampledFrom([]any{nil, "x", "4", "04", " 4", "4.0", "true", "", true, int64(4), int64(-1), 4.5, int64(9007199254740992), int64(9007199254740993)})
	m, properties := withHeaders(), map[string]any{}
	for _, name := range []string{"a", "b", "type"} {
		if value := values.Draw(t, name); value != nil {
			m.Head, properties[name] = message.AppendHeader(m.Head, name, fmt.Sprint(value)), value
		}
	}
	if rapid.Bool().Draw(t, "AMQP") {
		head, err := (&amqp.Message{ApplicationProperties: properties}).MarshalBinary()
		if err != nil {
			t.Fatal(err)
		}
		m = &message.Message{Format: message.AMQP, Head: head}
	}
	m.Priority = rapid.SampledFrom([]uint8{0, 4}).Draw(t, "priority")
	return m
}

func TestIndexFindsJustTheSelectorsThatMatch(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var index selector.Index[int]
		filed := map[int]*selector.Selector{}
		for range 100 {
			id := rapid.IntRange(0, 30).Draw(t, "id")
			if _, there := filed[id]; there {
				index.Remove(id)
				delete(filed, id)
			} else if s, err := selector.Compile(drawIndexable(t, 2)); err == nil {
				if id == 0 {
					s = nil
				}
				index.Add(s, id)
				filed[id] = s
			}
			m := drawMessage(t)
			want := slices.DeleteFunc(slices.Sorted(maps.Keys(filed)), func(id int) bool { return !filed[id].Matches(m) })
			if got := slices.Sorted(slices.Values(index.Match(nil, m))); !slices.Equal(got, want) {
				t.Fatalf("got %v, want %v", got, want)
			}
		}
		for id := range filed {
			index.Remove(id)
		}
		if !index.Empty() {
			t.Fatal("something is still filed")
		}
	})
}
