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
	list := tokenList{tokens: strings.Split(total.S, l.delimiter)}
	list.addNew(input.S, l.delimiter)
	return value.Text(strings.Join(list.tokens, l.delimiter)), nil
}

// pruneDistinct drops each input whose tokens all occur in older inputs, since listagg never removes a token.
func (l listagg) pruneDistinct(history []historyEntry) []historyEntry {
	var list tokenList
	return slices.DeleteFunc(history, func(entry historyEntry) bool {
		tokensBefore := len(list.tokens)
		list.addNew(entry.input.S, l.delimiter)
		// The first input that is not blank becomes the total as it is, even if it has nothing but delimiters.
		mayStartTotal := tokensBefore == 0 && !value.IsBlank(entry.input.S)
		return len(list.tokens) == tokensBefore && !mayStartTotal
	})
}

// linearSearchesMax is how often a tokenList is searched before it builds a hash table.
const linearSearchesMax = 32

// tokenList holds the pieces of a text of listagg.
type tokenList struct {
	tokens   []string
	searches int
	// known holds the tokens before the index indexed.
	known   map[string]bool
	indexed int
}

// addNew splits a text at the delimiter, and appends the pieces that are neither blank nor among the tokens.
func (l *tokenList) addNew(text, delimiter string) {
	for token := range strings.SplitSeq(text, delimiter) {
		if !value.IsBlank(token) && !l.contains(token) {
			l.tokens = append(l.tokens, token)
		}
	}
}

func (l *tokenList) contains(token string) bool {
	l.searches++
	if l.searches <= linearSearchesMax {
		return slices.Contains(l.tokens, token)
	}
	if l.known == nil {
		l.known = map[string]bool{}
	}
	for ; l.indexed < len(l.tokens); l.indexed++ {
		l.known[l.tokens[l.indexed]] = true
	}
	return l.known[token]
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
