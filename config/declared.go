package config

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"merger/internal/catalog"
	"merger/internal/sql"
	"merger/schema"
)

// declaration is a CREATE TABLE of a table that already exists, as in a job file, the script that is run again at every
// restart. A table stores every version of its definition.
//
// An INSERT fills columns by position. So the declaration must match some version that the table has had. Otherwise the
// INSERT would put values into the wrong columns, or have them merged by the wrong rules.
type declaration struct {
	*sql.Create
	table *stored
	// wanted is the definition that the statement would store for a new table.
	wanted *schema.Table
}

// normalized returns a stored version in the form in which the declaration would store it, so that the two can be
// compared: with the options that merger sets to describe its files, and without those that withhold removes.
func (d declaration) normalized(version *schema.Table) *schema.Table {
	withLayout, _ := catalog.WithLayout(version)
	withhold(withLayout, d.Options)
	return withLayout
}

// findVersion returns the newest version of the table that equals the declaration, or nil. It compares only the part of
// each definition that relevant returns.
func (d declaration) findVersion(relevant func(*schema.Table) *schema.Table) *schema.Table {
	for _, version := range slices.Backward(d.table.schemas) {
		if len(catalog.Differences(relevant(d.normalized(version)), relevant(d.wanted))) == 0 {
			return version
		}
	}
	return nil
}

// declare finds the version of a table that its declaration stands for. If mayDiffer is set, the two may differ in the
// options that do not affect the rows, and the stored options stay in force. If even so no version matches, the error
// is left to checkDeclared.
func (p *planner) declare(d declaration, mayDiffer bool) {
	location := d.table.place.String()
	wholeDefinition := func(definition *schema.Table) *schema.Table { return definition }
	if version := d.findVersion(wholeDefinition); version != nil {
		p.declared[location] = version
		return
	}
	version := d.findVersion(catalog.RowRules)
	if version == nil && !mayDiffer {
		p.addColumnsOrFail(d)
		return
	}
	if version == nil {
		// An ALTER TABLE further down in the script may yet make the table match.
		p.mismatched[location] = d
		return
	}
	have := d.normalized(version)
	differences := strings.Join(catalog.Differences(have, d.wanted), "; ")
	alters := strings.Join(d.alterOptions(catalog.DifferingOptions(have, d.wanted)), " ")
	if !mayDiffer {
		d.Name.Fail("write CREATE TABLE IF NOT EXISTS to keep its options, or change them: "+alters,
			"the table %s exists and is different: %s", d.table.name, differences)
	}
	p.declared[location] = version
	p.warn(d.Pos, "the stored table %s keeps its options: %s; to change them, run %s",
		d.table.name, differences, alters)
}

// checkDeclared fails if a table's declaration still matches none of its versions. Those now include the versions that
// the script's ALTER TABLE statements have added.
func (p *planner) checkDeclared(location string) {
	d, isMismatched := p.mismatched[location]
	if !isMismatched {
		return
	}
	d.table.schemas = p.schemas(d.Pos, d.table.place)
	if d.findVersion(catalog.RowRules) == nil {
		p.addColumnsOrFail(d)
	}
	delete(p.mismatched, location)
}

// checkTarget is checkDeclared for the table that an INSERT or a MERGE INTO fills.
func (p *planner) checkTarget(name sql.Name) {
	if len(p.mismatched) == 0 {
		return
	}
	if _, t := p.lookUp(name.Pos, p.objectName(p.current, name)); t != nil {
		p.checkDeclared(t.place.String())
	}
}

// checkDeclarations makes the checks that must wait for the end of the script. A declaration that is still in
// p.mismatched is of a table that no later INSERT or MERGE INTO fills, since checkTarget would have dealt with it. If
// it matches no version, that is an error in a job file, and a warning elsewhere.
func (p *planner) checkDeclarations() {
	for _, location := range slices.Sorted(maps.Keys(p.mismatched)) {
		if p.Restartable {
			p.checkDeclared(location)
			continue
		}
		d := p.mismatched[location]
		if !attempt(func() { p.checkDeclared(location) }) {
			p.warn(d.Pos, "the stored table %s stays as it is, although it differs from this statement: %s",
				d.table.name, d.rowDifferences())
		}
	}
	if p.plan.Job == nil {
		return
	}
	for _, table := range p.plan.Job.Tables {
		// The options of a CREATE TABLE or an ALTER TABLE were checked with that statement. For the job's other tables,
		// the stored options are checked here.
		if p.declared[table.Location()] == nil {
			checkStoredOptions(p.plan.Job.Position(), table)
		}
	}
}

// checkStoredOptions fails if a table stores an option that would have no effect.
func checkStoredOptions(at sql.Pos, table *catalog.Table) {
	keys := catalog.Ineffective(table.Schema)
	if len(keys) == 0 {
		return
	}
	reset := fmt.Sprintf("ALTER TABLE %s RESET (%s);", QuoteTable(table.Name), sql.QuoteText(keys[0]))
	at.Fail("to go on without it, run "+reset,
		"the table %s cannot be written as it is defined: %v", table.Name, catalog.CheckEffect(table.Schema, keys[0]))
}

// rowDifferences lists the differences between the declaration and the table's latest version that affect the rows.
func (d declaration) rowDifferences() string {
	have := catalog.RowRules(d.normalized(d.table.latest()))
	return strings.Join(catalog.Differences(have, catalog.RowRules(d.wanted)), "; ")
}

func (d declaration) failMismatch() {
	const otherWays = "write the CREATE TABLE as SHOW CREATE TABLE prints it, or give the job a table of another name"
	alters, refusal := d.reconcile()
	hint := otherWays + "; or, to change the stored table, run\n    " + strings.Join(alters, "\n    ")
	have := d.table.latest()
	switch {
	case !slices.Equal(have.PrimaryKey, d.wanted.PrimaryKey), !slices.Equal(have.PartitionKeys, d.wanted.PartitionKeys):
		hint = otherWays + "; no ALTER TABLE changes a table's key or its partitions"
	case refusal != "":
		hint += "\n  but a table that has been written refuses that: " + refusal
	}
	d.Name.Fail(hint, "the table %s exists and is different: %s", d.table.name, d.rowDifferences())
}

// withhold removes from a definition each option that merger does not use and whose written value comes from an
// environment variable, since variables are where users keep their secrets. It returns the names of these options.
func withhold(definition *schema.Table, written sql.Options) (withheld []string) {
	for _, o := range written {
		_, isPresent := definition.Options[o.Key]
		if isPresent && o.FromVariable && !catalog.Obeys(definition, o.Key) {
			delete(definition.Options, o.Key)
			withheld = append(withheld, o.Key)
		}
	}
	return withheld
}

// checkEffects refuses an option of a new definition that asks for different results, but that merger would ignore. It
// lets an option pass that the statement does not write and that had no effect in the previous definition either. For a
// new table, previous is nil.
func checkEffects(at sql.Pos, written sql.Options, previous, definition *schema.Table) {
	ineffectiveBefore := catalog.Ineffective(cmp.Or(previous, &schema.Table{}))
	for _, key := range catalog.Ineffective(definition) {
		if _, isWritten := written.Map()[key]; isWritten || !slices.Contains(ineffectiveBefore, key) {
			check(at, written, catalog.CheckEffect(definition, key))
		}
	}
}
