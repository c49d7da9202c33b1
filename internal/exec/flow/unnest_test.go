package flow

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"merger/internal/plan"
	"merger/internal/value"
	"merger/schema"
)

func TestUnnestEqualsRecomputation(t *testing.T) {
	number := schema.Type{Kind: schema.BigInt}
	two := schema.Fields{{Name: "x", Type: number}, {Name: "y", Type: number}}
	for _, collection := range []struct {
		schema.Type
		members schema.Fields
	}{
		{schema.ArrayOf(number), two[:1]},
		{schema.MapOf(number, number), two},
		{schema.ArrayOf(schema.Type{Kind: schema.Row, Fields: two}), two},
	} {
		hasRows := collection.Member(0).Kind == schema.Row
		source := newTestSource("s", true, "id", "members", "other")
		source.fields[1].Type = collection.Type
		source.draw = func(random *rand.Rand, column int) value.Value {
			if small := drawSmall(random, column); column != 1 || !small.Valid {
				return small
			}
			var members testRow
			for range random.IntN(3) * 2 {
				member := drawSmall(random, column)
				if hasRows && member.Valid {
					member = value.Nest(testRow{drawSmall(random, column), member})
				}
				members = append(members, member)
			}
			return value.Nest(members)
		}
		for _, isOuter := range []bool{false, true} {
			node := &plan.Unnest{Input: source.scan(), Column: 1, Members: collection.members}
			node.IsOuter = isOuter
			node.GivesOrdinal = true
			naive := func() ([]testRow, int) { return unnestNaively(node, source, hasRows), 0 }
			t.Run(fmt.Sprint(collection.Type, isOuter), func(t *testing.T) { checkRandomRuns(t, node, naive, source) })
		}
	}
}

func unnestNaively(node *plan.Unnest, source *testSource, hasRows bool) (rows []testRow) {
	for _, row := range source.rows() {
		var cells testRow
		for _, member := range row[1].Members(nil) {
			switch {
			case !hasRows:
				cells = append(cells, member)
			case member.Valid:
				cells = member.Members(cells)
			default:
				cells = append(cells, make(testRow, len(node.Members))...)
			}
		}
		for i, member := range slices.Collect(slices.Chunk(cells, len(node.Members))) {
			rows = append(rows, slices.Concat(row, member, testRow{value.Int(int64(i + 1))}))
		}
		if len(cells) == 0 && node.IsOuter {
			rows = append(rows, slices.Concat(row, make(testRow, len(node.Members)+1)))
		}
	}
	return rows
}
