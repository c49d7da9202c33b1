// Package suggest writes the "did you mean …?" hints of error messages. Goroutines may call it at the same time.
package suggest

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// listedMax is the greatest number of choices that a hint lists.
const listedMax = 12

// Closest returns the known word with the smallest edit distance (Levenshtein) to word, ignoring case. Of equally close
// words, it returns the one that sorts first.
//
// It returns "" if no word is close enough. The greatest distance allowed is 1 for a word of up to 3 bytes, 2 for a
// word of up to 7 bytes, and 3 for a longer word.
func Closest(word string, known []string) string {
	best := ""
	limit := min(3, 1+len(word)/4)
	for _, candidate := range slices.Sorted(slices.Values(known)) {
		distance := levenshtein.ComputeDistance(strings.ToLower(word), strings.ToLower(candidate))
		if distance <= limit {
			best = candidate
			limit = distance - 1
		}
	}
	return best
}

// Hint returns the hint for an unknown word. It suggests the closest known word, or else lists the known words.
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
