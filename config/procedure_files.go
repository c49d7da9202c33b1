package config

import (
	"math"
	"slices"
	"strings"

	"merger/internal/catalog"
	"merger/internal/expr"
	"merger/internal/paimon/globalindex"
	"merger/internal/sql"
	"merger/internal/value"
)

// This file plans the procedures that rewrite a table's files or change its definition.

func (c *call) compact() {
	step := c.compaction(c.table())
	step.Minor = c.arguments.Enum("compact_strategy", "full", "minor") == "minor"
	c.add(step)
}

func (c *call) materializeDeletionVectors() {
	step := c.compaction(c.tableWithRowIDs())
	step.Materialises = true
	c.add(step)
}

func (c *call) compaction(table *catalog.Table) *Compact {
	tuned := c.withOptionsArgument(table)
	condition := namedPartitions(c.Pos, table, c.arguments)
	where := c.arguments.String("where", "")
	switch {
	case where != "" && condition != nil:
		c.arguments.Fail("where", "give one of the two", "cannot be combined with partitions")
	case where != "":
		var err error
		condition, err = sql.ParseExpr(c.String()+": where", where)
		if err != nil {
			panic(err) // It is an *sql.Error, so this is what sql.Pos.Fail does.
		}
	}
	return &Compact{Pos: c.Pos, Table: tuned, Partitions: c.partitionCondition(table, "", condition)}
}

// withOptionsArgument returns the table with the options that the argument "options" overrides for this call. Options
// that cannot be overridden are ignored, since they tune the Flink job which Paimon would start.
func (c *call) withOptionsArgument(table *catalog.Table) *catalog.Table {
	tuned, err := table.WithOverrides(parsePairs(c.Pos, c.arguments.String("options", "")).Map())
	check(c.Pos, nil, err)
	return tuned
}

// tableWithRowIDs is like c.table, but fails unless the table has data evolution, the Paimon feature that gives each
// row an id.
func (c *call) tableWithRowIDs() *catalog.Table {
	table := c.table()
	if !table.Supports(catalog.RowIDProcedures) {
		c.tableName.Fail("CALL sys.compact, which also drops the table's deleted rows",
			"sys.%s is for tables with data evolution, which %s is not", c.Name.Last(), table.Name)
	}
	return table
}

// partitionsArgument returns the condition that the argument "partitions" stands for, or nil.
func (c *call) partitionsArgument(table *catalog.Table) *expr.Expr {
	return c.partitionCondition(table, "", namedPartitions(c.Pos, table, c.arguments))
}

func (c *call) reassignRowID() {
	table := c.tableWithRowIDs()
	c.add(&Renumber{Pos: c.Pos, Table: table, Partitions: c.partitionsArgument(table)})
}

func (c *call) createGlobalIndex() {
	step := c.globalIndex()
	columnType := step.Table.Schema.Fields[step.Column].Type
	switch {
	case step.Kind != globalindex.BTree && step.Kind != globalindex.Bitmap:
		c.arguments.Fail("index_type", "use btree or bitmap, or build it with Paimon",
			"is %s, which merger cannot build", value.Excerpt(step.Kind))
	case !globalindex.Indexable(columnType):
		c.arguments.Fail("index_column", "index text, an exact number, a boolean or a time",
			"is of type %s, which cannot be indexed", columnType.Nullable())
	}
	c.add(step)
}

func (c *call) dropGlobalIndex() {
	step := c.globalIndex()
	step.Drops = true
	c.add(step)
}

func (c *call) globalIndex() *Index {
	table := c.tableWithRowIDs()
	column := c.arguments.Required("index_column", "user_id")
	kind := strings.ToLower(c.arguments.Required("index_type", globalindex.BTree))
	check(c.Pos, nil, c.arguments.Err())
	return &Index{
		Pos:        c.Pos,
		Table:      c.withOptionsArgument(table),
		Column:     resolveColumn(c.Pos, table.Schema.Fields, column),
		Kind:       kind,
		Partitions: c.partitionsArgument(table),
	}
}

func (c *call) dropPartition() {
	if len(c.arguments.List("partitions", ";")) == 0 {
		c.Fail("name it, as in CALL sys.drop_partition('default.t', 'day=2026-01-31')", "the partition is missing")
	}
	c.truncate(c.Pos, c.tableName, c.Text, func(table *catalog.Table) sql.Expr {
		return namedPartitions(c.Pos, table, c.arguments)
	})
}

// rescale is ALTER TABLE … SET ('bucket' = …).
func (c *call) rescale() {
	c.ignore("scan_parallelism", "sink_parallelism")
	buckets := c.arguments.Required("bucket_num", "16")
	c.arguments.Int("bucket_num", 1, 1, math.MaxInt32) // This only checks the number.
	if c.arguments.String("partition", "") != "" {
		c.arguments.Fail("partition", "leave it out",
			"is not supported, since all partitions have one number of buckets")
	}
	check(c.Pos, nil, c.arguments.Err())
	c.alter(&sql.Alter{Pos: c.Pos, Name: c.tableName, Set: sql.Options{{Pos: c.Pos, Key: "bucket", Value: buckets}}})
}

func (c *call) alterColumnDefault() {
	c.table() // This fails unless merger can write the table.
	t := c.findTable(c.tableName)
	column := c.arguments.Required("column", "status")
	// Required refuses the empty text, which is a valid default.
	text, isSet := c.arguments.Lookup("default_value")
	if !isSet {
		c.arguments.Required("default_value", "new")
	}
	check(c.Pos, nil, c.arguments.Err())

	next := new(*t.latest())
	next.Fields = slices.Clone(next.Fields)
	field := &next.Fields[resolveColumn(c.Pos, next.Fields, column)]
	if field.Default != nil && *field.Default == text {
		return // A script that is run again must not store the same definition again.
	}
	field.Default = &text
	defaultValue(c.Pos, c.obeyed.Session, *field) // This only checks the value.
	c.change(c.Pos, t.place, "set the default of "+t.name+"."+column, c.catalog.AddSchema(t.place, t.schemas, next))
}
