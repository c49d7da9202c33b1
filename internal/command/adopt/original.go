// Package adopt reads a key table that Flink or Spark wrote, as Paimon would merge it, and gives its rows as events of another.
// It writes nothing to that table.
package adopt

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"merger/engine/partialupdate"
	"merger/internal/base/option"
	"merger/internal/catalog"
	"merger/internal/paimon"
	"merger/internal/storage"
	"merger/internal/value"
	"merger/schema"
)

// Original is the newest snapshot of such a table.
type Original struct {
	*paimon.Table
	State *paimon.State
	rules *partialupdate.Rules
	// looksUp is set if a row above level 0 already holds all older ones of its key.
	looksUp bool
}

// Open checks that the table at a location can be adopted. The options are those of its store.
func Open(ctx context.Context, location string, options map[string]string) (*Original, error) {
	r := option.NewReader(options)
	store, err := storage.Open(location, r)
	if err = errors.Join(err, r.Err()); err != nil {
		return nil, err
	}
	o := &Original{}
	o.Table, err = paimon.Open(ctx, store, ".")
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("there is no Paimon table at %s; name its own folder, as in warehouse/default.db/wide", store.Location("."))
	} else if err != nil {
		return nil, err
	} else if !o.HasKey() {
		return nil, fmt.Errorf("%s has no primary key, so merger can write it where it is", o.Location())
	}
	for _, key := range []string{"data-file.path-directory", "index-file-in-data-file-dir", "sequence.snapshot-ordering", "pk-clustering-override"} {
		if text := o.Schema.Options[key]; text != "" && !strings.EqualFold(text, "false") {
			return nil, fmt.Errorf("%s has '%s', which is not supported; %s", o.Location(), key, copyHint)
		}
	}
	o.rules, err = partialupdate.New(o.Schema)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", o.Location(), err)
	}
	r = option.NewReader(o.Schema.Options)
	o.looksUp = r.Bool("deletion-vectors.enabled") || r.Bool("force-lookup") || strings.EqualFold(r.String("changelog-producer", ""), "lookup")
	o.State, err = o.LoadLatest(ctx)
	if err != nil {
		return nil, err
	}
	return o, o.checkFiles()
}

const copyHint = "have Flink copy its rows into a plain table with Parquet files, and adopt that"

func (o *Original) checkFiles() error {
	for _, bucket := range o.State.Buckets() {
		for _, f := range bucket.Files {
			if bucket.ID.Bucket < 0 {
				return fmt.Errorf("%s has rows that wait for their bucket; have Flink compact it first", o.Location())
			} else if path.Ext(f.Name) != ".parquet" || f.ExternalPath != nil {
				return fmt.Errorf("%s of %s is no Parquet file in the table's folder; %s", f.Name, o.Location(), copyHint)
			}
		}
	}
	return nil
}

// Name says which snapshot of which table it is.
func (o *Original) Name() string {
	if o.State.Snapshot == nil {
		return o.Location()
	}
	return fmt.Sprint("snapshot ", o.State.Snapshot.ID, " of ", o.Location())
}

// CheckStill fails if the table has taken rows since it was opened. Its sources' offsets have then moved too.
func (o *Original) CheckStill(ctx context.Context) error {
	for id, _ := o.State.Snapshot.Next(); ; id++ {
		if s, err := o.Snapshot(ctx, id); s == nil {
			return err
		} else if s.CommitKind != paimon.Compact && s.DeltaRecordCount != 0 {
			return fmt.Errorf("%s is still being written, so its rows and the offsets may not agree; stop that job with a savepoint, and adopt again", o.Location())
		}
	}
}

// Fit is how the original's columns go into another table's.
type Fit struct {
	*Original
	into    *catalog.Table
	places  []int
	convert []value.Conversion
}

// Fit matches the columns by name. The other table may have more of them, and wider ones.
func (o *Original) Fit(into *catalog.Table) (*Fit, error) {
	f := &Fit{Original: o, into: into, places: into.Schema.Fields.Indexes(o.Schema.Fields.Names())}
	fields := into.Schema.Fields
	var faults []string
	for i, from := range o.Schema.Fields {
		var convert value.Conversion
		if at := f.places[i]; at < 0 {
			faults = append(faults, fmt.Sprintf("it has no column %s %s", from.Name, from.Type))
		} else if to := fields[at].Type; (to.NotNull && !from.Type.NotNull) || (!from.Type.Nullable().Equal(to.Nullable()) && !value.Widens(from.Type, to)) {
			faults = append(faults, fmt.Sprintf("its column %s is %s, and the original's %s", from.Name, to, from.Type))
		} else if !to.Kind.IsNested() {
			convert, _ = value.Converter(&from.Type, &to)
		}
		f.convert = append(f.convert, convert)
	}
	if at := slices.IndexFunc(fields, func(to schema.Field) bool { return to.Type.NotNull && o.Schema.Fields.Index(to.Name) < 0 }); at >= 0 {
		faults = append(faults, fmt.Sprintf("its column %s is NOT NULL, and the original lacks it", fields[at].Name))
	}
	if !slices.Equal(slices.Sorted(slices.Values(into.Schema.PrimaryKey)), slices.Sorted(slices.Values(o.Schema.PrimaryKey))) {
		faults = append(faults, "its primary key is not ("+strings.Join(o.Schema.PrimaryKey, ", ")+")")
	}
	if faults != nil {
		return nil, fmt.Errorf("the job's table %s cannot hold the rows of %s: %s; correct its CREATE TABLE, or leave that out to have the "+
			"original's definition", into.Name, o.Location(), strings.Join(faults, "; "))
	}
	return f, nil
}

// OtherRules lists the options by which the two tables merge differently.
func (f *Fit) OtherRules() (keys []string) {
	theirs := f.Schema.Options
	ours := f.into.Schema.Options
	for _, key := range slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(slices.Collect(maps.Keys(theirs)), maps.Keys(ours))))) {
		if catalog.DecidesMerge(key) && theirs[key] != ours[key] {
			keys = append(keys, "'"+key+"'")
		}
	}
	return keys
}
