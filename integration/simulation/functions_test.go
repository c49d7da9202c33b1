package simulation

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"merger/integration/internal/scenario"
)

// step adds one input, which is not null, to the total of an aggregate function.
type step func(c *scenario.Column, total, input any) any

// orFirst returns a step that takes the first input as the total, and combines each later input with add.
func orFirst[T any](add func(total, input T) T) step {
	return func(_ *scenario.Column, total, input any) any {
		if total == nil {
			return input
		}
		return add(total.(T), input.(T))
	}
}

// steps holds the step of each aggregate function.
var steps = map[string]step{
	"sum":      orFirst(func(a, b int) int { return a + b }),
	"product":  orFirst(func(a, b int) int { return a * b }),
	"max":      orFirst(func(a, b int) int { return max(a, b) }),
	"min":      orFirst(func(a, b string) string { return min(a, b) }),
	"bool_and": orFirst(func(a, b bool) bool { return a && b }),
	"bool_or":  orFirst(func(a, b bool) bool { return a || b }),
	"listagg":  listagg,
	"collect":  collect,
	"merge_map": orFirst(func(a, b row) row {
		merged := maps.Clone(a)
		maps.Copy(merged, b)
		return merged
	}),
	"merge_map_with_keytime": orFirst(mergeByTime),
	"nested_update":          nestedUpdate,
	"nested_partial_update":  nestedUpdate,
}

func listagg(c *scenario.Column, total, input any) any {
	switch {
	case input == "":
		return total
	case total == nil:
		return input
	case c.Options["distinct"] == "":
		return total.(string) + "," + input.(string)
	}
	tokens := strings.Split(total.(string), ",")
	for token := range strings.SplitSeq(input.(string), ",") {
		if !slices.Contains(tokens, token) {
			tokens = append(tokens, token)
		}
	}
	return strings.Join(tokens, ",")
}

func listOf(total any) []any {
	list, _ := total.([]any)
	return append([]any{}, list...)
}

func collect(c *scenario.Column, total, input any) any {
	all := append(listOf(total), input.([]any)...)
	if c.Options["distinct"] != "" {
		slices.SortFunc(all, compareValues)
		return slices.Compact(all)
	}
	return all
}

func mergeByTime(total, input row) row {
	merged := maps.Clone(total)
	for key, v := range input {
		stored, _ := merged[key].(row)
		if v == nil {
			delete(merged, key)
		} else if compareValues(v.(row)["ts"], stored["ts"]) > 0 {
			merged[key] = v
		}
	}
	return merged
}

func sameKey(a any) func(any) bool { return func(b any) bool { return a.(row)["k"] == b.(row)["k"] } }

func nestedUpdate(c *scenario.Column, total, input any) any {
	rows := listOf(total)
	keyed := c.Options["nested-key"] != ""
	limit, _ := strconv.Atoi(c.Options["count-limit"])
	for _, r := range input.([]any) {
		at := slices.IndexFunc(rows, sameKey(r))
		switch {
		case !keyed || at < 0:
			if limit == 0 || len(rows) < limit {
				rows = append(rows, r)
			}
		case c.Function == "nested_partial_update":
			merged := maps.Clone(rows[at].(row))
			for name, v := range r.(row) {
				if v != nil {
					merged[name] = v
				}
			}
			rows[at] = merged
		case c.Options["nested-sequence-field"] == "" || compareValues(r.(row)["n"], rows[at].(row)["n"]) >= 0:
			rows[at] = r
		}
	}
	if keyed {
		slices.SortFunc(rows, func(a, b any) int { return compareValues(a.(row)["k"], b.(row)["k"]) })
	}
	return rows
}

// retract removes an input, which is not null, from the total of an aggregate function.
func retract(c *scenario.Column, total, input any) any {
	switch {
	case c.Function == "sum":
		sum, _ := total.(int)
		return sum - input.(int)
	case total == nil:
		return nil
	case c.Function == "merge_map":
		rest := maps.Clone(total.(row))
		for key := range input.(row) {
			delete(rest, key)
		}
		return rest
	}
	rest := listOf(total)
	for _, gone := range input.([]any) {
		matches := func(v any) bool { return text(v) == text(gone) }
		if c.Options["nested-key"] != "" {
			matches = sameKey(gone)
		}
		if at := slices.IndexFunc(rest, matches); c.Function == "collect" && at >= 0 {
			rest = slices.Delete(rest, at, at+1)
		} else {
			rest = slices.DeleteFunc(rest, matches)
		}
	}
	return rest
}
