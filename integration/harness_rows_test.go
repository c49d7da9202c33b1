package integration

import (
	"encoding/json"
	"fmt"
	"math/big"
	"slices"
	"strings"
	"testing"
)

// parse decodes a line of JSON, and keeps numbers as json.Number. A line that is not JSON is returned as a string.
func parse(line string) (v any) {
	decoder := json.NewDecoder(strings.NewReader(line))
	decoder.UseNumber()
	if decoder.Decode(&v) != nil {
		return line
	}
	return v
}

// canonical formats a value from parse so that equal values give equal text. Numbers become exact fractions, which
// makes 1.0 equal to 1, and the members of an object are sorted by name.
func canonical(v any) string {
	var parts []string
	switch v := v.(type) {
	case json.Number:
		n, _ := new(big.Rat).SetString(string(v))
		return n.RatString()
	case []any:
		for _, element := range v {
			parts = append(parts, canonical(element))
		}
		return "[" + strings.Join(parts, ",") + "]"
	case map[string]any:
		for name, member := range v {
			parts = append(parts, name+":"+canonical(member))
		}
		slices.Sort(parts)
		return "{" + strings.Join(parts, ",") + "}"
	}
	return fmt.Sprintf("%#v", v)
}

// sameRows checks that two lists of JSON lines hold the same rows, in any order, and reports whether they do.
func sameRows(t *testing.T, what string, got, want []string) bool {
	t.Helper()
	// Lines with the same text cancel out first, so that only the remaining lines must be parsed.
	surplusByText := map[string]int{}
	for _, line := range got {
		surplusByText[line]++
	}
	for _, line := range want {
		surplusByText[line]--
	}
	surplusByValue := map[string]int{}
	for line, count := range surplusByText {
		if count != 0 {
			surplusByValue[canonical(parse(line))] += count
		}
	}
	var differences []string
	for row, count := range surplusByValue {
		if count != 0 {
			differences = append(differences, fmt.Sprintf("%s %+d", row, count))
		}
	}
	if len(differences) == 0 {
		return true
	}
	slices.Sort(differences)
	firstFew := strings.Join(differences[:min(4, len(differences))], "\n")
	t.Errorf("%s: %d rows are extra (+) or missing (-):\n%s", what, len(differences), firstFew)
	return false
}
