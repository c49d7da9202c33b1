package keyless_test

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"testing"

	"merger/checkpoint"
	"merger/config"
	"merger/engine/dataevolution"
	"merger/internal/command/sqltest"
	"merger/internal/exec"
	"merger/internal/paimon"
	"merger/internal/plan"
	"merger/internal/runtime"
	"merger/sink/keyless"
)

// stage drafts a statement. It returns a function that commits the draft, and does not draft again after a conflict.
func stage(t *testing.T, warehouse, text string) (commit func() error) {
	all := func(paimon.BucketID) bool { return true }
	step := sqltest.Plan(warehouse, text).Before[0]
	work := func(*keyless.Draft) error { return nil }
	target := sqltest.Plan(warehouse, "CALL sys.compact('default.t')").Before[0].(*config.Compact).Table
	switch s := step.(type) {
	case *config.DataChange:
		work = func(d *keyless.Draft) error {
			_, err := exec.EditInPlace(t.Context(), d, s.Root.(*plan.Edit), nil)
			return err
		}
	case *config.Index:
		work = func(d *keyless.Draft) error { return d.BuildIndexes(t.Context(), all, s.Column, s.Kind) }
	case *config.Compact:
		work = func(d *keyless.Draft) error { return d.Compact(t.Context(), all, true) }
		if s.Materialises {
			work = func(d *keyless.Draft) error { return d.Materialise(t.Context(), all) }
		}
	}
	table, err := runtime.OpenTable(t.Context(), target, sqltest.Options())
	if err != nil {
		t.Fatal(err)
	}
	writer, err := table.RowRanges()
	if err != nil {
		t.Fatal(err)
	}
	d, err := writer.Begin(t.Context(), table.State())
	if err != nil {
		t.Fatal(err)
	}
	if err := work(d); err != nil {
		t.Fatal(err)
	}
	return func() error { return writer.Commit(t.Context(), &d.Change, checkpoint.Checkpoint{}) }
}

const (
	compact         = "CALL sys.compact('default.t')"
	materialise     = "CALL sys.materialize_deletion_vectors('default.t')"
	deletionVectors = ", 'deletion-vectors.enabled' = 'true'"
	setB            = "UPDATE t SET b = 7 WHERE id = 1"
	// elsewhere inserts into another partition and then into partition 0, which leaves a gap in the row ids of
	// partition 0.
	elsewhere = "INSERT INTO t VALUES (20, 0, 0, 1); INSERT INTO t VALUES (21, 0, 0, 0);"
	reassign  = "CALL sys.reassign_row_id('default.t')"
	index     = "CALL sys.create_global_index('default.t', 'c', 'btree')"
	nested    = ", 'data-evolution.nested-field.enabled' = 'true'"
	addRow    = "ALTER TABLE t ADD s ROW<x INT, y INT>"
	setX      = "UPDATE t SET s.x = 1, b = 7 WHERE id = 1"
)

// In each case a statement is drafted, another statement commits, and the draft is then committed. The table starts
// with two row ranges, of the ids 0 to 5 and 6 to 9, in which the columns b and c are 0.
func TestAStagedChangeMeetsAnother(t *testing.T) {
	for _, c := range []struct {
		name string
		// options are added to the table's.
		options string
		// before runs first.
		before string
		// staged is the statement that is drafted.
		staged string
		// other is the statement that commits meanwhile.
		other string
		// rule is the conflict that the draft must meet, or "".
		rule dataevolution.Rule
		// changed lists id, b and c of the rows in which b or c is not 0 at the end.
		changed string
		// rows is the number of rows at the end, if that is not 10.
		rows int
		// columnFiles lists the first row id and the number of rows of each file that has only the column b.
		columnFiles string
	}{
		{
			name:   "two columns of one range",
			staged: setB, other: "UPDATE t SET c = 8 WHERE id = 2",
			changed: "1,7,0 2,0,8", columnFiles: "0,6",
		},
		{
			name:   "one column of two ranges",
			staged: setB, other: "UPDATE t SET b = 8 WHERE id = 7",
			changed: "1,7,0 7,8,0", columnFiles: "0,6 6,4",
		},
		{
			name:   "one column of one range",
			staged: setB, other: "UPDATE t SET b = 8 WHERE id = 2",
			rule: "C6", changed: "2,8,0", columnFiles: "0,6",
		},
		{
			name:   "one column under a new name",
			staged: setB,
			other:  "ALTER TABLE t RENAME b TO x; UPDATE t SET x = 8 WHERE id = 2; ALTER TABLE t RENAME x TO b",
			rule:   "C6", changed: "2,8,0",
		},
		{
			name:   "a column that was copied",
			staged: "UPDATE t SET b = c + 1 WHERE id = 1", other: "UPDATE t SET c = 8 WHERE id = 1",
			rule: "stale read", changed: "1,0,8",
		},
		{
			name: "a column of WHERE", options: deletionVectors,
			staged: "DELETE FROM t WHERE c = 0 AND id = 1", other: "UPDATE t SET c = 8 WHERE id = 1",
			rule: "stale read", changed: "1,0,8",
		},
		{
			name:   "an insert",
			staged: setB, other: "INSERT INTO t VALUES (10, 1, 1, 0)",
			changed: "1,7,0 10,1,1", rows: 11, columnFiles: "0,6",
		},
		{
			name:   "a new column",
			staged: setB, other: "ALTER TABLE t ADD d INT; UPDATE t SET d = 1",
			changed: "1,7,0", columnFiles: "0,6",
		},

		{
			name: "two fields of a ROW", options: nested, before: addRow,
			staged: setX, other: "UPDATE t SET s.y = 1",
			changed: "1,7,0",
		},
		{
			name: "two fields of a ROW that is written whole", before: addRow,
			staged: setX, other: "UPDATE t SET s.y = 1",
			rule: "C6",
		},
		{
			name: "one field of a ROW", options: nested, before: addRow,
			staged: setX, other: "UPDATE t SET s.x = 2",
			rule: "C6",
		},
		{
			name: "a field and its ROW", options: nested, before: addRow,
			staged: setX, other: "UPDATE t SET s = NULL",
			rule: "C6",
		},
		{
			name: "a field that was read", options: nested, before: addRow,
			staged: "UPDATE t SET s.x = s.y", other: "UPDATE t SET s.y = 2",
			rule: "stale read",
		},
		{name: "an index and a compaction", staged: index, other: compact},
		{name: "an index and new row ids", before: elsewhere, staged: index, other: reassign, rule: "C5", rows: 12},
		{name: "two indexes", staged: index, other: index, rule: "C5"},

		{
			name:   "a rebase",
			staged: setB, other: "UPDATE t SET c = 8 WHERE id = 7;" + compact,
			changed: "1,7,0 7,0,8", columnFiles: "0,10",
		},
		{
			name: "a rebase keeps the neighbour's values", before: "UPDATE t SET b = 8 WHERE id = 7",
			staged: setB, other: compact,
			changed: "1,7,0 7,8,0", columnFiles: "0,10",
		},
		{
			name:   "a rebase onto split files",
			staged: "UPDATE t SET b = id WHERE id IN (1, 5)",
			other: "CALL sys.compact(`table` => 'default.t', " +
				"options => 'data-evolution.compaction.split-large-files=true,target-file-size=1b')",
			changed: "1,1,0 5,5,0", columnFiles: "0,1 1,1 2,1 3,1 4,1 5,1",
		},
		{
			name:   "a rebase after the same column",
			staged: setB, other: "UPDATE t SET b = 8 WHERE id = 2;" + compact,
			rule: "C6", changed: "2,8,0",
		},
		{
			name: "no rebase if it is off", options: ", 'data-evolution.row-id-conflict-rewrite.max-size' = '0 B'",
			staged: setB, other: compact,
			rule: "C3",
		},
		{name: "no rebase with deletion vectors", options: deletionVectors, staged: setB, other: compact, rule: "C3"},

		{
			name:   "an overwrite",
			staged: setB, other: "INSERT OVERWRITE t VALUES (1, 3, 3, 0)",
			rule: "C3", changed: "1,3,3", rows: 1,
		},
		{
			name: "a dropped partition", before: elsewhere,
			staged: setB, other: "ALTER TABLE t DROP PARTITION (p = 0)",
			rule: "C3", rows: 1,
		},
		{name: "new row ids", before: elsewhere, staged: setB, other: reassign, rule: "C3", rows: 12},
		{
			name: "materialised deletes", options: deletionVectors, before: "DELETE FROM t WHERE id = 0",
			staged: setB, other: materialise,
			rule: "C3", rows: 9,
		},
		{
			name:   "expired snapshots",
			staged: setB, other: "UPDATE t SET c = 0; UPDATE t SET c = 0; CALL sys.expire_snapshots('default.t', 1)",
			rule: "expired",
		},
		{
			name:   "removed orphans",
			staged: setB, other: "CALL sys.remove_orphan_files('default.t', '2999-01-01 00:00:00')",
			rule: "expired",
		},

		{
			name: "a delete and an update", options: deletionVectors,
			staged: "DELETE FROM t WHERE id = 1", other: setB,
			rows: 9, columnFiles: "0,6",
		},
		{
			name: "an update and a delete", options: deletionVectors,
			staged: setB, other: "DELETE FROM t WHERE id = 1",
			rows: 9, columnFiles: "0,6",
		},
		{
			name: "two deletes in one range", options: deletionVectors,
			staged: "DELETE FROM t WHERE id = 1", other: "DELETE FROM t WHERE id = 2",
			rule: "C1", rows: 9,
		},
		{
			name: "deletes in two ranges", options: deletionVectors, before: "DELETE FROM t WHERE id IN (0, 9)",
			staged: "DELETE FROM t WHERE id = 1", other: "DELETE FROM t WHERE id = 7",
			rows: 6,
		},
		{
			name: "a delete and a compaction", options: deletionVectors,
			staged: "DELETE FROM t WHERE id = 1", other: compact,
			rule: "C1",
		},
		{
			name: "a compaction and a delete", options: deletionVectors,
			staged: compact, other: "DELETE FROM t WHERE id = 1",
			rule: "C1", rows: 9,
		},

		{name: "two compactions", staged: compact, other: compact, rule: "C1"},
		{
			name: "a compaction and new row ids", before: elsewhere,
			staged: compact, other: reassign,
			rule: "C2", rows: 12,
		},
		{
			name:   "a compaction of two ranges and an update",
			staged: compact, other: setB,
			rule: "C4", changed: "1,7,0", columnFiles: "0,6",
		},
		{
			name: "a compaction of one range and an update", before: compact + "; UPDATE t SET b = 0",
			staged: compact, other: setB,
			changed: "1,7,0", columnFiles: "0,10",
		},
		{
			name: "materialising and an update", options: deletionVectors, before: "DELETE FROM t WHERE id = 0",
			staged: materialise, other: setB,
			rule: "C7", changed: "1,7,0", rows: 9, columnFiles: "0,6",
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			warehouse := filepath.Join(t.TempDir(), "warehouse")
			sqltest.Run(warehouse, `
				CREATE TABLE t (id INT, b INT, c INT, p INT) PARTITIONED BY (p) WITH (`+sqltest.Evolving+c.options+`);
				INSERT INTO t SELECT id, 0, 0, 0 FROM (VALUES 0, 1, 2, 3, 4, 5) AS v (id);
				INSERT INTO t SELECT id, 0, 0, 0 FROM (VALUES 6, 7, 8, 9) AS v (id);`+c.before)
			commit := stage(t, warehouse, c.staged)
			sqltest.Run(warehouse, c.other)
			err := commit()
			conflict, isConflict := errors.AsType[*dataevolution.Conflict](err)
			if (err != nil || c.rule != "") && (!isConflict || conflict.Rule != c.rule) {
				t.Errorf("want the conflict %q, got %v", c.rule, err)
			}
			const filesOfB = "SELECT first_row_id, record_count FROM `t$files` WHERE write_cols = ARRAY['b'] " +
				"ORDER BY first_row_id"
			for query, want := range map[string]string{
				"SELECT id, b, c FROM t WHERE b <> 0 OR c <> 0 ORDER BY id": c.changed,
				"SELECT COUNT(*) FROM t":                                    fmt.Sprint(cmp.Or(c.rows, 10)),
				filesOfB:                                                    c.columnFiles,
			} {
				if got := sqltest.Run(warehouse, query); got != want {
					t.Errorf("%s\n got: %s\nwant: %s", query, got, want)
				}
			}
		})
	}
}
