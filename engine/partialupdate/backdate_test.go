package partialupdate

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"merger/internal/value"
	"merger/schema"
)

// backdatedTables are options for a table of the columns id, ts, n, v and w. Those with "deletes" take them.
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
	number := schema.Type{Kind: schema.Int}
	table := &schema.Table{PrimaryKey: []string{"id"}, Options: map[string]string{}, Fields: schema.Fields{
		{ID: 1, Name: "id", Type: schema.Type{Kind: schema.Int, NotNull: true}},
		{ID: 2, Name: "ts", Type: number}, {ID: 3, Name: "n", Type: number},
		{ID: 4, Name: "v", Type: value.StringType}, {ID: 5, Name: "w", Type: value.StringType},
	}}
	for option := range strings.FieldsSeq(options) {
		if key, text, found := strings.Cut(option, "="); found {
			table.Options[key] = text
		}
	}
	rules, err := New(table)
	if err != nil {
		t.Fatal(err)
	}
	return rules
}

func randomPast(random *rand.Rand, deletes bool) (past []PastEvent) {
	for i := range 2 + random.IntN(5) {
		e := value.FullEvent(5)
		e.Values[0], e.Values[1] = value.Int(1), value.Int(random.Int64N(3))
		given := []value.Value{value.Int(1 << i), value.Text(fmt.Sprint("v", i)), value.Text(fmt.Sprint("w", i))}
		for column, v := range given {
			if random.IntN(4) > 0 {
				e.Values[2+column] = v
			}
		}
		if deletes && random.IntN(5) == 0 {
			e.Kind = value.Delete
		}
		past = append(past, PastEvent{Event: e, Missed: random.IntN(4) == 0})
	}
	past[random.IntN(len(past))].Missed = true
	return past
}

// storedAfter returns what a table holds of a key, or nil.
func storedAfter(t *testing.T, rules *Rules, start *value.Row, events []*value.Event) *value.Row {
	f := rules.NewFolder()
	err := f.beginWithCopy(start)
	for _, e := range events {
		err = errors.Join(err, f.Fold(e))
	}
	if err != nil {
		t.Fatal(err)
	}
	if !f.End() || (!f.isVisible() && rules.NewFolder().Forgettable(f.row, 0)) {
		return nil
	}
	return f.row
}

func shown(row *value.Row) string {
	if row == nil || row.Kind == value.Delete {
		return "no row"
	}
	return fmt.Sprint(row.Values)
}

// With all of the history there must always be an answer. With any part of it, an answer must be right.
func TestBackdatingGivesTheRowOfEventsInTheirPlaces(t *testing.T) {
	const seeds = 400
	for _, options := range backdatedTables {
		rules := backdatedRules(t, options)
		unanswered := 0
		for seed := range uint64(seeds) {
			past := randomPast(rand.New(rand.NewPCG(seed, 0)), strings.HasPrefix(options, "deletes"))
			var all, applied, missed []*value.Event
			var lost []PastEvent
			for _, e := range past {
				all = append(all, e.Event)
				if e.Missed {
					missed = append(missed, e.Event)
					lost = append(lost, e)
				} else {
					applied = append(applied, e.Event)
				}
			}
			stored := storedAfter(t, rules, nil, applied)
			want := shown(storedAfter(t, rules, nil, all))
			first := slices.IndexFunc(past, func(e PastEvent) bool { return e.Missed })
			for _, h := range []History{
				{Events: past, Complete: true}, {Events: past[first:]}, {Events: lost, Unseen: LikelyUnseen},
			} {
				events := missed
				err := error(nil)
				if rules.ArrivalShows(stored, missed) {
					events, err = rules.Backdate(stored, h)
				}
				if errors.Is(err, ErrPastUnknown) {
					unanswered += int(value.Bool(h.Complete).N)
				} else if got := shown(storedAfter(t, rules, stored, events)); err != nil || got != want {
					t.Fatalf("%s, seed %d, %d known events, unseen %d: %v\n got %s\nwant %s",
						options, seed, len(h.Events), h.Unseen, err, got, want)
				}
			}
		}
		if unanswered > 0 {
			t.Errorf("%s: %d complete histories have no answer", options, unanswered)
		}
	}
}
