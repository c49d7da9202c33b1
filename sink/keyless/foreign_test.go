package keyless_test

import (
	"strings"
	"testing"

	"merger/checkpoint"
	"merger/config"
	"merger/internal/command/sqltest"
	"merger/internal/paimon"
	"merger/internal/runtime"
	"merger/sink/keyless"
)

// These tests commit files that only another engine would write.

// change drafts an index on the column c, lets edit tamper with the draft, and commits it.
func change(t *testing.T, warehouse string, edit func(*keyless.Draft)) error {
	plan := sqltest.Plan(warehouse, index).Before[0].(*config.Index)
	table, err := runtime.OpenTable(t.Context(), plan.Table, sqltest.Options())
	if err != nil {
		t.Fatal(err)
	}
	return table.Draft(t.Context(), checkpoint.Checkpoint{}, func(d *keyless.Draft) error {
		defer edit(d)
		return d.BuildIndexes(t.Context(), func(paimon.BucketID) bool { return true }, plan.Column, plan.Kind)
	})
}

func TestAnIndexOfAnUnknownTypeIsCarriedOrDropped(t *testing.T) {
	warehouse := t.TempDir()
	sqltest.Run(warehouse, `
		CREATE TABLE t (b INT, c INT) WITH (`+sqltest.Evolving+`,
			'global-index.column-update-action' = 'DROP_PARTITION_INDEX');
		INSERT INTO t VALUES (1, 1)`)
	if err := change(t, warehouse, func(d *keyless.Draft) { d.Change.Indexes[0].IndexType = "diskann" }); err != nil {
		t.Fatal(err)
	}
	const types = "; SELECT index_type FROM `t$table_indexes`"
	for _, step := range []struct{ text, want string }{
		{"UPDATE t SET b = 2;" + compact + types, "diskann"},
		{"SELECT b FROM t WHERE c = 1", "2"},
		{"UPDATE t SET c = 2" + types, ""},
	} {
		if got := sqltest.Run(warehouse, step.text); got != step.want {
			t.Errorf("%s gives %q", step.text, got)
		}
	}
}

func TestAFileOfADeeperFieldIsRefused(t *testing.T) {
	warehouse := t.TempDir()
	sqltest.Run(warehouse, `
		CREATE TABLE t (c INT, s ROW<t ROW<x INT, y INT>>) WITH (`+sqltest.Evolving+nested+`);
		INSERT INTO t (c) VALUES (1)`)
	err := change(t, warehouse, func(d *keyless.Draft) {
		rowRange := d.RowRanges()[0]
		f := *rowRange.Anchor()
		f.Name = "deeper.parquet"
		f.WriteColumns = &[]string{"s.t.x"}
		d.Change.Added = []paimon.BucketFile{{Bucket: rowRange.Bucket, DataFile: &f}}
	})
	if err == nil || !strings.Contains(err.Error(), "s.t.x") {
		t.Errorf("the commit gives %v", err)
	}
}
