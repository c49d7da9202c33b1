package decode

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"merger/internal/base/option"
)

// tableChoice says which of the database's tables a source reads.
//
// Maxwell and Canal send all tables to one topic by default, and a delete from one table would remove another's row of
// the same key. So a source reads one table, unless it has a pattern for the name or reads the name as metadata.
type tableChoice struct {
	database, table *regexp.Regexp
	// choosesDatabase and choosesTable are set if the job tells the names apart itself.
	choosesDatabase, choosesTable bool
	prefix                        string
}

func readTableChoice(r *option.Reader, spec Spec, hasDatabase bool) *tableChoice {
	reads := func(key string) bool { return slices.Contains(spec.Metadata, key) }
	c := &tableChoice{table: r.Pattern("table.include"), prefix: r.Prefix()}
	if hasDatabase {
		c.database = r.Pattern("database.include")
	}
	c.choosesDatabase = c.database != nil || reads("database")
	c.choosesTable = c.table != nil || reads("table") || reads("source.table") || reads("source.properties")
	return c
}

func (c *tableChoice) includesDatabase(database string) bool {
	return c.database == nil || c.database.MatchString(database)
}

func (c *tableChoice) includes(database, table string) bool {
	return c.includesDatabase(database) && (c.table == nil || c.table.MatchString(table))
}

// tableGuard applies a tableChoice for one decoder.
type tableGuard struct {
	*tableChoice
	firstTable func(table string) string
	// name is the full name of the last message's database and table.
	name, lastDatabase, lastTable string
}

func (c *tableChoice) newGuard(h Hooks) tableGuard {
	g := tableGuard{tableChoice: c, firstTable: h.FirstTable}
	if g.firstTable == nil {
		first := ""
		g.firstTable = func(table string) string {
			if first == "" {
				first = table
			}
			return first
		}
	}
	return g
}

// fullName allocates only when the table differs from the last one.
func (g *tableGuard) fullName(database, table string) string {
	if database != g.lastDatabase || table != g.lastTable {
		g.lastDatabase = strings.Clone(database)
		g.lastTable = strings.Clone(table)
		g.name = strings.TrimPrefix(g.lastDatabase+"."+g.lastTable, ".")
	}
	return g.name
}

func (g *tableGuard) isSame(first, database, table string) bool {
	return first == g.fullName(database, table) || (g.choosesDatabase && strings.HasSuffix(first, "."+table))
}

// checkOneTable fails if a change is to another table than those before it, and the source has not chosen.
func (g *tableGuard) checkOneTable(database, table string) error {
	if g.choosesTable || table == "" {
		return nil
	}
	first := g.firstTable(g.fullName(database, table))
	if g.isSame(first, database, table) {
		return nil
	}
	return emitted{Fatal{fmt.Errorf("the source has changes to two tables, %s and %s, whose rows would be mixed; "+
		"name the one to read in '%stable.include', or give a pattern that matches both if they are parts of one table",
		first, g.name, g.prefix)}}
}

// readsOtherTable reports whether the source is known to read another table than this one.
func (g *tableGuard) readsOtherTable(database, table string) bool {
	first := g.firstTable("")
	return !g.choosesTable && table != "" && first != "" && !g.isSame(first, database, table)
}

// mayHaveRead reports whether the source may have read rows of a table, or for the table "" of a database.
func (g *tableGuard) mayHaveRead(database, table string) bool {
	first := g.firstTable("")
	switch {
	case g.choosesTable:
		return true
	case first == "":
		return false
	case table == "":
		return g.choosesDatabase || strings.HasPrefix(first, database+".")
	}
	return g.isSame(first, database, table)
}

// removalError is the error of a message that removes all rows of a table that the source may read.
func (g *tableGuard) removalError(member, operation string) error {
	return fmt.Errorf("%w, or if it concerns another table, name the source's own in '%stable.include'",
		unknownOperation(member, operation), g.prefix)
}
