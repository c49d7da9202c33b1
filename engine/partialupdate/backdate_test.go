package partialupdate

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"merger/engine/internal/testtext"
	"merger/internal/value"
	"merger/schema"
)

// backdatedTables lists options for a table of the columns id, ts, n, v and w. The word "deletes" says that the table
// takes -D events.
var backdatedTables = []string{
	"deletes",
	"deletes sequence.field=ts",
	"merge-engine=first-row",
	"merge-engine=partial-update",
	"merge-engine=partial-update sequence.field=ts",
	"deletes merge-engine=partial-update partial-update.remove-record-on-delete=true",
	"deletes merge-engine=partial-update fields.ts.sequence-group=n,v fields.n.aggregate-function=sum",
	"deletes merge-engine=partial-update fields.ts.sequence-group=n,v merger.row-owner=ts",
	"deletes merge-engine=aggregation fields.n.aggregate-function=sum",
	"deletes merge-engine=aggregation fields.n.aggregate-function=sum aggregation.remove-record-on-delete=true",
	"merge-engine=aggregation fields.n.aggregate-function=sum fields.v.aggregate-function=listagg " +
		"fields.w.aggregate-function=first_value",
}

func backdatedRules(t *testing.T, options string) *Rules {
	table := &schema.Table{
		Fields:     testtext.Fields("id INT NOT NULL, ts INT, n INT, v STRING, w STRING"),
		PrimaryKey: []string{"id"},
		Options:    map[string]string{},
	}
	for word := range strings.FieldsSeq(options) {
		if key, text, isOption := strings.Cut(word, "="); isOption {
			table.Options[key] = text
		}
	}
	rules, err := New(table)
	if err != nil {
		t.Fatal(err)
	}
	return rules
}

// randomPast returns a few events of one key, of which at least one is missed. Their sequences often tie.
func randomPast(random *rand.Rand, withDeletes bool) (past []PastEvent) {
	for i := range 2 + random.IntN(5) {
		event := value.FullEvent(5)
		event.Values[0] = value.Int(1)
		event.Values[1] = value.Int(random.Int64N(3))
		members := []value.Value{value.Int(1 << i), value.Text(fmt.Sprint("v", i)), value.Text(fmt.Sprint("w", i))}
		for index, member := range members {
			if random.IntN(4) > 0 {
				event.Values[2+index] = member
			}
		}
		if withDeletes && random.IntN(5) == 0 {
			event.Kind = value.Delete
		}
		past = append(past, PastEvent{Event: event, Missed: random.IntN(4) == 0})
	}
	past[random.IntN(len(past))].Missed = true
	return past
}

// storedAfter returns the row that a table stores after some events, or nil if it stores none.
func storedAfter(t *testing.T, rules *Rules, start *value.Row, events []*value.Event) *value.Row {
	merger := rules.NewRowMerger()
	if err := merger.beginWithCopy(start); err != nil {
		t.Fatal(err)
	}
	for _, event := range events {
		if err := merger.Fold(event); err != nil {
			t.Fatal(err)
		}
	}
	known := merger.End()
	if !known || (!merger.isVisible() && rules.NewRowMerger().IsForgettable(merger.row, 0)) {
		return nil
	}
	return merger.row
}

func visibleValues(row *value.Row) string {
	if row == nil || row.Kind == value.Delete {
		return "no row"
	}
	return fmt.Sprint(row.Values)
}

// With a complete history, Backdate must always find an answer. With part of a history, any answer must be right.
func TestBackdatingGivesTheRowOfEventsOnTime(t *testing.T) {
	for _, options := range backdatedTables {
		rules := backdatedRules(t, options)
		for seed := range uint64(400) {
			past := randomPast(rand.New(rand.NewPCG(seed, 0)), strings.HasPrefix(options, "deletes"))
			if err := checkBackdating(t, rules, past); err != nil {
				t.Fatalf("%s, seed %d: %v", options, seed, err)
			}
		}
	}
}

func checkBackdating(t *testing.T, rules *Rules, past []PastEvent) error {
	var all, applied, missed []*value.Event
	var onlyMissed []PastEvent
	for _, event := range past {
		all = append(all, event.Event)
		if event.Missed {
			missed = append(missed, event.Event)
			onlyMissed = append(onlyMissed, event)
		} else {
			applied = append(applied, event.Event)
		}
	}
	stored := storedAfter(t, rules, nil, applied)
	want := visibleValues(storedAfter(t, rules, nil, all))
	firstMissed := slices.IndexFunc(past, func(event PastEvent) bool { return event.Missed })
	histories := map[string]History{
		"the complete history":              {Events: past, Complete: true},
		"the history from the first missed": {Events: past[firstMissed:]},
		"only the missed events":            {Events: onlyMissed, Unseen: LikelyUnseen},
	}
	for name, history := range histories {
		events := missed
		var err error
		if rules.ArrivalMatters(stored, missed) {
			events, err = rules.Backdate(stored, history)
		}
		if errors.Is(err, ErrPastUnknown) && !history.Complete {
			continue
		}
		if err != nil {
			return fmt.Errorf("with %s: %w", name, err)
		}
		if got := visibleValues(storedAfter(t, rules, stored, events)); got != want {
			return fmt.Errorf("with %s:\n got %s\nwant %s", name, got, want)
		}
	}
	return nil
}
