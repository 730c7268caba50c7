// Package units reads counts, sizes, durations and switches as people write them in settings. It never
// guesses: text that could mean two things is refused, with an example of what to write.
package units

import (
	"fmt"
	"math"
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"time"
)

var (
	sizeForm = regexp.MustCompile(`^(\d+(?:\.\d+)?)[\s\p{Zs}]*([a-z]*)$`)
	daysForm = regexp.MustCompile(`^(\d+)d(\d.*)?$`)

	sizeUnits = map[string]int64{
		"": 1, "b": 1,
		"kb": 1e3, "mb": 1e6, "gb": 1e9, "tb": 1e12,
		"kib": 1 << 10, "mib": 1 << 20, "gib": 1 << 30, "tib": 1 << 40,
	}
)

// Count reads a whole number that is not negative, such as 250000 or 250_000.
func Count(text string) (int64, error) {
	n, err := strconv.ParseUint(strings.ReplaceAll(text, "_", ""), 10, 63)
	if err != nil {
		return 0, fmt.Errorf("%q is not a count: write a whole number such as 0 or 10000", text)
	}
	return int64(n), nil
}

// Size reads a number of bytes, such as 4096, 10MB (powers of 1000) or 1.5 GiB (powers of 1024).
func Size(text string) (int64, error) {
	if parts := sizeForm.FindStringSubmatch(strings.ToLower(text)); parts != nil {
		number, _ := new(big.Rat).SetString(parts[1])
		unit := sizeUnits[parts[2]]
		bytes := new(big.Int).Mul(number.Num(), big.NewInt(unit))
		bytes.Quo(bytes, number.Denom())
		if unit > 0 && bytes.IsInt64() && (unit > 1 || !strings.Contains(text, ".")) {
			return bytes.Int64(), nil
		}
	}
	return 0, fmt.Errorf("%q is not a size: write it like 4096, 10MB or 1.5 GiB", text)
}

// FormatSize writes a number of bytes in the shortest way that Size reads back exactly, such as 1GiB, 10MB or 1500B.
func FormatSize(bytes int64) string {
	shortest := fmt.Sprint(bytes, "B")
	for _, name := range []string{"KiB", "kB", "MiB", "MB", "GiB", "GB", "TiB", "TB"} {
		unit := sizeUnits[strings.ToLower(name)]
		text := strconv.FormatFloat(float64(bytes)/float64(unit), 'f', -1, 64) + name
		if read, _ := Size(text); bytes >= unit && read == bytes && len(text) <= len(shortest) {
			shortest = text
		}
	}
	return shortest
}

// Duration reads a length of time that is not negative, such as 250ms, 30 s, 1h30m or 7d.
func Duration(text string) (time.Duration, error) {
	const day = 24 * time.Hour
	var days int64
	rest := strings.Join(strings.Fields(text), "")
	if parts := daysForm.FindStringSubmatch(rest); parts != nil {
		days, _ = strconv.ParseInt(parts[1], 10, 64) // Out of range gives the largest, which is refused below.
		rest = "0s" + parts[2]
	}
	d, err := time.ParseDuration(rest)
	if err != nil || d < 0 || days > int64((math.MaxInt64-d)/day) {
		return 0, fmt.Errorf("%q is not a duration: write it like 250ms, 30s, 1h30m or 7d", text)
	}
	return time.Duration(days)*day + d, nil
}

// Switch reads true or false, also written yes or no and on or off.
func Switch(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "true", "yes", "on", "1":
		return true, nil
	case "false", "no", "off", "0":
		return false, nil
	}
	return false, fmt.Errorf("%q is neither true nor false", text)
}
