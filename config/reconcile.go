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

// QuoteTable spells a name such as default.t.
func QuoteTable(name string) string {
	database, table, qualified := strings.Cut(name, ".")
	if !qualified {
		return sql.QuoteNames(name)
	}
	return sql.QuoteNames(database) + "." + sql.QuoteNames(table)
}

func (d declaration) alter(format string, args ...any) string {
	return "ALTER TABLE " + QuoteTable(d.table.name) + " " + fmt.Sprintf(format, args...) + ";"
}

// reconcile returns the statements that give the stored table the declared columns and merge rules, and the cause for
// which a table with rows would refuse one of them, or "".
func (d declaration) reconcile() (alters []string, refusal string) {
	history := slices.Clip(d.table.schemas)
	try := func(statements []string) {
		for _, text := range statements {
			alters = append(alters, text)
			next, err := d.tryAlter(text, history)
			if fault, refused := errors.AsType[*sql.Error](err); !refused {
				history = append(history, next)
			} else if refusal == "" {
				refusal = fault.Cause
			}
		}
	}
	try(d.alterColumns())
	// The options have followed the columns that were renamed or dropped.
	have := catalog.RowRules(history[len(history)-1])
	try(d.alterOptions(catalog.DifferingOptions(have, catalog.RowRules(d.wanted))))
	return alters, refusal
}

// tryAlter returns the definition that a statement would add to the history of a table with rows.
func (d declaration) tryAlter(text string, history []*schema.Table) (next *schema.Table, err error) {
	defer sql.Catch(&err)
	statements, err := sql.Parse(d.File, text, func(name string) (string, bool) { return "${" + name + "}", true })
	if err != nil {
		return nil, err
	}
	s := statements[0].(*sql.Alter)
	next = altered(s, history)
	if s.Edits == nil {
		check(d.Pos, nil, catalog.CheckOptionChange(history[len(history)-1].Options, next.Options))
	}
	_, err = catalog.NewTable(d.table.name, d.table.place, next)
	check(d.Pos, nil, err)
	return next, nil
}

// alterColumns takes a new name in the place of an old one of the same type for a renaming, which loses no value.
func (d declaration) alterColumns() (alters []string) {
	want := d.wanted.Fields
	have := slices.Clone(d.table.latest().Fields)
	for i, f := range have {
		if want.Index(f.Name) >= 0 || i >= len(want) || have.Index(want[i].Name) >= 0 || !f.Type.Equal(want[i].Type) {
			continue
		}
		alters = append(alters, d.alter("RENAME %s TO %s", sql.QuoteNames(f.Name), sql.QuoteNames(want[i].Name)))
		have[i].Name = want[i].Name
	}
	var drops []string
	have = slices.DeleteFunc(have, func(f schema.Field) bool {
		if want.Index(f.Name) >= 0 {
			return false
		}
		drops = append(drops, d.alter("DROP %s", sql.QuoteNames(f.Name)))
		return true
	})
	for i, f := range want {
		action := "ADD"
		if at := have.Index(f.Name); at == i && have[at].Type.Equal(f.Type) {
			continue
		} else if at >= 0 {
			action = "MODIFY"
			have = slices.Delete(have, at, at+1)
		}
		place := "FIRST"
		if i > 0 {
			place = "AFTER " + sql.QuoteNames(want[i-1].Name)
		}
		alters = append(alters, d.alter("%s %s %s %s", action, sql.QuoteNames(f.Name), f.Type, place))
		have = slices.Insert(have, i, f)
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
		alters = append(alters, d.alter("RESET (%s)", strings.Join(reset, ", ")))
	}
	if set != nil {
		alters = append(alters, d.alter("SET (%s)", strings.Join(set, ", ")))
	}
	return alters
}
