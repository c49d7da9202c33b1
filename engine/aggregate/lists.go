package aggregate

import (
	"slices"
	"strings"

	"merger/internal/base/option"
	"merger/internal/value"
	"merger/schema"
)

func buildListagg(t *schema.Type, options *option.Reader) *function {
	if t.Kind != schema.VarChar || t.Precision != schema.Unbounded {
		return nil
	}
	delimiter := options.String("list-agg-delimiter", ",")
	distinct := options.Bool("distinct")
	f := &function{start: func(input value.Value) (value.Value, error) {
		if value.IsBlank(input.S) {
			return value.Value{}, nil
		}
		return input, nil
	}}
	f.add = func(total, input value.Value) (value.Value, error) {
		if !value.IsBlank(input.S) {
			total.S += delimiter + input.S
		}
		return total, nil
	}
	if !distinct {
		return f
	}
	if delimiter == "" {
		delimiter = " "
	}
	f.add = func(total, input value.Value) (value.Value, error) {
		seen := strings.Split(total.S, delimiter)
		return value.Text(strings.Join(appendUnseen(seen, input.S, delimiter), delimiter)), nil
	}
	// An input that brings no new token never will.
	f.prune = func(history []entry) []entry {
		var seen []string
		return slices.DeleteFunc(history, func(e entry) bool {
			before := len(seen)
			seen = appendUnseen(seen, e.input.S, delimiter)
			return len(seen) == before && (before > 0 || value.IsBlank(e.input.S))
		})
	}
	return f
}

func appendUnseen(seen []string, text, delimiter string) []string {
	for token := range strings.SplitSeq(text, delimiter) {
		if !value.IsBlank(token) && !slices.Contains(seen, token) {
			seen = append(seen, token)
		}
	}
	return seen
}

func buildCollect(t *schema.Type, options *option.Reader) *function {
	if t.Kind != schema.Array {
		return nil
	}
	f := &function{
		add: func(total, input value.Value) (value.Value, error) {
			return value.Nest(input.Members(total.Members(nil))), nil
		},
		retract: editing(func(elements, retracted []value.Value) []value.Value {
			for _, element := range retracted {
				if at := slices.Index(elements, element); at >= 0 {
					elements = slices.Delete(elements, at, at+1)
				}
			}
			return elements
		}),
	}
	if !options.Bool("distinct") {
		return f
	}
	// Sorted, a set does not depend on which add brought an element first.
	element := t.Member(0)
	f.add = func(total, input value.Value) (value.Value, error) {
		elements := input.Members(total.Members(nil))
		slices.SortFunc(elements, func(a, b value.Value) int { return value.Compare(element, a, b) })
		return value.Nest(slices.Compact(elements)), nil
	}
	f.start = fromEmpty(f.add)
	f.prune = pruneItems(1, firstMember, superseded)
	return f
}

// editing makes a retraction out of an edit of members. A null total stays null.
func editing(edit func(members, retracted []value.Value) []value.Value) step {
	return func(total, input value.Value) (value.Value, error) {
		if !total.Valid {
			return total, nil
		}
		return value.Nest(edit(total.Members(nil), input.Members(nil))), nil
	}
}

func fromEmpty(add step) func(value.Value) (value.Value, error) {
	return func(input value.Value) (value.Value, error) { return add(value.Nest(nil), input) }
}

func firstMember(members []value.Value) string { return identity(members[0]) }

func superseded(_ item, newer []item) bool { return len(newer) > 0 }
