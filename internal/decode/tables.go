package decode

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"merger/internal/base/option"
)

// tableFilter says which of a database's tables a source reads. A source is an SQL table that is declared over the
// messages of a change-data-capture tool, such as Maxwell or Canal.
//
// By default, Maxwell and Canal send the changes of all tables to one topic. Reading them as one source would be wrong:
// a delete from one table would remove the row that another table has under the same key. So a source may read only one
// table, unless the user shows that mixing is intended, by giving a pattern for the table's name or by reading the name
// into a METADATA column.
type tableFilter struct {
	// database is the option 'database.include', or nil.
	database *regexp.Regexp
	// table is the option 'table.include', or nil.
	table *regexp.Regexp
	// choosesDatabase is set if the user filters on the database's name or reads it as metadata. Tables of the same
	// name in several databases may then be mixed.
	choosesDatabase bool
	// choosesTable is set if the user filters on the table's name or reads it as metadata. Any tables may then be
	// mixed.
	choosesTable bool
	// mixesTables is set if the user filters on, or reads as metadata, any part of a table's full name.
	mixesTables bool
	// optionPrefix starts the format's option names, for error messages.
	optionPrefix string
}

// readTableFilter reads the filter's options. hasDatabase says whether the format offers 'database.include'.
func readTableFilter(r *option.Reader, spec Spec, hasDatabase bool) *tableFilter {
	reads := func(key string) bool { return slices.Contains(spec.Metadata, key) }
	c := &tableFilter{table: r.Pattern("table.include"), optionPrefix: r.Prefix()}
	if hasDatabase {
		c.database = r.Pattern("database.include")
	}
	c.choosesDatabase = c.database != nil || reads("database")
	c.choosesTable = c.table != nil || reads("table") || reads("source.table") || reads("source.properties")
	c.mixesTables = c.choosesDatabase || c.choosesTable || reads("source.database") || reads("source.schema")
	return c
}

func (c *tableFilter) includesDatabase(database string) bool {
	return c.database == nil || c.database.MatchString(database)
}

func (c *tableFilter) includes(database, table string) bool {
	return c.includesDatabase(database) && (c.table == nil || c.table.MatchString(table))
}

// tableGuard enforces a tableFilter for one decoder. It compares each message's table with the first table seen.
type tableGuard struct {
	*tableFilter
	// firstTable returns the full name of the first table seen. If there is none yet, its argument becomes that name;
	// "" only asks. It is Hooks.FirstTable if that is set.
	firstTable func(table string) string
	// These cache the latest arguments and result of fullName.
	lastDatabase, lastTable, lastFullName string
}

func (c *tableFilter) newGuard(h Hooks) tableGuard {
	g := tableGuard{tableFilter: c, firstTable: h.FirstTable}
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

// fullName returns "database.table", or just the table's name if database is empty. It allocates only when the table
// differs from that of the previous call.
func (g *tableGuard) fullName(database, table string) string {
	if database != g.lastDatabase || table != g.lastTable {
		g.lastDatabase = strings.Clone(database)
		g.lastTable = strings.Clone(table)
		g.lastFullName = strings.TrimPrefix(g.lastDatabase+"."+g.lastTable, ".")
	}
	return g.lastFullName
}

// isFirstTable reports whether a table counts as the same one as first, the full name of the first table seen.
func (g *tableGuard) isFirstTable(first, database, table string) bool {
	return first == g.fullName(database, table) || (g.choosesDatabase && strings.HasSuffix(first, "."+table))
}

// checkOneTable returns a Fatal, which stops the job, if a change belongs to a different table from the earlier
// changes, unless the user has allowed tables to be mixed.
func (g *tableGuard) checkOneTable(database, table string) error {
	if g.choosesTable || table == "" {
		return nil
	}
	first := g.firstTable(g.fullName(database, table))
	if g.isFirstTable(first, database, table) {
		return nil
	}
	err := fmt.Errorf("the source has changes to two tables, %s and %s, whose rows would be mixed; "+
		"name the one to read in '%stable.include', or give a pattern that matches both if they are parts of one table",
		first, g.lastFullName, g.optionPrefix)
	return unignorableError{Fatal{err}}
}

// readsOtherTable reports whether the source is known to read a different table from the given table. A TRUNCATE of the
// given table is then harmless.
func (g *tableGuard) readsOtherTable(database, table string) bool {
	first := g.firstTable("")
	return !g.choosesTable && table != "" && first != "" && !g.isFirstTable(first, database, table)
}

// mayHaveRead reports whether the source may have read rows of the given table. If table is empty, the question is
// about any table of the database. Dropping the table or database is harmless only if the answer is no.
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
	return g.isFirstTable(first, database, table)
}

// removalError is the error for a message that drops a table that the source may read. member is the
// envelope's member that names the operation.
func (g *tableGuard) removalError(member, operation string) error {
	return fmt.Errorf("%w, or if it concerns another table, name the table to read in '%stable.include'",
		unknownOperationError(member, operation), g.optionPrefix)
}
