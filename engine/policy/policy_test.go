package policy_test

import (
	"bytes"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/policy"
)

// parse reads policies written as "pattern key=value key=value".
func parse(entries ...string) (policy.Set, error) {
	var set policy.Set
	for _, entry := range entries {
		words := strings.Fields(entry)
		p, err := policy.New(message.Address(words[0]))
		for _, word := range words[1:] {
			if key, value, _ := strings.Cut(word, "="); err == nil {
				err = p.Set(key, value)
			}
		}
		if err == nil {
			set, err = set.With(p)
		}
		if err != nil {
			return set, err
		}
	}
	return set, nil
}

func setOf(t *testing.T, entries ...string) policy.Set {
	t.Helper()
	set, err := parse(entries...)
	if err != nil {
		t.Fatal(err)
	}
	return set
}

var everySetting = []string{
	"queue://a mirror=yes together=billing",
	"topic://a max-length=1_000 max-bytes=10MB overflow=reject max-failures=3 nack-retries=2 backoff=250ms " +
		"max-backoff=1h dead-letter-queue=DLQ.{name} remove-idle-after=1d time-zone=UTC retain=1000 max-pending=1.5KiB " +
		"slow-subscriber=drop-oldest advise-delivered=true advise-consumed=on advise-no-consumer=true duplicate-window=7 declare=true forward=b;/topic/c forward-only=true " +
		"trace=false trace-headers=a,b",
}

func TestDefaults(t *testing.T) {
	want := policy.Rules{Overflow: policy.Block, DeadLetterQueue: "queue://ActiveMQ.DLQ", MaxPendingBytes: 64 << 20,
		DuplicateWindow: 100_000, Redelivery: link.Redelivery{MaxFailures: 20, Prompt: 5, Backoff: 2 * time.Second, MaxBackoff: time.Minute}}
	if got := *(policy.Set{}).For("queue://orders"); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestEveryRuleCanBeSet(t *testing.T) {
	set := setOf(t, everySetting...)
	got := *set.For("topic://a")
	got.Mirror, got.Together = set.For("queue://a").Mirror, set.For("queue://a").Together
	want := policy.Rules{
		MaxLength: 1000, MaxBytes: 10_000_000, Overflow: policy.Reject,
		Redelivery:      link.Redelivery{MaxFailures: 3, NackRetries: 2, Backoff: 250 * time.Millisecond, MaxBackoff: time.Hour},
		DeadLetterQueue: "queue://DLQ.a", Mirror: true, Together: "billing",
		RemoveIdleAfter: 24 * time.Hour, TimeZone: time.UTC, Retain: 1000, MaxPendingBytes: 1536, DropForSlow: true,
		AdviseDelivered: true, AdviseConsumed: true, AdviseNoConsumer: true, DuplicateWindow: 7, Declare: true, Forward: got.Forward, ForwardOnly: true,
		Untraced: true, TraceHeaders: []string{"a", "b"},
	}
	if !reflect.DeepEqual(got, want) || got.Forward.String() != "queue://b; topic://c" {
		t.Errorf("got %+v, want %+v", got, want)
	}
	for field, value := range reflect.ValueOf(got).Fields() {
		if value.IsZero() {
			t.Errorf("no setting reaches Rules.%s", field.Name)
		}
	}
}

func TestTheMoreSpecificPatternWinsEachSetting(t *testing.T) {
	ranked := []string{">", "*.>", "*.*", "*.eu", "orders.>", "orders.*", "orders.eu.>", "orders.eu"}
	for i, general := range ranked {
		for _, specific := range ranked[i+1:] {
			set := setOf(t, "queue://"+specific+" max-length=0", "queue://"+general+" max-length=9 max-failures=5")
			if r := set.For("queue://orders.eu"); r.MaxLength != 0 || r.MaxFailures != 5 {
				t.Errorf("%s over %s gives %+v", specific, general, r)
			}
			if r := set.For("topic://orders.eu"); r.MaxFailures != 20 {
				t.Errorf("a queue policy reached a topic: %+v", r)
			}
		}
	}
}

func TestBackoffHasACeiling(t *testing.T) {
	set := setOf(t, "queue://> backoff=5s", "queue://long backoff=10m", "queue://capped max-backoff=1s")
	for queue, want := range map[message.Address][2]time.Duration{
		"queue://plain":  {5 * time.Second, time.Minute},
		"queue://long":   {10 * time.Minute, 10 * time.Minute},
		"queue://capped": {time.Second, time.Second},
	} {
		if r := set.For(queue); [2]time.Duration{r.Backoff, r.MaxBackoff} != want {
			t.Errorf("%s: got %s up to %s, want %s", queue, r.Backoff, r.MaxBackoff, want)
		}
	}
}

func TestDeadLettersAlwaysHaveAQueue(t *testing.T) {
	set := setOf(t, "topic://> dead-letter-queue=/queue/DLQ.{name}")
	for name, want := range map[string]message.Address{
		"a.b":                                   "queue://DLQ.a.b",
		"a.*":                                   "queue://ActiveMQ.DLQ",
		strings.Repeat("x", message.MaxNameLen): "queue://ActiveMQ.DLQ",
	} {
		if got := set.For(message.Topic.Address(name)).DeadLetterQueue; got != want {
			t.Errorf("%.20s: got %.40s, want %s", name, got, want)
		}
	}
}

func TestAdvisoryTopicsHeedOnlyTheirOwnPolicies(t *testing.T) {
	set := setOf(t, "topic://> max-length=1 overflow=block advise-delivered=true", "topic://ActiveMQ.Advisory.Queue max-length=7")
	r := set.For("topic://ActiveMQ.Advisory.Connection")
	if r.MaxLength != 250_000 || r.MaxBytes != 256<<20 || r.Overflow != policy.DropOldest || r.AdviseDelivered {
		t.Errorf("got %+v", r)
	}
	r = set.For("topic://ActiveMQ.Advisory.Queue")
	if r.MaxLength != 7 || r.Overflow != policy.DropOldest {
		t.Errorf("got %+v", r)
	}
}

func TestRefusalsSayWhy(t *testing.T) {
	for entries, want := range map[string]string{
		"queue://a.>.b":                                 "must come last",
		"queue://a;queue://a":                           "has a policy already",
		"queue://a colour=red":                          `no setting "colour"`,
		"queue://a max-length=-1":                       "not a count",
		"queue://a overflow=drop":                       "block, reject, drop-oldest",
		"queue://a backoff=5":                           "not a duration",
		"queue://a backoff=5s max-backoff=1s":           "shorter than backoff",
		"queue://a retain=1":                            "topics only",
		"topic://a mirror=true":                         "queues only",
		"topic://a retain=1001":                         "the most is 1000",
		"topic://a max-pending=0":                       "above 0",
		"queue://a dead-letter-queue=a":                 "its own dead-letter queue",
		"queue://> dead-letter-queue={name}":            "its own dead-letter queue",
		"queue://a dead-letter-queue=DLQ.{queue}":       "unknown placeholder",
		"queue://a dead-letter-queue=DLQ.*":             "one ordinary queue",
		"queue://a dead-letter-queue=/topic/x":          "one ordinary queue",
		"topic://ActiveMQ.Advisory.> overflow=block":    "always drop",
		"topic://ActiveMQ.Advisory.> max-bytes=0":       "always bounded",
		"topic://ActiveMQ.Advisory.> advise-consumed=1": "about advisories",
	} {
		if _, err := parse(strings.Split(entries, ";")...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", entries, err, want)
		}
	}
}

func TestEqualSetsEncodeAlike(t *testing.T) {
	a := setOf(t, "queue://a max-bytes=1KiB backoff=60s", "queue://b mirror=on")
	b := setOf(t, "queue://b mirror=true", "queue://a backoff=1m max-bytes=1024")
	if !bytes.Equal(a.Encode(), b.Encode()) {
		t.Errorf("%q differs from %q", a.Encode(), b.Encode())
	}
}

func TestDecodeRestoresASetAndRefusesDamage(t *testing.T) {
	set := setOf(t, everySetting...)
	data := set.Encode()
	for n := 1; n < len(data); n++ {
		if _, err := policy.Decode(data[:n]); err == nil {
			t.Errorf("the first %d of %d bytes were accepted", n, len(data))
		}
	}
	if _, err := policy.Decode(append(slices.Clone(data), 0)); err == nil {
		t.Error("a trailing byte was accepted")
	}
	got, err := policy.Decode(data)
	clear(data)
	if err != nil || !reflect.DeepEqual(got, set) {
		t.Errorf("got %+v, %v; want %+v", got, err, set)
	}
}
