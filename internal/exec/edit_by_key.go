package exec

import (
	"context"
	"slices"
	"time"

	"merger/internal/catalog"
	"merger/internal/plan"
	"merger/internal/value"
	"merger/sink"
)

// EditStage is the step of a commit that runs an UPDATE or a DELETE on a table that finds rows by key. It takes no
// input, but reads the table and gives an event, a change to one key's row, for each row that matches:
//
//	UPDATE: events = { assign(key(row), SET(row)) : row in the table, WHERE(row) }
//	DELETE: events = { erase(key(row))            : row in the table, WHERE(row) }
//
// The next step, the fold, merges the events into the stored rows. It applies these two kinds of event as they are: it
// neither compares the table's sequence fields, which order other events, nor aggregates the new values with the stored
// ones.
type EditStage struct {
	Table *catalog.Table
	Edit  *plan.Edit
	// Rows is the number of rows that the last call of Run has changed.
	Rows int64
}

// Kind returns the kind of the stage's events.
func (s *EditStage) Kind() value.Kind {
	if s.Edit.Unmatched[0].Deletes {
		return value.Erase
	}
	return value.Assign
}

// Run implements Stage.
func (s *EditStage) Run(ctx context.Context, run *StageRun) error {
	table, err := sink.OpenReader(ctx, s.Table.Table, run.Base)
	if err != nil {
		return err
	}
	statement := &newClauses(s.Edit.Unmatched)[0]
	event := s.newEvent()
	fold := newFoldInput(s.Table, run.Output)
	s.Rows = 0
	err = table.Scan(ctx, s.Edit.Target.Wanted, statement.Condition, func(row []value.Value) error {
		passes, err := statement.apply(row, event.Values)
		if !passes || err != nil {
			return err
		}
		for _, column := range s.Edit.Key {
			event.Values[column] = row[column]
		}
		for _, set := range statement.Outputs {
			// In an event, a plain NULL leaves the column alone. Cleared sets it to NULL.
			if !event.Values[set.Column].Valid {
				event.Values[set.Column] = value.Cleared
			}
		}
		s.Rows++
		return fold.add(event)
	})
	if err != nil {
		return err
	}
	return fold.flush()
}

// newEvent returns an event with room for the values of the key and of the columns of the SET list.
func (s *EditStage) newEvent() *value.Event {
	event := &value.Event{
		Kind:   s.Kind(),
		Values: make([]value.Value, len(s.Table.Schema.Fields)),
		Millis: time.Now().UnixMilli(),
	}
	for _, column := range s.Edit.Key {
		event.Given = append(event.Given, int32(column))
	}
	for _, set := range s.Edit.Unmatched[0].Outputs {
		event.Given = append(event.Given, int32(set.Column))
	}
	slices.Sort(event.Given)
	return event
}
