// Package suggest finds what a user may have meant.
package suggest

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

const listedMax = 12

// Closest returns the known word that is a few typing slips away from word, or "".
func Closest(word string, known []string) string {
	best := ""
	limit := min(3, 1+len(word)/4)
	for _, candidate := range slices.Sorted(slices.Values(known)) {
		if distance := levenshtein.ComputeDistance(strings.ToLower(word), strings.ToLower(candidate)); distance <= limit {
			best = candidate
			limit = distance - 1
		}
	}
	return best
}

// Hint names the closest known word, or else lists the choices.
func Hint(word string, known []string) string {
	if closest := Closest(word, known); closest != "" {
		return fmt.Sprintf("did you mean %s?", closest)
	}
	switch {
	case len(known) == 0:
		return "there is none yet; create it first"
	case len(known) > listedMax:
		return "the choices include " + strings.Join(known[:listedMax], ", ")
	}
	return "the choices are " + strings.Join(known, ", ")
}
