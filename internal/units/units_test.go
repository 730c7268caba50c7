package units_test

import (
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/internal/units"
)

func check[T comparable](t *testing.T, parse func(string) (T, error), good map[string]T, bad ...string) {
	t.Helper()
	for text, want := range good {
		if got, err := parse(text); got != want || err != nil {
			t.Errorf("%q: got %v, %v; want %v", text, got, err, want)
		}
	}
	for _, text := range bad {
		if got, err := parse(text); err == nil || !strings.Contains(err.Error(), text) {
			t.Errorf("%q: got %v, %v; want an error that quotes it", text, got, err)
		}
	}
}

func TestASizeMayHaveANoBreakSpace(t *testing.T) {
	if n, err := units.Size("2\u00a0KiB"); n != 2048 {
		t.Errorf("it is read as %d (%v), want 2048", n, err)
	}
}

func TestCount(t *testing.T) {
	check(t, units.Count, map[string]int64{"0": 0, "010": 10, "250_000": 250_000},
		"", "-1", "1.000", "1,000", "1e3", "9223372036854775808")
}

func TestSize(t *testing.T) {
	check(t, units.Size, map[string]int64{"0": 0, "4096": 4096, "10MB": 1e7, "10 MiB": 10 << 20, "1.5gib": 3 << 29, "4.35 kB": 4350},
		"", "MB", "-1MB", "1,5MB", "1.000", "10M", "9000000TiB")
}

func TestDuration(t *testing.T) {
	check(t, units.Duration, map[string]time.Duration{"0": 0, "30 s": 30 * time.Second, "1h 30m": 90 * time.Minute, "1d12h": 36 * time.Hour},
		"", "5", "-1s", "1,5s", "1d5", "999999d", "99999999999999999999d")
}

func TestSwitch(t *testing.T) {
	check(t, units.Switch, map[string]bool{"True": true, "on": true, "NO": false, "0": false}, "", "maybe")
}

func TestSizesAreWrittenAsPeopleWriteThem(t *testing.T) {
	for bytes, want := range map[int64]string{
		0: "0B", 999: "999B", 1024: "1KiB", 1025: "1025B", 10_000_000: "10MB", 1 << 30: "1GiB", 3 << 29: "1.5GiB", 256 << 20: "256MiB", 1<<30 + 1: "1073741825B",
	} {
		if got := units.FormatSize(bytes); got != want {
			t.Errorf("%d is written %s, want %s", bytes, got, want)
		}
	}
}
