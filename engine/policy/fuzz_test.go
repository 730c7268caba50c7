package policy_test

import (
	"bytes"
	"testing"

	"github.com/sluicemq/sluice/engine/packed"
	"github.com/sluicemq/sluice/engine/policy"
)

func FuzzStoredPolicies(f *testing.F) {
	f.Add([]byte(packed.Writer{}.Uint(1).String("queue://a.>").String("max-bytes").String("1MiB").String("mirror").String("true").String("")))
	f.Fuzz(func(t *testing.T, data []byte) {
		set, err := policy.Decode(data)
		if err != nil {
			return
		}
		set.For("queue://a.b")
		if again, err := policy.Decode(set.Encode()); err != nil || !bytes.Equal(again.Encode(), set.Encode()) {
			t.Fatalf("%q came back as %q (%v)", set.Encode(), again.Encode(), err)
		}
	})
}
