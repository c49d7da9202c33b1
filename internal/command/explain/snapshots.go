package explain

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"merger/checkpoint"
	"merger/config"
	"merger/engine/partialupdate"
	"merger/internal/paimon"
	"merger/internal/source"
	"merger/internal/value"
)

// A stateful query is a SELECT with a join, a group or the like. Its result rows are made of many records, and it runs
// once in each commit, over all records of that commit together. So no single record has an effect of its own. The
// history of a key is then read from the table's snapshots: each step is a commit that has changed the key's row.

// snapshotsMax bounds the snapshots that a history covers.
const snapshotsMax = 200

// version is a key's row at one snapshot.
type version struct {
	state    *paimon.State
	progress checkpoint.Progress
	row      []value.Value
}

// traceSnapshots fills the timeline of a table that has stateful queries, up to its newest snapshot.
func (s *search) traceSnapshots(ctx context.Context, job *config.Job, newest *paimon.State) error {
	for _, query := range job.QueriesInto(s.table) {
		var columns, sources []string
		for _, column := range slices.Sorted(slices.Values(query.Columns)) {
			columns = append(columns, s.table.Schema.Fields[column].Name)
		}
		for _, from := range query.Sources {
			sources = append(sources, from.Name)
		}
		s.queries = append(s.queries, fmt.Sprintf("The query at %s computes (%s) from %s, once in each commit",
			query.Pos, strings.Join(columns, ", "), strings.Join(sources, ", ")))
	}
	if newest.Snapshot == nil {
		return nil
	}
	after := &version{newest, s.progress, s.stored}
	for count := 1; ; count++ {
		var before *version
		if count < snapshotsMax {
			var err error
			before, err = s.versionBefore(ctx, after)
			if err != nil {
				return err
			}
		}
		s.addCommit(before, after)
		if before == nil || before.state.Snapshot == nil {
			slices.Reverse(s.steps)
			return nil
		}
		after = before
	}
}

// versionBefore returns nil if the previous snapshot has expired.
func (s *search) versionBefore(ctx context.Context, after *version) (*version, error) {
	id := after.state.Snapshot.ID - 1
	snapshot, err := s.table.Snapshot(ctx, id)
	if err != nil || (snapshot == nil && id > 0) {
		return nil, err
	}
	before := &version{row: after.row}
	before.state, err = s.table.Load(ctx, snapshot)
	if err == nil {
		before.progress, err = checkpoint.ProgressAt(ctx, s.table.Table, snapshot)
	}
	if err == nil && !before.state.SameAt(after.state, s.table.NewRouter().Route(s.key.Row())) {
		before.row, err = s.key.FindIn(ctx, s.table.Table, before.state)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return before, err
}

// addCommit adds a step if a commit has changed the row. Before is nil for the oldest snapshot that is looked at.
func (s *search) addCommit(before, after *version) {
	snapshot := after.state.Snapshot
	var why string
	switch {
	case before == nil && after.row == nil, before != nil && slices.Equal(before.row, after.row):
		return
	case before == nil:
		before = &version{}
		why = "the row was like this already: older snapshots have expired, or are too many"
	case snapshot.IsRollback():
		why = "the table was rolled back"
	case after.progress.Replays > before.progress.Replays:
		why = "dead letters were replayed"
	case after.progress.Expiries > before.progress.Expiries:
		why = "rows expired"
	case after.progress.Rebuilds > before.progress.Rebuilds:
		why = "the table was rebuilt"
	default:
		why = describeReading(before.progress, after.progress)
	}
	kind := value.UpdateAfter
	if before.row == nil {
		kind = value.Insert
	} else if after.row == nil {
		kind = value.Delete
	}
	effect := partialupdate.Effect{Group: "the row", Why: why, Changes: s.describeChanges(before.row, after.row)}
	s.steps = append(s.steps, step{
		snapshotID: snapshot.ID, millis: snapshot.TimeMillis, kind: kind, committed: true,
		effects: []partialupdate.Effect{effect},
	})
}

// describeReading lists the records that a commit has read.
func describeReading(before, after checkpoint.Progress) string {
	var ranges []string
	for _, name := range slices.Sorted(maps.Keys(after.Sources)) {
		for _, end := range after.Sources[name].Positions {
			first := end.Start
			if end.Topic == "" {
				first = 1
			}
			isSame := func(start source.Position) bool { return end.Continues(start.Stream) }
			if at := slices.IndexFunc(before.Sources[name].Positions, isSame); at >= 0 {
				first = before.Sources[name].Positions[at].Offset
			}
			if first >= end.Offset {
				continue
			}
			text := fmt.Sprint(end.Topic, "/", end.Partition, "@", first)
			if end.Topic == "" {
				text = fmt.Sprint(filepath.Base(end.Path), ":", first)
			}
			if first < end.Offset-1 {
				text += fmt.Sprint("-", end.Offset-1)
			}
			ranges = append(ranges, text)
		}
	}
	if ranges == nil {
		return "no record was read: a statement has written the table, or a query has run for the first time"
	}
	return "the commit read " + strings.Join(ranges, ", ")
}

// describeChanges has an entry such as "paid: 5 → 7" for each column that differs. Either row may be nil.
func (t *Timeline) describeChanges(before, after []value.Value) (changes []string) {
	fields := t.table.Schema.Fields
	cell := func(row []value.Value, column int) string {
		if row == nil {
			return "null"
		}
		return string(value.AppendJSON(nil, &fields[column].Type, row[column]))
	}
	for column, field := range fields {
		from, to := cell(before, column), cell(after, column)
		if from != to && !slices.Contains(t.table.Key, field.Name) {
			changes = append(changes, fmt.Sprintf("%s: %s → %s", field.Name, from, to))
		}
	}
	return changes
}
