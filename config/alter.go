package config

import (
	"cmp"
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

func (p *planner) alter(s *sql.Alter) {
	if o, t := p.lookUp(s.Name.Pos, p.objectName(p.current, s.Name)); o == nil && t == nil && s.IfExists {
		return
	}
	table := p.writable(s.Name, nil)
	t := p.findTable(s.Name)
	if p.hasAltered(s, t) {
		return
	}
	if catalog.IsDeadLetters(t.latest()) && s.Edits != nil {
		s.Name.Fail("copy them to a table of your own", "the columns of dead letters cannot be changed")
	}
	next := altered(s, t.schemas)
	checkEffects(s.Pos, s.Set, t.latest(), next)
	for _, o := range s.Set {
		if _, isStored := next.Options[o.Key]; !isStored && o.Key != iceberg.StorageKey {
			p.warn(o.Pos, "'%s' is not stored, since it may hold a secret or does not fit merger's layout", o.Key)
		}
	}
	if s.Edits == nil {
		snapshot, err := table.LatestSnapshot(p.ctx)
		check(s.Pos, nil, err)
		if snapshot != nil || p.written[t.place.String()] {
			check(s.Pos, slices.Concat(s.Set, s.Reset), cmp.Or(catalog.CheckOptionChange(t.latest().Options, next.Options), catalog.CheckDescriptorChange(t.latest(), next)))
		}
	}
	p.addVersion(s.Pos, s.Set, t, next, "alter the table "+t.name)
	p.declared[t.place.String()] = next
	p.replayed[t.place.String()] = len(t.schemas)
}

// addVersion checks and plans a table's next definition, unless nothing has changed.
func (p *planner) addVersion(at sql.Pos, written sql.Options, t *stored, next *schema.Table, what string) {
	table, err := catalog.NewTable(t.name, t.place, next)
	check(at, written, err)
	if !sameVersion(next, t.latest()) {
		change := p.change(at, t.place, what, p.catalog.AddSchema(t.place, t.schemas, next))
		before, _ := paimon.NewTable(t.place.Store, t.place.Folder, t.latest()) // If it is unusable, it has no files to bring along.
		change.Alters = true
		if table.Supports(catalog.Rescale) && next.Options["bucket"] != t.latest().Options["bucket"] {
			change.Rescales = table
		}
		change.Outdates = outdatedIndexes(t, table)
		settle(change, before, table)
	}
}

// outdatedIndexes returns nil unless a table's next definition drops or retypes a column that may have a global index.
func outdatedIndexes(t *stored, next *catalog.Table) *OutdatedIndexes {
	if !next.Supports(catalog.RowIDProcedures) {
		return nil
	}
	outdated := &OutdatedIndexes{After: next}
	for _, f := range t.latest().Fields {
		at := next.Schema.Fields.IndexOfID(f.ID)
		if at < 0 || !next.Schema.Fields[at].Type.Nullable().Equal(f.Type.Nullable()) {
			outdated.FieldIDs = append(outdated.FieldIDs, f.ID)
		}
	}
	// A definition that is unusable has had no rows to index.
	outdated.Before, _ = catalog.NewTable(t.name, t.place, t.latest())
	if outdated.FieldIDs == nil || outdated.Before == nil {
		return nil
	}
	return outdated
}

func sameVersion(a, b *schema.Table) bool {
	return reflect.DeepEqual(a.Fields, b.Fields) && maps.Equal(a.Options, b.Options)
}

// hasAltered reports whether an earlier run of a job file has made this change. The file's ALTERs are looked for in the
// table's history in their order.
func (p *planner) hasAltered(s *sql.Alter, t *stored) bool {
	location := t.place.String()
	for i := p.replayed[location] + 1; p.Restartable && i < len(t.schemas); i++ {
		// The first release stored some options that are now withheld.
		version, _ := catalog.WithLayout(t.schemas[i])
		withhold(version, s.Set)
		var next *schema.Table
		if attempt(func() { next = altered(s, t.schemas[:i]) }) && sameVersion(next, version) {
			p.declared[location] = t.schemas[i]
			p.replayed[location] = i
			return true
		}
	}
	return false
}

// altered returns the definition that follows a table's history.
func altered(s *sql.Alter, past []*schema.Table) *schema.Table {
	e := catalog.NewEdit(past)
	for _, edit := range s.Edits {
		check(edit.Path.Pos, nil, applyEdit(e, edit))
	}
	for _, o := range slices.Concat(s.Set, s.Reset) {
		if o.Key == evolvedOption || o.Key == "primary-key" || o.Key == "partition" || o.Key == "path" {
			o.Fail("leave it out", "'%s' cannot be altered", o.Key)
		}
		delete(e.Options, o.Key)
		if o.Key == iceberg.StorageKey {
			delete(e.Options, paimon.IcebergOption)
		}
	}
	maps.Copy(e.Options, s.Set.Map())
	next, _ := catalog.WithLayout(catalog.WithListedTypes(e.Table, past[len(past)-1]))
	withhold(next, s.Set)
	return next
}

func applyEdit(e *catalog.Edit, edit sql.ColumnEdit) (err error) {
	path := edit.Path.Parts
	switch edit.Action {
	case "DROP":
		return e.Drop(path)
	case "RENAME":
		return e.Rename(path, edit.NewName)
	case "ADD":
		err = e.Add(path, *edit.Type)
	default:
		err = modify(e, edit)
	}
	if err != nil {
		return err
	}
	if f, _ := e.Field(path); edit.Comment != nil {
		f.Comment = *edit.Comment
	}
	switch {
	case edit.First:
		return e.Move(path, "")
	case edit.After != nil:
		return e.Move(path, edit.After.Name)
	}
	return nil
}

func modify(e *catalog.Edit, edit sql.ColumnEdit) error {
	f, err := e.Field(edit.Path.Parts)
	if err != nil {
		return err
	}
	t := *cmp.Or(edit.Type, &f.Type)
	if edit.KeepsNull {
		t.NotNull = (t.NotNull || f.Type.NotNull) && !edit.RelaxesNull
	}
	if edit.RelaxesNull && slices.Contains(e.PrimaryKey, edit.Path.String()) {
		return option.Errorf("", "leave it NOT NULL", "the key column %s cannot be null", f.Name)
	}
	return e.Retype(edit.Path.Parts, t)
}
