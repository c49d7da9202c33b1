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

// declaration is a CREATE TABLE of a table that exists. An INSERT fills columns by position, so it would put values in
// the wrong columns, or merge them by the wrong rule, unless the declaration matches a definition that the table has had.
type declaration struct {
	*sql.Create
	table *stored
	// wanted has merger's layout.
	wanted *schema.Table
}

// comparable returns a stored definition as the declaration would have stored it, had they been the same.
func (d declaration) comparable(past *schema.Table) *schema.Table {
	laidOut, _ := catalog.WithLayout(past)
	withhold(laidOut, d.Options)
	return laidOut
}

// find returns the newest definition that equals the declaration in what view leaves of them, or nil.
func (d declaration) find(view func(*schema.Table) *schema.Table) *schema.Table {
	for _, past := range slices.Backward(d.table.schemas) {
		if len(catalog.Differences(view(d.comparable(past)), view(d.wanted))) == 0 {
			return past
		}
	}
	return nil
}

// declare compares a table's history with its declaration. If mayDiffer, options that do not decide rows may differ.
func (p *planner) declare(d declaration, mayDiffer bool) {
	location := d.table.place.String()
	if past := d.find(func(whole *schema.Table) *schema.Table { return whole }); past != nil {
		p.declared[location] = past
		return
	}
	past := d.find(catalog.RowRules)
	switch {
	case past == nil && mayDiffer:
		// An ALTER further down may yet reconcile them.
		p.mismatched[location] = d
	case past == nil:
		d.failMismatch()
	default:
		have := d.comparable(past)
		differences := strings.Join(catalog.Differences(have, d.wanted), "; ")
		alters := strings.Join(d.alterOptions(catalog.DifferingOptions(have, d.wanted)), " ")
		if !mayDiffer {
			d.Name.Fail("write CREATE TABLE IF NOT EXISTS to keep its options, or change them: "+alters,
				"the table %s exists and is different: %s", d.table.name, differences)
		}
		p.declared[location] = past
		p.warn(d.Pos, "the stored table %s keeps its options: %s; to change them, run %s", d.table.name, differences, alters)
	}
}

// checkDeclared fails if a table's declaration matches none of its definitions, those that the script has added included.
func (p *planner) checkDeclared(location string) {
	d, mismatched := p.mismatched[location]
	if !mismatched {
		return
	}
	var err error
	d.table.schemas, err = p.catalog.Schemas(p.ctx, d.table.place)
	check(d.Pos, nil, err)
	if d.find(catalog.RowRules) == nil {
		d.failMismatch()
	}
	delete(p.mismatched, location)
}

// checkTarget is checkDeclared for the table that a statement fills.
func (p *planner) checkTarget(name sql.Name) {
	if len(p.mismatched) == 0 {
		return
	}
	if _, t := p.lookUp(name.Pos, p.objectName(p.current, name)); t != nil {
		p.checkDeclared(t.place.String())
	}
}

// checkDeclarations ends a plan. Outside a job file, a table that no statement fills may differ from its declaration.
func (p *planner) checkDeclarations() {
	for _, location := range slices.Sorted(maps.Keys(p.mismatched)) {
		if p.Restartable {
			p.checkDeclared(location)
		} else if d := p.mismatched[location]; !attempt(func() { p.checkDeclared(location) }) {
			p.warn(d.Pos, "the stored table %s stands, although it is different: %s", d.table.name, d.rowDifferences())
		}
	}
	if p.plan.Job == nil {
		return
	}
	// A declaration has said what the user wants. Without one, the stored options say it.
	for _, table := range p.plan.Job.Tables {
		if keys := catalog.Ineffective(table.Schema); len(keys) > 0 && p.declared[table.Location()] == nil {
			reset := fmt.Sprintf("ALTER TABLE %s RESET (%s);", QuoteTable(table.Name), sql.QuoteText(keys[0]))
			cause := catalog.CheckEffect(table.Schema, keys[0])
			p.plan.Job.inserts[0].Fail("to go on without it, run "+reset,
				"the table %s cannot be written as it is defined: %v", table.Name, cause)
		}
	}
}

func (d declaration) rowDifferences() string {
	have := catalog.RowRules(d.comparable(d.table.latest()))
	return strings.Join(catalog.Differences(have, catalog.RowRules(d.wanted)), "; ")
}

func (d declaration) failMismatch() {
	const otherWays = "write the CREATE TABLE as SHOW CREATE TABLE prints it, or give the job a table of another name"
	alters, refusal := d.reconcile()
	hint := otherWays + "; or, to change the stored table, run\n    " + strings.Join(alters, "\n    ")
	switch have := d.table.latest(); {
	case !slices.Equal(have.PrimaryKey, d.wanted.PrimaryKey), !slices.Equal(have.PartitionKeys, d.wanted.PartitionKeys):
		hint = otherWays + "; no ALTER TABLE changes a table's key or its partitions"
	case refusal != "":
		hint += "\n  but a table that has been written refuses that: " + refusal
	}
	d.Name.Fail(hint, "the table %s exists and is different: %s", d.table.name, d.rowDifferences())
}

// withhold takes out of a definition the options that merger does not use and whose values come from variables, since
// variables are where users keep their secrets. It returns their names.
func withhold(d *schema.Table, written sql.Options) (withheld []string) {
	for _, o := range written {
		if _, present := d.Options[o.Key]; present && o.FromVariable && !catalog.Obeys(d, o.Key) {
			delete(d.Options, o.Key)
			withheld = append(withheld, o.Key)
		}
	}
	return withheld
}

// checkEffects refuses each option that has no effect in a definition, unless it had none in the definition
// before, which may be nil.
func checkEffects(at sql.Pos, written sql.Options, before, d *schema.Table) {
	old := catalog.Ineffective(cmp.Or(before, &schema.Table{}))
	for _, key := range catalog.Ineffective(d) {
		if _, isWritten := written.Map()[key]; isWritten || !slices.Contains(old, key) {
			check(at, written, catalog.CheckEffect(d, key))
		}
	}
}
