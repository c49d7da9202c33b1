package config

import (
	"cmp"
	"context"
	"maps"
	"reflect"
	"slices"

	"merger/internal/base/option"
	"merger/internal/catalog"
	"merger/internal/iceberg"
	"merger/internal/paimon"
	"merger/internal/sql"
	"merger/schema"
)

// This file plans ALTER TABLE. A table stores every version of its definition (its columns and options), and each ALTER
// TABLE adds one.

func (p *planner) alter(s *sql.Alter) {
	if s.NewName != nil {
		p.rename(s)
		return
	}
	if !p.exists(s.Name) && s.IfExists {
		return
	}
	table := p.writable(s.Name, nil)
	t := p.findTable(s.Name)
	if p.hasAltered(s, t) {
		return
	}
	if catalog.IsDeadLetters(t.latest()) && s.Edits != nil {
		s.Name.Fail("copy the dead letters to a table of your own, and alter that table",
			"the columns of dead letters cannot be changed")
	}
	next := altered(s, t.schemas)
	checkEffects(s.Pos, s.Set, t.latest(), next)
	for _, o := range s.Set {
		if _, isStored := next.Options[o.Key]; !isStored && o.Key != iceberg.StorageKey {
			p.warn(o.Pos,
				"'%s' is not stored, since it may hold a secret or contradicts the files that merger writes", o.Key)
		}
	}
	if s.Edits == nil && p.mayHaveRows(s.Pos, table) {
		written := slices.Concat(s.Set, s.Reset)
		check(s.Pos, written, catalog.CheckOptionChange(t.latest().Options, next.Options))
		check(s.Pos, written, catalog.CheckDescriptorChange(t.latest(), next))
	}
	p.addVersion(s.Pos, s.Set, t, next, "alter the table "+t.name)
	p.declared[t.place.String()] = next
	p.replayed[t.place.String()] = len(t.schemas)
}

// mayHaveRows reports whether a table has a snapshot, or gets one from an earlier INSERT of the script.
func (p *planner) mayHaveRows(at sql.Pos, table *catalog.Table) bool {
	return p.hasSnapshot(at, table) || p.written[table.Location()]
}

func (p *planner) hasSnapshot(at sql.Pos, table *catalog.Table) bool {
	stored := p.plan.StoredAs(table)
	if stored == nil {
		return false
	}
	snapshot, err := stored.LatestSnapshot(p.ctx)
	check(at, nil, err)
	return snapshot != nil
}

// addVersion checks a table's next definition, and plans to store it unless it equals the current one.
func (p *planner) addVersion(at sql.Pos, written sql.Options, t *stored, next *schema.Table, what string) {
	table, err := catalog.NewTable(t.name, t.place, next)
	check(at, written, err)
	if sameVersion(next, t.latest()) {
		return
	}
	change := p.change(at, t.place, what, p.catalog.AddSchema(t.place, t.schemas, next))
	change.Alters = true
	if table.Supports(catalog.Rescale) && next.Options["bucket"] != t.latest().Options["bucket"] {
		change.Rescales = table
	}
	change.Outdates = outdatedIndexes(t, table)
	// If merger cannot use the current definition, before is nil, and the table is then treated like a new one.
	before, _ := paimon.NewTable(t.place.Store, t.place.Folder, t.latest())
	makeFilesFollow(change, before, table)
}

// makeFilesFollow extends a change that stores a table's new definition, so that the table's files match that
// definition afterwards. The rows are moved if the number of buckets differs. The Iceberg metadata, through which
// Iceberg engines read the table, is written, or removed from a folder that is no longer used. Before is the table
// under its previous definition, or nil if it has none.
func makeFilesFollow(change *CatalogChange, before *paimon.Table, after *catalog.Table) {
	if after.Options.Iceberg != "" || (before != nil && before.Options.Buckets != after.Options.Buckets) {
		change.Settles = after
	}
	if before == nil || iceberg.Folder(before) == iceberg.Folder(after.Table) {
		return
	}
	storeDefinition := change.Apply
	change.Apply = func(ctx context.Context) error {
		if err := storeDefinition(ctx); err != nil {
			return err
		}
		return iceberg.Remove(ctx, before)
	}
}

// outdatedIndexes returns nil unless a table's next definition drops or retypes a column that may have a global index,
// which maps the column's values to row ids.
func outdatedIndexes(t *stored, next *catalog.Table) *OutdatedIndexes {
	if !next.Supports(catalog.RowIDProcedures) {
		return nil
	}
	outdated := &OutdatedIndexes{After: next}
	for _, field := range t.latest().Fields {
		column := next.Schema.Fields.IndexOfID(field.ID)
		if column < 0 || !next.Schema.Fields[column].Type.Nullable().Equal(field.Type.Nullable()) {
			outdated.FieldIDs = append(outdated.FieldIDs, field.ID)
		}
	}
	// If merger cannot use the current definition, the table is taken to have no indexes.
	outdated.Before, _ = catalog.NewTable(t.name, t.place, t.latest())
	if outdated.FieldIDs == nil || outdated.Before == nil {
		return nil
	}
	return outdated
}

func sameVersion(a, b *schema.Table) bool {
	return reflect.DeepEqual(a.Fields, b.Fields) && maps.Equal(a.Options, b.Options)
}

// hasAltered reports whether an ALTER TABLE has been carried out by an earlier run of the job file, the script that is
// run again at every restart. That is so if the statement, applied to some stored version, gives the next stored
// version. The search starts after the version that the file's previous ALTER TABLE was matched with, so the statements
// are matched in their order.
func (p *planner) hasAltered(s *sql.Alter, t *stored) bool {
	if !p.Restartable {
		return false
	}
	location := t.place.String()
	for i := p.replayed[location] + 1; i < len(t.schemas); i++ {
		// Merger's first release stored some options that altered now leaves out, such as those that may hold secrets.
		// They are removed from the stored version too, so that the two can be compared.
		version, _ := catalog.WithLayout(t.schemas[i])
		withhold(version, s.Set)
		var result *schema.Table
		applies := attempt(func() { result = altered(s, t.schemas[:i]) })
		if applies && sameVersion(result, version) {
			p.declared[location] = t.schemas[i]
			p.replayed[location] = i
			return true
		}
	}
	return false
}

// fixedOptions are the options that ALTER TABLE cannot set or reset.
var fixedOptions = []string{evolvedOption, "primary-key", "partition", "path"}

// altered returns the definition that an ALTER TABLE makes of the last of a table's versions.
func altered(s *sql.Alter, versions []*schema.Table) *schema.Table {
	draft := catalog.NewEdit(versions)
	for _, edit := range s.Edits {
		check(edit.Path.Pos, nil, editColumn(draft, edit))
	}
	for _, o := range slices.Concat(s.Set, s.Reset) {
		if slices.Contains(fixedOptions, o.Key) {
			o.Fail("leave it out", "'%s' cannot be altered", o.Key)
		}
		delete(draft.Options, o.Key)
		if o.Key == iceberg.StorageKey {
			delete(draft.Options, paimon.IcebergOption)
		}
	}
	maps.Copy(draft.Options, s.Set.Map())
	next, _ := catalog.WithLayout(catalog.WithListedTypes(draft.Table, versions[len(versions)-1]))
	withhold(next, s.Set)
	return next
}

// editColumn applies one ADD, MODIFY, RENAME or DROP of a column, or of a field of a ROW.
func editColumn(draft *catalog.Edit, edit sql.ColumnEdit) (err error) {
	path := edit.Path.Parts
	switch edit.Action {
	case "DROP":
		return draft.Drop(path)
	case "RENAME":
		return draft.Rename(path, edit.NewName)
	case "ADD":
		err = draft.Add(path, *edit.Type)
	default:
		err = modifyType(draft, edit)
	}
	if err != nil {
		return err
	}
	if edit.Comment != nil {
		field, _ := draft.Field(path) // The field has just been added or modified.
		field.Comment = *edit.Comment
	}
	switch {
	case edit.First:
		return draft.Move(path, "")
	case edit.After != nil:
		return draft.Move(path, edit.After.Name)
	}
	return nil
}

func modifyType(draft *catalog.Edit, edit sql.ColumnEdit) error {
	field, err := draft.Field(edit.Path.Parts)
	if err != nil {
		return err
	}
	newType := *cmp.Or(edit.Type, &field.Type)
	if edit.KeepsNull {
		newType.NotNull = (newType.NotNull || field.Type.NotNull) && !edit.RelaxesNull
	}
	if edit.RelaxesNull && slices.Contains(draft.PrimaryKey, edit.Path.String()) {
		return option.Errorf("", "leave it NOT NULL", "the key column %s cannot be null", field.Name)
	}
	return draft.Retype(edit.Path.Parts, newType)
}
