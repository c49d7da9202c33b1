package explain

import (
	"context"
	"maps"
	"slices"
	"strings"

	"merger/checkpoint"
	"merger/engine/partialupdate"
	"merger/internal/catalog/deadletter"
	"merger/internal/command/reread"
	"merger/internal/exec"
	"merger/internal/paimon"
	"merger/internal/runtime"
	"merger/internal/value"
	"merger/schema"
	"merger/sink"
)

// A step is one entry in a key's timeline, and usually has an event: an insert, an update or a delete of the key's row.
// To fold an event is to merge it into that row. An event is revocable if it comes from the table's copy of a source's
// current rows. It is then an add, or the retraction of an earlier add. A mirror is a source whose key is the table's
// key, and of which the table keeps no copy.

// restartsMax bounds how often the timeline is computed again without a record whose revocable events have failed.
const restartsMax = 100

// keptEvent is an event in a form that takes little memory.
type keptEvent struct {
	deadletter.Event
	origin  value.Origin
	lineage value.Lineage
}

func keep(event *value.Event) *keptEvent {
	return &keptEvent{deadletter.CopyEvent(event), event.Origin, reread.CloneLineage(event.Lineage)}
}

func (k *keptEvent) restore(fields schema.Fields) (*value.Event, error) {
	event, err := k.Restore(fields, fields)
	if err == nil {
		event.Origin = k.origin
		event.Lineage = k.lineage
	}
	return event, err
}

// completeMoves gives the insert of each change of a mirror's key the values that it has left out. Those belong to
// another key's timeline, so they are taken from what the table has stored at a snapshot, which may be nil.
func (s *search) completeMoves(ctx context.Context, snapshot *paimon.Snapshot) error {
	states, err := sink.ReadStates(ctx, s.table.Table, snapshot)
	if err != nil {
		return err
	}
	for i := range s.steps {
		found := &s.steps[i]
		if found.event == nil || !found.event.Unchanged {
			continue
		}
		event, err := found.event.restore(s.table.Schema.Fields)
		if err != nil {
			return err
		}
		isComplete, err := exec.CompleteMove(ctx, s.table, states, event)
		if err != nil {
			return err
		}
		found.event = keep(event)
		if !isComplete {
			found.event = nil
			found.effects = noEffect("waiting: the row's key has changed, and its former key's delete is not committed")
		}
	}
	return nil
}

// folding is one pass over the sorted steps.
type folding struct {
	*search
	merger *partialupdate.RowMerger
	row    value.Row
	// adds holds the revocable adds that still count, by their arrival. One change may give several.
	adds       map[value.Arrival][]*value.Event
	truncation *runtime.Truncation
}

// foldAll finds the effects of the sorted steps, and sets the recomputed row.
//
// A job leaves a bad record out of the copy too, which changes the events of the row's later changes. So after such a
// record the work begins again.
func (s *search) foldAll(ctx context.Context) error {
	found := s.steps
	failed, err := s.changesSetAside(ctx)
	if err != nil {
		return err
	}
	for restarts := 0; ; restarts++ {
		failures := len(failed)
		s.steps, err = s.resolveChanges(ctx, found, failed)
		if err != nil {
			return err
		}
		if len(failed) == failures || restarts == restartsMax {
			s.fold(failed, restarts < restartsMax)
		}
		if len(failed) == failures {
			return nil
		}
		if restarts == restartsMax {
			s.causes = append(s.causes, "too many of the key's records fail, so the later steps may be wrong")
			return nil
		}
	}
}

// fold folds the steps. It adds a record whose revocable events fail to failed, and then stops if mayStop is set.
func (s *search) fold(failed map[deadletter.ID]error, mayStop bool) {
	f := &folding{
		search: s,
		merger: s.table.Rules.NewRowMerger(),
		row:    value.Row{Values: make([]value.Value, len(s.table.Schema.Fields))},
		adds:   map[value.Arrival][]*value.Event{},
	}
	// That cannot fail without stored truncates.
	f.truncation, _ = runtime.LoadTruncation(s.table, s.sources, checkpoint.Progress{}, s.options.Log)
	_ = f.merger.Begin(&f.row, false) // Begin fails only on a damaged stored row, and this row is new.
	s.recomputed = nil
	for rest := s.steps; len(rest) > 0; {
		count := 1
		for count < len(rest) && rest[count].ID == rest[0].ID {
			count++
		}
		isRevocable := func(folded step) bool { return folded.event != nil && folded.event.lineage.Role.IsRevocable() }
		if err := f.foldRecord(rest[:count]); err != nil && slices.ContainsFunc(rest[:count], isRevocable) {
			failed[rest[0].ID] = err
			if mayStop {
				return
			}
		}
		if rest[0].committed {
			s.recomputed = nil
			if f.row.Kind != value.Delete {
				s.recomputed = value.CloneAll(f.row.Values)
			}
		}
		rest = rest[count:]
	}
}

// foldRecord folds the steps of one record. If one of them fails, the effects of all of them are undone, as in a
// running job.
func (f *folding) foldRecord(steps []step) (err error) {
	var beforeRecord partialupdate.SavedRow
	f.merger.Save(&beforeRecord)
	for i := 0; i < len(steps) && err == nil; i++ {
		err = f.foldStep(&steps[i])
	}
	if err == nil {
		var settled []partialupdate.Effect
		settled, err = f.merger.ExplainSettle(f.eachAdd)
		last := &steps[len(steps)-1]
		last.effects = slices.Concat(last.effects, settled)
	}
	if err != nil {
		f.merger.Restore(&beforeRecord)
		for i := range steps {
			steps[i].effects = noEffect("failed: ", err)
		}
	}
	return err
}

func (f *folding) foldStep(s *step) error {
	if s.truncate != nil {
		return f.foldTruncate(s)
	}
	if s.event == nil {
		return nil
	}
	event, err := s.event.restore(f.table.Schema.Fields)
	if err != nil {
		return err
	}
	if f.truncation.Log.RemovesLate(event, s.Stream) {
		s.effects = noEffect("ignored: the database table has been truncated since")
		return nil
	}
	f.noteAdd(event)
	s.effects, err = f.merger.Explain(event)
	return err
}

// foldTruncate applies a truncate of a source whose key is the table's key. The step shows nothing unless the truncate
// concerns the row.
func (f *folding) foldTruncate(s *step) error {
	if f.copies.Keeps(s.Source) {
		return nil // The truncate was read before the source's key was known.
	}
	isKnown := f.merger.End()
	f.row.Hidden = strings.Clone(f.row.Hidden)
	removal, err := f.truncation.RemovalOf(*s.truncate, &f.row)
	if err == nil {
		err = f.merger.Begin(&f.row, isKnown)
	}
	if removal != nil && isKnown && err == nil {
		s.effects, err = f.merger.Explain(removal)
	}
	return err
}

// noteAdd keeps f.adds up to date. An add has only the columns that the table stores for computing a row again.
func (f *folding) noteAdd(event *value.Event) {
	if event.Lineage.Role != value.Revocable {
		return
	}
	if event.Kind.Retracts() {
		delete(f.adds, event.Arrival())
		return
	}
	add := reread.CloneEvent(event)
	add.Kind = value.Insert
	add.Given = slices.DeleteFunc(add.Given, func(column int32) bool {
		isKey := slices.Contains(f.table.Key, f.table.Schema.Fields[column].Name)
		isNeeded := isKey || f.table.Rules.IsNeededInInputs(int(column))
		if !isNeeded {
			add.Values[column] = value.Value{}
		}
		return !isNeeded
	})
	f.adds[event.Arrival()] = append(f.adds[event.Arrival()], add)
}

// eachAdd is a partialupdate.Inputs.
func (f *folding) eachAdd(_ []value.Value, _ func(int) bool, visit func(*value.Event) error) error {
	for _, arrival := range slices.SortedFunc(maps.Keys(f.adds), value.Arrival.Compare) {
		for _, add := range f.adds[arrival] {
			if err := visit(add); err != nil {
				return err
			}
		}
	}
	return nil
}
