package partialupdate

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/RoaringBitmap/roaring/v2"

	"merger/engine/internal/testtext"
	"merger/internal/value"
	"merger/schema"
)

// trialRun gives random changes to one key of a random table, and compares the row with the specification: the fold of
// the current source rows, as plain inserts in the order of their arrival.
type trialRun struct {
	*rand.Rand
	rules   *Rules
	merger  *RowMerger
	columns []testColumn
	source  *testSource
	stored  *value.Row

	role     value.Role
	isSparse bool
	// isMixed is set if plain events also feed the key. Only aggregated columns keep those events' values.
	isMixed bool

	// start is the row as its last removal left it. Plain and adds hold the events since then.
	start *value.Row
	plain []*value.Event
	adds  []*value.Event
	log   []string
}

func newTrialRun(t *testing.T, seed int) *trialRun {
	r := &trialRun{Rand: rand.New(rand.NewPCG(uint64(seed), 0)), source: newTestSource(), role: value.Revocable}
	table := randomTables[seed%len(randomTables)]
	options := strings.Split(table.options, "; ")
	declarations := []string{"id INT NOT NULL", "s INT", "t INT", "u INT"}
	for _, name := range strings.Split("abcdef", "") {
		column := testColumn{"STRING", "", someTexts}
		for strings.Contains(table.aggregated, name) && column.options == "" {
			column = aggregatedColumns[r.IntN(len(aggregatedColumns))]
			if strings.Contains(table.options, "on-delete") && strings.Contains(column.options, "ignore-retract") {
				column.options = "" // The two options cannot be combined.
			}
		}
		if column.options != "" {
			for option := range strings.SplitSeq("aggregate-function = "+column.options, "; ") {
				options = append(options, "fields."+name+"."+option)
			}
		}
		r.columns = append(r.columns, column)
		declarations = append(declarations, name+" "+column.dataType)
	}
	rules, err := New(&schema.Table{
		Fields:     testtext.Fields(strings.Join(declarations, ", ")),
		PrimaryKey: []string{"id"},
		Options:    testtext.Options(options),
	})
	if err != nil {
		t.Fatal(err)
	}
	r.rules = rules
	r.merger = rules.NewRowMerger()
	if r.IntN(5) == 0 {
		r.role = value.Sole
	}
	r.isSparse = r.IntN(3) == 0
	removesRows := strings.Contains(table.options, "remove-record") || rules.hasRowOwners
	r.isMixed = table.aggregated != "" && !removesRows && r.IntN(2) == 0
	r.log = append(options, fmt.Sprintf("role %d, sparse %t, mixed %t", r.role, r.isSparse, r.isMixed))
	return r
}

// newAdd returns an add whose sequences are even for a revocable role, and odd for the role Plain.
func (r *trialRun) newAdd(role value.Role) *value.Event {
	event := value.FullEvent(len(r.rules.fields))
	event.Lineage.Role = role
	event.Sparse = r.isSparse && r.IntN(4) > 0
	event.Values[0] = value.Int(1)
	const firstMember = 4
	for column := 1; column < len(event.Values); column++ {
		switch isNull := r.IntN(4) == 0; {
		case isNull && column >= firstMember && event.Sparse && r.IntN(3) == 0:
			event.Values[column] = value.Cleared
		case column < firstMember && role == value.Plain:
			event.Values[column] = value.Int(2*r.Int64N(4) - 1)
		case isNull:
		case column < firstMember:
			event.Values[column] = value.Int(2 * r.Int64N(3))
		default:
			event.Values[column] = r.newValue(column, r.columns[column-firstMember].values)
		}
	}
	return event
}

func (r *trialRun) newValue(column int, choices []string) value.Value {
	if choices != nil {
		return testtext.Value(&r.rules.fields[column].Type, choices[r.IntN(len(choices))])
	}
	bitmap, _ := roaring.BitmapOf(2 * r.Uint32N(4)).ToBytes() // Writing to memory cannot fail.
	return value.Text(string(bitmap))
}

// newCommit returns the events of some changes. Those of different source rows are shuffled.
func (r *trialRun) newCommit() (events []*value.Event) {
	// Without sequences, restating takes plain events as the earliest. So they only come first then.
	isOrdered := !r.rules.ungrouped.order.IsArrival()
	for r.isMixed && (isOrdered || len(r.rules.declared) > 0 || len(r.adds) == 0) && r.IntN(2) == 0 {
		event := r.newAdd(value.Plain)
		if !isOrdered && len(r.adds) > 0 {
			event = r.rules.leaveOut(event, func(column int) bool { return r.rules.groupOf[column] == nil })
		}
		r.plain = append(r.plain, event)
		events = append(events, event)
	}
	queues := make([][][]*value.Event, 5)
	var turns []int
	for range 1 + r.IntN(1+r.IntN(8)) {
		row := 0
		if r.role == value.Revocable {
			row = r.IntN(len(queues))
		}
		var add *value.Event
		if r.IntN(5) < 3 {
			add = r.newAdd(r.role)
			r.adds = append(r.adds, add)
		}
		queues[row] = append(queues[row], r.source.change(fmt.Sprint(row), add))
		turns = append(turns, row)
	}
	r.Shuffle(len(turns), func(i, j int) { turns[i], turns[j] = turns[j], turns[i] })
	for _, row := range turns {
		events = append(events, queues[row][0]...)
		queues[row] = queues[row][1:]
	}
	return events
}

// foldAsPlain folds the plain events, and then some adds as plain inserts.
func (r *trialRun) foldAsPlain(t *testing.T, adds []*value.Event) foldResult {
	events := slices.Clone(r.plain)
	for _, add := range adds {
		insert := *add
		insert.Lineage = value.Lineage{}
		events = append(events, &insert)
	}
	result, err := r.rules.foldCopy(r.start, events)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

// expected returns the row that the specification gives, and reports whether the last commit has removed the row.
func (r *trialRun) expected(t *testing.T) (want foldResult, isRemoved bool) {
	currentAdds := slices.Collect(maps.Values(r.source.current))
	isRetracted := func(add *value.Event) bool { return !slices.Contains(currentAdds, add) }
	want = r.foldAsPlain(t, slices.DeleteFunc(slices.Clone(r.adds), isRetracted))
	withRetracted := r.foldAsPlain(t, r.adds)
	for column := range want.values {
		if r.rules.IgnoresRetractions([]int{column}) {
			want.values[column] = withRetracted.values[column]
		}
	}
	switch {
	case r.rules.engine == deduplicate || r.rules.removeOnDelete:
		return want, withRetracted.visible && !want.visible
	case !r.rules.hasRowOwners:
		want.visible = withRetracted.visible
	}
	for _, group := range r.rules.declared {
		if group.removesRow && group.hasSequence(withRetracted.values) && !group.hasSequence(want.values) {
			want.visible = false
		}
	}
	return want, false
}

// format prints the columns that the specification fixes. A sum over no rows may be 0 or null.
func (r *trialRun) format(values []value.Value, isVisible bool) string {
	if !isVisible {
		return "no row"
	}
	var words []string
	for column, field := range r.rules.fields[1:] {
		shown := values[column+1]
		member := r.rules.aggregatedMember(column + 1)
		isEmptySum := member != nil && member.function.IsInvertible() && shown == value.Int(0)
		if shown.Valid && !isEmptySum && (member != nil || !r.isMixed) {
			words = append(words, field.Name+"="+testtext.Format(&field.Type, shown))
		}
	}
	return strings.Join(words, " ")
}

func (r *trialRun) commit(t *testing.T, events []*value.Event) {
	r.log = append(r.log, "commit")
	for _, event := range events {
		text := value.AppendObject(nil, r.rules.fields, event.Values)
		r.log = append(r.log, fmt.Sprintf("  %s %v sparse=%t %s", event.Kind, event.Arrival(), event.Sparse, text))
	}
	var err error
	r.stored, err = r.source.commit(r.merger, r.stored, events)
	if err != nil {
		t.Fatalf("%s\n%v", strings.Join(r.log, "\n"), err)
	}
}

func (r *trialRun) startAgain() {
	r.start = r.stored
	r.plain = nil
	r.adds = nil
}

func TestARowEqualsTheFoldOfItsCurrentSourceRows(t *testing.T) {
	for seed := range 50 * len(randomTables) {
		r := newTrialRun(t, seed)
		for range 12 {
			r.commit(t, r.newCommit())
			want, isRemoved := r.expected(t)
			got := "no row"
			if r.stored != nil {
				got = r.format(r.stored.Values, r.stored.Kind != value.Delete)
			}
			if want := r.format(want.values, want.visible); got != want {
				t.Fatalf("seed %d\n%s\ngot  %s\nwant %s", seed, strings.Join(r.log, "\n"), got, want)
			}
			if isRemoved {
				r.startAgain()
			}
			if want.visible && r.IntN(20) == 0 {
				erase := value.FullEvent(len(r.rules.fields))
				erase.Kind = value.Erase
				erase.Values[0] = value.Int(1)
				r.commit(t, []*value.Event{erase})
				r.startAgain()
			}
		}
	}
}

// A list is restated from one joined input, in a time that does not grow with the square of its length.
func TestALongListIsRestatedAtOnce(t *testing.T) {
	const children = 5000
	for _, order := range []string{"", "; sequence.field = s"} {
		rules := rulesOf(t, "s INT, nested "+nestedType+", text STRING", "merge-engine = aggregation; "+
			"fields.nested.aggregate-function = nested_update; fields.nested.nested-key = k; "+
			"fields.text.aggregate-function = listagg; fields.text.distinct = true"+order)
		source := newTestSource()
		var events []*value.Event
		for i, child := range rand.New(rand.NewPCG(1, 0)).Perm(children) {
			add := value.FullEvent(len(rules.fields))
			add.Lineage.Role = value.Revocable
			number := value.Int(int64(child))
			nested := value.Nest([]value.Value{value.Nest([]value.Value{number, number})})
			copy(add.Values, []value.Value{value.Int(1), number, nested, value.Text(fmt.Sprint(child / 2))})
			events = append(events, source.change(fmt.Sprint(i), add)...)
		}
		merger := rules.NewRowMerger()
		row, err := source.commit(merger, nil, events)
		if err == nil {
			row, err = source.commit(merger, row, source.change("7", nil))
		}
		if err != nil {
			t.Fatal(err)
		}
		tokens := strings.Count(row.Values[3].S, ",") + 1
		if rows := row.Values[2].Len(); rows != children-1 || tokens != children/2 {
			t.Errorf("%q: got %d nested rows and %d tokens", order, rows, tokens)
		}
	}
}
