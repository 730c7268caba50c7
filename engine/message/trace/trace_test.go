package trace_test

import (
	"reflect"
	"slices"
	"strconv"
	"testing"

	"github.com/sluicemq/sluice/engine/message/trace"
)

func batchOf(destination string, steps ...trace.Step) []byte {
	var w trace.Writer
	w.Head(trace.KeyOf("secret"), 0)
	place := w.Place(trace.Place{Destination: destination})
	for _, s := range steps {
		s.Place = place
		w.Step(&s)
	}
	return w.Bytes()
}

func TestBatchesThatFollowEachOtherAreReadAsOne(t *testing.T) {
	steps := []trace.Step{
		{Time: 5000, Message: 1 << 63, Event: trace.Sent, Place: 1},
		{Time: 4000, Message: 7, Event: trace.Moved, Place: 1, Other: "queue://b"},
		{Time: 6000, Message: 7, Event: trace.Dropped, Place: 1, Reason: "why"},
	}
	var batch trace.Batch
	var got []trace.Step
	var places string
	err := batch.Read(slices.Concat(batchOf("a", steps[:2]...), batchOf("b", steps[2])), func(e *trace.Entry) {
		got = append(got, e.Step)
		places += batch.Places[e.Place].Destination
	})
	if err != nil || !reflect.DeepEqual(got, steps) || places != "aab" || batch.Last != 6000 {
		t.Errorf("read %v at %s until %d: %v", got, places, batch.Last, err)
	}
}

func FuzzRead(f *testing.F) {
	whole := batchOf("a", trace.Step{Time: 1, Message: 2, Event: trace.Failed, Reason: "why"})
	for n := range whole {
		f.Add(whole[:n+1])
		f.Add(whole[n:])
	}
	f.Fuzz(func(_ *testing.T, data []byte) {
		var batch trace.Batch
		_ = batch.Read(data, func(e *trace.Entry) { _, _, _ = batch.Places[e.Place], batch.Actors[e.Actor], e.Event.String() })
	})
}

func TestADigestDependsOnTheKeyAndOnWhereTheNameEnds(t *testing.T) {
	key := trace.KeyOf("secret")
	digest := key.Digest("order", []byte("Id1"))
	if digest == key.Digest("orderId", []byte("1")) || digest == trace.KeyOf("other").Digest("order", []byte("Id1")) {
		t.Error("two digests are the same")
	}
}

// offer gives a meter so many steps, evenly over a second, and returns how many it has kept.
func offer(m *trace.Meter, tally *trace.Tally, event trace.Event, second, steps int64) (kept int64) {
	for n := range steps {
		if m.Admit(tally, "busy", event, 1, second*1000+n*1000/steps) {
			kept++
		}
	}
	return kept
}

func TestAMeterKeepsFiveStepsOfFiftyThousandMessagesASecond(t *testing.T) {
	var m trace.Meter
	var tally trace.Tally
	for second := range int64(10) {
		if kept := offer(&m, &tally, trace.Sent, 1+second, 250_000); kept != 250_000 || len(m.Gaps) > 0 {
			t.Fatalf("in second %d it kept %d, with the gaps %v", second, kept, m.Gaps)
		}
	}
}

func TestAMeterKeepsFailuresAndQuietDestinationsInAFloodAndRecovers(t *testing.T) {
	var m trace.Meter
	var busy, quiet trace.Tally
	offer(&m, &busy, trace.Sent, 1, 1_000_000)
	got := []int64{offer(&m, &busy, trace.Sent, 2, 1_000_000), offer(&m, &busy, trace.Failed, 2, 1000), offer(&m, &quiet, trace.Sent, 2, 1000)}
	offer(&m, &busy, trace.Sent, 3, 1000)
	got = append(got, offer(&m, &busy, trace.Sent, 4, 100_000))
	if want := []int64{0, 1000, 1000, 100_000}; !slices.Equal(got, want) {
		t.Errorf("it kept %v, want %v", got, want)
	}
	if len(m.Gaps) != 3 || m.Gaps[1].Began != 2000 || m.Gaps[1].Ended != 3000 {
		t.Errorf("the gaps are %v", m.Gaps)
	}
}

func TestAMeterShedsTooManyMessagesOfOneStepEach(t *testing.T) {
	var m trace.Meter
	var tally trace.Tally
	var kept [2]int
	for second := range kept {
		for range 200_000 {
			if m.Admit(&tally, "busy", trace.Sent, 1, int64(1+second)*1000) {
				kept[second]++
			}
			m.CountMessage()
		}
	}
	if kept != [2]int{100_000, 0} {
		t.Errorf("it kept %v", kept)
	}
}

func TestAMeterSumsUpTheGapsOfManyDestinations(t *testing.T) {
	var m trace.Meter
	for n := range 10_000 {
		m.Admit(&trace.Tally{}, strconv.Itoa(n), trace.Sent, 1000, 1000)
	}
	if n := len(m.Gaps); n > 200 || m.Gaps[n-1].Destination != "" {
		t.Errorf("there are %d gaps, and the last is %v", n, m.Gaps[n-1])
	}
}
