package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"merger/internal/catalog"
	"merger/internal/sql"
	"merger/schema"
)

// This file writes the ALTER TABLE statements that an error's hint offers when a CREATE TABLE differs from the stored
// table. Under --rebuild, those that add columns are run.

// QuoteTable returns a table's name, such as default.t, as SQL text.
func QuoteTable(name string) string {
	database, table, isQualified := strings.Cut(name, ".")
	if !isQualified {
		return sql.QuoteNames(name)
	}
	return sql.QuoteNames(database) + "." + sql.QuoteNames(table)
}

// alterStatement returns an ALTER TABLE of the declared table, with the given action.
func (d declaration) alterStatement(format string, args ...any) string {
	return "ALTER TABLE " + QuoteTable(d.table.name) + " " + fmt.Sprintf(format, args...) + ";"
}

// reconcile returns the statements that give the stored table the columns of the CREATE TABLE, and its options for
// merging rows. If a table with rows would refuse one of these statements, it also returns the cause of the first
// refusal.
func (d declaration) reconcile() (alters []string, refusal string) {
	versions := slices.Clip(d.table.schemas)
	tryAll := func(statements []string) {
		for _, text := range statements {
			alters = append(alters, text)
			next, err := d.tryAlter(text, versions)
			sqlErr, isRefused := errors.AsType[*sql.Error](err)
			if !isRefused {
				versions = append(versions, next)
			} else if refusal == "" {
				refusal = sqlErr.Cause
			}
		}
	}
	tryAll(d.alterColumns())
	// Renaming or dropping a column also changes the options that name it, so the options are compared afterwards.
	have := catalog.RowRules(versions[len(versions)-1])
	tryAll(d.alterOptions(catalog.DifferingOptions(have, catalog.RowRules(d.wanted))))
	return alters, refusal
}

// tryAlter returns the version that a statement would add to the versions of a table that has rows.
func (d declaration) tryAlter(text string, versions []*schema.Table) (next *schema.Table, err error) {
	defer sql.Catch(&err)
	keepVariable := func(name string) (string, bool) { return "${" + name + "}", true }
	statements, err := sql.Parse(d.File, text, keepVariable)
	if err != nil {
		return nil, err
	}
	s := statements[0].(*sql.Alter)
	next = altered(s, versions)
	if s.Edits == nil {
		check(d.Pos, nil, catalog.CheckOptionChange(versions[len(versions)-1].Options, next.Options))
	}
	_, err = catalog.NewTable(d.table.name, d.table.place, next)
	check(d.Pos, nil, err)
	return next, nil
}

// alterColumns returns the statements that give the table the declared columns, in the declared order. If the
// declaration has a new column at the position of a stored column that it lacks, and the two have the same type, the
// stored column is renamed. Unlike a DROP and an ADD, that keeps its values.
func (d declaration) alterColumns() (alters []string) {
	want := d.wanted.Fields
	have := slices.Clone(d.table.latest().Fields)
	for i, old := range have {
		isReplaced := want.Index(old.Name) < 0 && i < len(want) && have.Index(want[i].Name) < 0
		if isReplaced && old.Type.Equal(want[i].Type) {
			rename := d.alterStatement("RENAME %s TO %s", sql.QuoteNames(old.Name), sql.QuoteNames(want[i].Name))
			alters = append(alters, rename)
			have[i].Name = want[i].Name
		}
	}

	// The drops come last, since a table must keep at least one column.
	isUnwanted := func(field schema.Field) bool { return want.Index(field.Name) < 0 }
	var drops []string
	for _, field := range have {
		if isUnwanted(field) {
			drops = append(drops, d.alterStatement("DROP %s", sql.QuoteNames(field.Name)))
		}
	}
	have = slices.DeleteFunc(have, isUnwanted)

	for i, field := range want {
		current := have.Index(field.Name)
		if current == i && have[current].Type.Equal(field.Type) {
			continue
		}
		action := "ADD"
		if current >= 0 {
			action = "MODIFY"
			have = slices.Delete(have, current, current+1)
		}
		place := "FIRST"
		if i > 0 {
			place = "AFTER " + sql.QuoteNames(want[i-1].Name)
		}
		alters = append(alters, d.alterStatement("%s %s %s %s", action, sql.QuoteNames(field.Name), field.Type, place))
		have = slices.Insert(have, i, field)
	}
	return append(alters, drops...)
}

// alterOptions returns the statements that give some options their declared values.
func (d declaration) alterOptions(keys []string) (alters []string) {
	var set, reset []string
	for _, key := range keys {
		if text, isWanted := d.wanted.Options[key]; isWanted {
			set = append(set, sql.QuoteText(key)+" = "+sql.QuoteText(text))
		} else {
			reset = append(reset, sql.QuoteText(key))
		}
	}
	if reset != nil {
		alters = append(alters, d.alterStatement("RESET (%s)", strings.Join(reset, ", ")))
	}
	if set != nil {
		alters = append(alters, d.alterStatement("SET (%s)", strings.Join(set, ", ")))
	}
	return alters
}

// addColumnsOrFail handles a declaration that matches no version of its table. Under --rebuild, it plans the statements
// that add the declaration's new columns, and that set its options for merging rows. It never drops or renames a
// column, which would disturb the table's readers.
func (p *planner) addColumnsOrFail(d declaration) {
	have, want := d.table.latest(), d.wanted
	isDropped := func(field schema.Field) bool { return want.Fields.Index(field.Name) < 0 }
	onlyAdds := len(want.Fields) > len(have.Fields) && !slices.ContainsFunc(have.Fields, isDropped) &&
		slices.Equal(have.PrimaryKey, want.PrimaryKey) && slices.Equal(have.PartitionKeys, want.PartitionKeys)
	// After a crash between these statements, the table has the columns of the declaration, and lacks only options.
	hasJustAdded := len(d.table.schemas) > 1 && slices.Equal(have.Fields.Names(), want.Fields.Names()) &&
		len(d.table.schemas[len(d.table.schemas)-2].Fields) < len(have.Fields)
	alters, refusal := d.reconcile()
	if !p.Rebuilds || refusal != "" || (!onlyAdds && !hasJustAdded) {
		d.failMismatch()
	}
	for _, text := range alters {
		next, err := d.tryAlter(text, d.table.schemas)
		check(d.Pos, nil, err)
		p.addVersion(d.Pos, nil, d.table, next, "run "+strings.TrimSuffix(text, ";"))
		d.table.schemas = p.schemas(d.Pos, d.table.place)
	}
	p.declared[d.table.place.String()] = d.table.latest()
}
