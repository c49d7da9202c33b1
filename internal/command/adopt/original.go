// Package adopt reads a primary-key table that Flink or Spark wrote, so that merger can continue it in a new table.
//
// Such a table, here called the original, may hold several unmerged rows for each key. This package merges them as a
// Paimon reader would, and turns each key's result into an event: a row that is to be written to the new table. It
// never writes to the original.
//
// An Original and a Fit are immutable, so goroutines may share them.
package adopt

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"merger/internal/base/option"
	"merger/internal/catalog"
	"merger/internal/paimon"
	"merger/internal/storage"
	"merger/internal/value"
	"merger/schema"
	"merger/sink/unmerged"
)

// Original is the table to adopt, at the snapshot that was the newest when it was opened.
type Original struct {
	*unmerged.Table
	State *paimon.State
}

// Open opens the table at a location, and checks that it can be adopted. The options configure the store, such as S3.
func Open(ctx context.Context, location string, options map[string]string) (*Original, error) {
	storeOptions := option.NewReader(options)
	store, err := storage.Open(location, storeOptions)
	if err := errors.Join(err, storeOptions.Err()); err != nil {
		return nil, err
	}
	table, err := paimon.Open(ctx, store, ".")
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("there is no Paimon table at %s; name its own folder, as in warehouse/default.db/wide",
			store.Location("."))
	}
	if err != nil {
		return nil, err
	}
	// Only a table with a primary key can hold unmerged rows. merger can write any other table without copying it.
	if !table.Layout.OtherEnginesLeaveUnmergedRows {
		return nil, fmt.Errorf("%s has no primary key, so merger can write it without adopting it", table.Location())
	}
	o := &Original{}
	o.Table, err = unmerged.New(table)
	if err != nil {
		return nil, err
	}
	o.State, err = o.LoadLatest(ctx)
	if err != nil {
		return nil, err
	}
	for _, bucket := range o.State.Buckets() {
		if err := o.CheckBucket(bucket); err != nil {
			return nil, err
		}
	}
	return o, nil
}

// Name describes the table and its snapshot, for logs.
func (o *Original) Name() string {
	if o.State.Snapshot == nil {
		return o.Location()
	}
	return fmt.Sprint("snapshot ", o.State.Snapshot.ID, " of ", o.Location())
}

// CheckUnchanged fails if rows have been committed to the original since it was opened. The Flink or Spark job that
// writes the original is then still running, and that job's offsets no longer match the rows that have been copied.
func (o *Original) CheckUnchanged(ctx context.Context) error {
	firstID, _ := o.State.Snapshot.Next()
	for id := firstID; ; id++ {
		s, err := o.Snapshot(ctx, id)
		if s == nil {
			return err
		}
		if s.CommitKind != paimon.Compact && s.DeltaRecordCount != 0 {
			return fmt.Errorf("%s is still being written, so its rows and the offsets may not agree; "+
				"stop that job with a savepoint, and adopt again", o.Location())
		}
	}
}

// Fit maps the original's columns to the columns of the new table.
type Fit struct {
	*Original
	into *catalog.Table
	// positions holds, for each column of the original, its position in the new table.
	positions []int
	// convert holds, for each column of the original, the conversion to its type in the new table.
	convert []value.Conversion
}

// Fit matches the original's columns to the new table's by name. The new table may have more columns, and wider types.
func (o *Original) Fit(into *catalog.Table) (*Fit, error) {
	if problems := o.mismatches(into.Schema); problems != nil {
		return nil, fmt.Errorf("the job's table %s cannot hold the rows of %s: %s; correct its CREATE TABLE, "+
			"or remove that statement to use the original's definition",
			into.Name, o.Location(), strings.Join(problems, "; "))
	}
	fields := into.Schema.Fields
	f := &Fit{Original: o, into: into, positions: fields.Indexes(o.Schema.Fields.Names())}
	f.convert = make([]value.Conversion, len(f.positions))
	for i, from := range o.Schema.Fields {
		// A nested column needs no conversion, because mismatches allows it no other type.
		if to := fields[f.positions[i]].Type; !to.Kind.IsNested() {
			f.convert[i], _ = value.Converter(&from.Type, &to)
		}
	}
	return f, nil
}

// mismatches describes each reason why the new table cannot hold the original's rows.
func (o *Original) mismatches(newTable *schema.Table) (problems []string) {
	for _, from := range o.Schema.Fields {
		at := newTable.Fields.Index(from.Name)
		if at < 0 {
			problems = append(problems, fmt.Sprintf("it has no column %s %s", from.Name, from.Type))
			continue
		}
		to := newTable.Fields[at].Type
		holdsValues := from.Type.Nullable().Equal(to.Nullable()) || value.Widens(from.Type, to)
		holdsNulls := from.Type.NotNull || !to.NotNull
		if !holdsValues || !holdsNulls {
			problem := fmt.Sprintf("its column %s is %s, and the original's %s", from.Name, to, from.Type)
			problems = append(problems, problem)
		}
	}
	for _, to := range newTable.Fields {
		if to.Type.NotNull && o.Schema.Fields.Index(to.Name) < 0 {
			problems = append(problems, fmt.Sprintf("its column %s is NOT NULL, and the original lacks it", to.Name))
			break
		}
	}
	sorted := func(names []string) []string { return slices.Sorted(slices.Values(names)) }
	if !slices.Equal(sorted(newTable.PrimaryKey), sorted(o.Schema.PrimaryKey)) {
		problems = append(problems, "its primary key is not ("+strings.Join(o.Schema.PrimaryKey, ", ")+")")
	}
	return problems
}

// DifferingMergeOptions returns, in quotes, the keys of the options that affect how rows are merged, and that differ
// between the two tables.
func (f *Fit) DifferingMergeOptions() (keys []string) {
	original := f.Schema.Options
	adopting := f.into.Schema.Options
	all := map[string]string{}
	maps.Copy(all, original)
	maps.Copy(all, adopting)
	for _, key := range slices.Sorted(maps.Keys(all)) {
		if catalog.AffectsMerge(key) && original[key] != adopting[key] {
			keys = append(keys, "'"+key+"'")
		}
	}
	return keys
}
