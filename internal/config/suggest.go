package config

import (
	"fmt"
	"math"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Suggest ends a complaint about an unknown word with the nearest known one or, if none is near, with all.
func Suggest(word string, known []string) string {
	if right, distance := nearest(word, known); distance <= max(2, len(word)/2) {
		return fmt.Sprintf("did you mean %q?", right)
	}
	return "the choices are " + strings.Join(known, ", ")
}

func nearest(word string, known []string) (best string, distance int) {
	distance = math.MaxInt
	for _, candidate := range known {
		if d := levenshtein.ComputeDistance(strings.ToLower(word), strings.ToLower(candidate)); d < distance {
			best, distance = candidate, d
		}
	}
	return best, distance
}
