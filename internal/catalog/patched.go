package catalog

import (
	"context"
	"slices"
	"strings"

	"merger/engine/partialupdate"
	"merger/internal/base/option"
	"merger/internal/base/suggest"
	"merger/internal/paimon"
	"merger/schema"
)

// patchedRangeRows is the default length of a row range under 'merger.key'. One patched row rewrites its columns for all of them.
const patchedRangeRows = "16384"

// keyed returns a definition as the merge rules see it, which take 'merger.key' for the primary key.
func keyed(d *schema.Table) *schema.Table {
	if len(d.PrimaryKey) > 0 || d.Options[paimon.KeyOption] == "" {
		return d
	}
	d = new(*d)
	d.Fields = slices.Clone(d.Fields)
	d.PrimaryKey = splitNames(d.Options[paimon.KeyOption])
	for i, f := range d.Fields {
		d.Fields[i].Type.NotNull = f.Type.NotNull || slices.Contains(d.PrimaryKey, f.Name)
	}
	return d
}

// IsPatched reports whether events are merged into the table by its 'merger.key'.
func (t *Table) IsPatched() bool { return !t.HasKey() && len(t.Key) > 0 }

// Upgrade returns what brings rows from an older definition to the table's.
func (t *Table) Upgrade(ctx context.Context, from int64) (*partialupdate.Upgrade, error) {
	return t.upgrades.From(from, func() ([]*schema.Table, error) {
		versions, err := t.SchemasFrom(ctx, from)
		for i := range versions {
			versions[i] = keyed(versions[i])
		}
		return versions, err
	})
}

func checkPatched(d *schema.Table) error {
	r := option.NewReader(d.Options)
	if !r.Has(paimon.KeyOption) {
		return nil
	} else if len(d.PrimaryKey) > 0 || !r.Bool("data-evolution.enabled") {
		return option.Errorf(paimon.KeyOption, "leave out the PRIMARY KEY, and set 'row-tracking.enabled' and 'data-evolution.enabled'", "needs a data-evolution table")
	} else if strings.EqualFold(strings.TrimSpace(r.String("merge-engine", "")), "first-row") {
		return option.Errorf("merge-engine", "use a table with a PRIMARY KEY", "cannot be first-row with '%s', since Paimon forbids deletion vectors then", paimon.KeyOption)
	}
	key := splitNames(d.Options[paimon.KeyOption])
	for i, name := range key {
		switch at := d.Fields.Index(name); {
		case at < 0:
			return option.Errorf(paimon.KeyOption, suggest.Hint(name, d.Fields.Names()), "names %q, which is no column", name)
		case slices.Index(key, name) < i:
			return option.Errorf(paimon.KeyOption, "list it once", "names %s twice", name)
		case d.Fields[at].Type.Blob:
			return option.Errorf(paimon.KeyOption, "use an id or a hash", "names the blob column %s", name)
		}
	}
	for _, f := range d.Fields {
		// The merge sees only where a stored blob lies.
		for _, key := range []string{fieldKey([]string{f.Name}, "aggregate-function"), "fields.default-aggregate-function"} {
			if f.Type.HasBlob() && r.Has(key) {
				return option.Errorf(key, "name the functions of the other columns one by one", "cannot apply to the blob column %s", f.Name)
			}
		}
	}
	return nil
}
