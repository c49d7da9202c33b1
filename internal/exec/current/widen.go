package current

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"merger/internal/catalog"
	"merger/internal/exec/flow"
	"merger/internal/paimon"
	"merger/internal/plan"
	"merger/internal/state"
	"merger/internal/value"
	"merger/schema"
)

// A stateful query is a SELECT into a table that has an operator, such as a join. Its states are named after hashes of
// its plan, so a wider type gives them other names. But a wider integer or a longer text is stored as the same bytes,
// and gives the same results, since an overflow is an error and never another value. The states of the former plan
// then only need the new names.

// storedQuery is the description of a query. It is stored as JSON, so the tags must not change.
type storedQuery struct {
	Sources []string `json:"sources"`
	// Number is the query's place among the job's queries into the table.
	Number int `json:"number"`
	// Operators holds what the names of each operator's states start with.
	Operators []string `json:"operators"`
	// Scanned are the columns that the query reads.
	Scanned paimon.FieldsJSON `json:"scanned"`
	// Encoding is a digest of how the query's rows are stored.
	Encoding string `json:"encoding"`
	// Results says how the values of the query's result are stored.
	Results []string `json:"results"`
}

// describe returns the description of the query with a number.
func (q *Query) describe(table *catalog.Table, number int) storedQuery {
	described := storedQuery{Sources: q.Sources, Number: number, Operators: flow.OperatorNames(q.Root)}
	for _, scan := range plan.Scans(q.Root) {
		for column, field := range scan.Fields() {
			if column < len(scan.Wanted) && scan.Wanted[column] {
				scanned := schema.Field{Name: field.Name, Type: field.Type.Nullable()}
				described.Scanned = append(described.Scanned, scanned)
			}
		}
	}
	text := fmt.Sprint(q.Role, q.KeepsInputs)
	for _, column := range q.Columns {
		text += fmt.Sprint(" ", table.Schema.Fields[column].ID)
		described.Results = append(described.Results, encodingOf(table.Schema.Fields[column].Type))
	}
	described.Encoding = fmt.Sprintf("%.12x", sha256.Sum256(appendEncodings([]byte(text), q.Root)))
	return described
}

// appendEncodings describes the rows that go into each operator of a tree, and those that come out.
func appendEncodings(text []byte, root plan.Node) []byte {
	for _, operator := range plan.NodesOf[plan.Operator](root) {
		for _, side := range append([]plan.Node{operator}, operator.Inputs()...) {
			text = fmt.Appendf(text, "\n%T %t", operator, plan.Retracts(side))
			for _, field := range side.Fields() {
				text = fmt.Appendf(text, ";%s", encodingOf(field.Type))
			}
		}
	}
	return text
}

// canBecome reports whether the states of a former query are those that the same query with other types would have.
func (s *storedQuery) canBecome(wider *storedQuery) bool {
	isWider := func(from, to schema.Field) bool {
		return from.Name == to.Name && (from.Type.Equal(to.Type) ||
			(value.Widens(from.Type, to.Type) && encodingOf(from.Type) == encodingOf(to.Type)))
	}
	return s.Number == wider.Number && s.Encoding == wider.Encoding && slices.Equal(s.Sources, wider.Sources) &&
		len(s.Operators) == len(wider.Operators) && slices.EqualFunc(s.Scanned, wider.Scanned, isWider)
}

// Widen gives the states of a table's former queries to the bound queries, which must differ from those only in their
// types. No row may be set aside, since the wider types might accept it. The result is Unfit, and nothing is changed,
// if some state cannot serve the new types. It is Close if a column of the table may now hold more digits than its rows
// have been given.
func (c *Copies) Widen(states *state.Draft) (Fit, error) {
	fit := Exact
	queries := c.boundQueries()
	former := map[string]*storedQuery{}
	for _, name := range states.Names() {
		if !strings.HasPrefix(name, queryPrefix) || states.WasEmptied(name) {
			continue
		}
		former[name] = &storedQuery{}
		if err := json.Unmarshal(states.Description(name), former[name]); err != nil {
			return Unfit, fmt.Errorf("the description of the table's %s is damaged: %w", name, err)
		}
	}

	// prefixes maps what the names of a former query's states start with to what they will start with.
	prefixes := map[string]string{}
	descriptions := map[string][]byte{}
	for number, query := range queries {
		wider := query.describe(c.table, number)
		names := slices.Sorted(maps.Keys(former))
		at := slices.IndexFunc(names, func(name string) bool { return former[name].canBecome(&wider) })
		if at < 0 {
			return Unfit, nil
		}
		if !slices.Equal(former[names[at]].Results, wider.Results) {
			fit = Close
		}
		for _, prefix := range []string{"", rowsPrefix, inputsPrefix} {
			prefixes[prefix+names[at]] = prefix + query.name
		}
		for i, operator := range former[names[at]].Operators {
			if other, isShared := prefixes[operator]; isShared && other != wider.Operators[i] {
				return Unfit, nil // Two queries have shared an operator, and no longer do.
			}
			prefixes[operator] = wider.Operators[i]
		}
		descriptions[query.name], _ = json.Marshal(wider) // Texts and numbers always encode.
	}
	for _, name := range states.Names() {
		for from, to := range prefixes {
			if rest, isMoved := strings.CutPrefix(name, from); isMoved {
				states.Rename(name, to+rest)
			}
		}
	}
	for name, description := range descriptions {
		states.Describe(name, description)
	}
	return fit, nil
}
