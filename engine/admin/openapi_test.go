package admin

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"
)

type schema struct {
	Ref        string `yaml:"$ref"`
	Type       string
	Enum       []string
	AllOf      []schema `yaml:"allOf"`
	Properties map[string]schema
}

type operation struct {
	Parameters []struct {
		Name   string
		Schema schema
	}
}

type description struct {
	Paths      map[string]struct{ Get, Post, Put, Patch, Delete *operation }
	Components struct{ Schemas map[string]schema }
}

func described(t *testing.T) (d description) {
	t.Helper()
	if err := yaml.Unmarshal(openAPI, &d); err != nil {
		t.Fatal(err)
	}
	return d
}

// patternsOf reads a ServeMux's index, since it has no method that lists its routes.
func patternsOf(mux http.Handler) (patterns []string) {
	for _, list := range reflect.ValueOf(mux).Elem().FieldByName("index").FieldByName("segments").Seq2() {
		for _, pattern := range list.Seq2() {
			patterns = append(patterns, pattern.Elem().FieldByName("str").String())
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(patterns)))
}

func TestOpenAPIHasExactlyTheRoutesThatAreServed(t *testing.T) {
	served := []string{"GET " + Root + BackupPath, "GET " + Root + "/whoami", "GET " + Root + "/trace"} // Each of these has a handler of its own.
	for _, mux := range []http.Handler{BrokerHandler(nil), Handler(nil), ProfileHandler{}.Handler(), UsersHandler(nil)} {
		served = append(served, patternsOf(mux)...)
	}
	var documented []string
	for path, p := range described(t).Paths {
		for method, op := range map[string]*operation{"GET": p.Get, "POST": p.Post, "PUT": p.Put, "PATCH": p.Patch, "DELETE": p.Delete} {
			if op != nil {
				documented = append(documented, method+" "+path)
			}
		}
	}
	slices.Sort(served)
	slices.Sort(documented)
	if !slices.Equal(served, documented) {
		t.Errorf("served:\n%s\ndocumented:\n%s", strings.Join(served, "\n"), strings.Join(documented, "\n"))
	}
}

func (d description) fields(s schema, into map[string]string) map[string]string {
	if s.Ref != "" {
		s = d.Components.Schemas[strings.TrimPrefix(s.Ref, "#/components/schemas/")]
	}
	for _, part := range s.AllOf {
		d.fields(part, into)
	}
	for name, property := range s.Properties {
		into[name] = property.Type
	}
	return into
}

func jsonType(t reflect.Type) string {
	if t == reflect.TypeFor[time.Time]() {
		return "string"
	}
	switch t.Kind() {
	case reflect.Float64:
		return "number"
	case reflect.Pointer:
		return jsonType(t.Elem())
	case reflect.String:
		return "string"
	case reflect.Bool:
		return "boolean"
	case reflect.Slice:
		return "array"
	case reflect.Map, reflect.Struct:
		return "object"
	default:
		return "integer"
	}
}

func TestOpenAPIHasExactlyTheFieldsOfEachDocument(t *testing.T) {
	d := described(t)
	for name, document := range map[string]any{
		"Failure": failure{}, "Overview": Overview{}, "Destination": Destination{}, "Consumer": Consumer{}, "Subscription": Subscription{},
		"Connection": Connection{}, "Message": Message{}, "Sent": Sent{}, "Selection": Selection{}, "Closing": Closing{},
		"Outcome": Outcome{}, "Destinations": Page[Destination]{}, "Consumers": Page[Consumer]{}, "Subscriptions": Page[Subscription]{},
		"Connections": Page[Connection]{}, "Messages": Page[Message]{}, "Transaction": Transaction{}, "Transactions": Page[Transaction]{},
		"Status": Status{}, "Member": Member{}, "Shard": Shard{}, "Move": Relocation{}, "ShardQueues": queueList{}, "ShardQueue": Queue{},
		"Jobs": Page[Job]{}, "Job": Job{},
		"Policies": PolicyList{}, "Policy": Policy{}, "PolicyChange": PolicyChange{},
		"Profiles": ProfileAnswer{}, "Profile": Profile{}, "Process": Process{},
	} {
		actual := map[string]string{}
		for _, field := range reflect.VisibleFields(reflect.TypeOf(document)) {
			if key, _, _ := strings.Cut(field.Tag.Get("json"), ","); !field.Anonymous {
				actual[key] = jsonType(field.Type)
			}
		}
		if documented := d.fields(d.Components.Schemas[name], map[string]string{}); !maps.Equal(actual, documented) {
			t.Errorf("%s has %v, but is documented with %v", name, actual, documented)
		}
	}
}

func TestOpenAPIHasExactlyTheSortsOfEachList(t *testing.T) {
	for path, sorts := range map[string][]string{
		"/queues": DestinationOrder.Sorts(), "/queues/{name}/consumers": ConsumerOrder.Sorts(),
		"/subscriptions": SubscriptionOrder.Sorts(), "/connections": ConnectionOrder.Sorts(), "/transactions": TransactionOrder.Sorts(),
	} {
		documented := described(t).Paths[Root+path].Get.Parameters[1].Schema.Enum
		if !slices.Equal(slices.Sorted(slices.Values(sorts)), slices.Sorted(slices.Values(documented))) {
			t.Errorf("%s sorts by %v, but is documented with %v", path, sorts, documented)
		}
	}
}

func TestPagesFromSeveralShardsGiveEachRowOnceInOrder(t *testing.T) {
	var shards [3][]Destination
	for _, n := range rand.Perm(500) {
		shard := &shards[n%7%3]
		*shard = append(*shard, Destination{Name: fmt.Sprintf("Q.%d.%03d", n%2, n), Counts: Counts{Messages: int64(n / 10)}})
	}
	var listed []Destination
	for l := (Listing{Filter: "Q.1.*", Sort: "messages", Limit: 9}); ; {
		all, _ := DestinationOrder.Pager(l)
		for _, rows := range shards {
			one, _ := DestinationOrder.Pager(l)
			for _, row := range rows {
				one.Offer(row)
			}
			all.Merge(one.Page())
		}
		page := all.Page()
		listed, l.After = append(listed, page.Items...), page.Next
		if page.Total != 250 {
			t.Fatalf("the total is %d, want 250", page.Total)
		} else if page.Next == "" {
			break
		}
	}
	for i, d := range listed {
		if want := fmt.Sprintf("Q.1.%03d", 490-i/5*10+i%5*2+1); d.Name != want || len(listed) != 250 {
			t.Fatalf("row %d of %d is %s, want %s of 250", i, len(listed), d.Name, want)
		}
	}
}
