package aggregate

import (
	"cmp"
	"slices"
	"strings"

	"merger/internal/base/option"
	"merger/internal/value"
	"merger/schema"
)

// In an aggregate function, the total is the result so far, and a step combines the total with one more input. A
// history is a column's stored inputs, oldest first, from which the total is computed again if an input arrives out of
// order.

// listagg joins strings with a delimiter, and passes over blank strings.
type listagg struct {
	delimiter string
}

func bindListagg(dataType *schema.Type, options *option.Reader) *function {
	if dataType.Kind != schema.VarChar || dataType.Precision != schema.Unbounded {
		return nil
	}
	list := listagg{delimiter: options.String("list-agg-delimiter", ",")}
	if !options.Bool("distinct") {
		return &function{start: list.start, add: list.add, join: list.join}
	}
	// With distinct, the text is split into tokens at the delimiter, so the delimiter must not be empty.
	list.delimiter = cmp.Or(list.delimiter, " ")
	return &function{start: list.start, add: list.addDistinct, join: list.join, prune: list.pruneDistinct}
}

func (listagg) start(input value.Value) (value.Value, error) {
	if value.IsBlank(input.S) {
		return value.Value{}, nil
	}
	return input, nil
}

func (l listagg) add(total, input value.Value) (value.Value, error) {
	if !value.IsBlank(input.S) {
		total.S += l.delimiter + input.S
	}
	return total, nil
}

func (l listagg) join(inputs []value.Value) (value.Value, error) {
	var texts []string
	for _, input := range inputs {
		if !value.IsBlank(input.S) {
			texts = append(texts, input.S)
		}
	}
	return value.Text(strings.Join(texts, l.delimiter)), nil
}

func (l listagg) addDistinct(total, input value.Value) (value.Value, error) {
	tokens := l.appendNewTokens(strings.Split(total.S, l.delimiter), input.S)
	return value.Text(strings.Join(tokens, l.delimiter)), nil
}

// pruneDistinct drops each input whose tokens all occur in older inputs, since listagg never removes a token.
func (l listagg) pruneDistinct(history []historyEntry) []historyEntry {
	var tokens []string
	return slices.DeleteFunc(history, func(entry historyEntry) bool {
		tokensBefore := len(tokens)
		tokens = l.appendNewTokens(tokens, entry.input.S)
		// The first input that is not blank becomes the total as it is, even if it has nothing but delimiters.
		mayStartTotal := tokensBefore == 0 && !value.IsBlank(entry.input.S)
		return len(tokens) == tokensBefore && !mayStartTotal
	})
}

// appendNewTokens splits a text at the delimiter, and appends the pieces that are neither blank nor among the tokens.
func (l listagg) appendNewTokens(tokens []string, text string) []string {
	for token := range strings.SplitSeq(text, l.delimiter) {
		if !value.IsBlank(token) && !slices.Contains(tokens, token) {
			tokens = append(tokens, token)
		}
	}
	return tokens
}

func bindCollect(dataType *schema.Type, options *option.Reader) *function {
	if dataType.Kind != schema.Array {
		return nil
	}
	retract := memberStep(removeOneOfEach)
	if !options.Bool("distinct") {
		concatenate := func(elements, added []value.Value) []value.Value { return append(elements, added...) }
		return &function{add: memberStep(concatenate), retract: retract, join: concatenateMembers}
	}
	// The set is sorted, so that it does not depend on which input brought an element first.
	elementType := dataType.Member(0)
	add := memberStep(func(elements, added []value.Value) []value.Value {
		elements = append(elements, added...)
		slices.SortFunc(elements, func(a, b value.Value) int { return value.Compare(elementType, a, b) })
		return slices.Compact(elements)
	})
	pruner := itemPruner{membersPerItem: 1, keyOf: firstMemberAsKey, isObsolete: hasNewerItem}
	return &function{start: addToEmpty(add), add: add, retract: retract, join: concatenateMembers, prune: pruner.prune}
}

// removeOneOfEach removes the first occurrence of each retracted element.
func removeOneOfEach(elements, retracted []value.Value) []value.Value {
	for _, element := range retracted {
		if index := slices.Index(elements, element); index >= 0 {
			elements = slices.Delete(elements, index, index+1)
		}
	}
	return elements
}

// memberStep returns a step for ARRAYs or MAPs, which calls combine with the decoded members of the total and of the
// input. The step leaves a null total null.
func memberStep(combine func(total, input []value.Value) []value.Value) step {
	return func(total, input value.Value) (value.Value, error) {
		if !total.Valid {
			return total, nil
		}
		return value.Nest(combine(total.Members(nil), input.Members(nil))), nil
	}
}

// addToEmpty returns a value for the field function.start. It makes the first total by adding the first input to an
// empty ARRAY or MAP.
func addToEmpty(add step) func(input value.Value) (value.Value, error) {
	return func(input value.Value) (value.Value, error) { return add(value.Nest(nil), input) }
}
