package config

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"merger/engine/dataevolution"
	"merger/internal/base/option"
	"merger/internal/base/suggest"
	"merger/internal/catalog"
	"merger/internal/expr"
	"merger/internal/paimon"
	"merger/internal/plan"
	"merger/internal/sql"
	"merger/internal/value"
	"merger/schema"
)

// This file binds a FROM that names a stored table. The FROM may have hints, which are options written as /*+
// OPTIONS(…) */. A system table, such as t$snapshots, shows a table's metadata as rows.

// TableRelation is the plan.Relation for a stored table, or for one of its system tables.
type TableRelation struct {
	Table *paimon.Table
	// At is the snapshot to read.
	At paimon.Version
	// System names a system table, such as "snapshots", or is "" for the table's rows.
	System string

	// name is the table's name for people.
	name   string
	fields schema.Fields
}

// targetOf returns the relation of a table that an INSERT writes.
func targetOf(table *catalog.Table) *TableRelation {
	return &TableRelation{Table: table.Table, name: table.Name, fields: table.Schema.Fields}
}

// newTableRelation returns the relation for a table's rows. If the table has data evolution, which gives each row an
// id, the rows end in the row tracking columns _ROW_ID and _SEQUENCE_NUMBER.
func newTableRelation(name string, table *paimon.Table, at paimon.Version) *TableRelation {
	r := &TableRelation{Table: table, At: at, name: name, fields: table.Schema.Fields}
	if catalog.Supports(table, catalog.RowIDProcedures) {
		r.addRowTracking()
	}
	return r
}

func (r *TableRelation) addRowTracking() {
	r.fields = slices.Concat(r.Table.Schema.Fields, paimon.RowTrackingFields)
}

// Fields implements plan.Relation.
func (r *TableRelation) Fields() schema.Fields { return r.fields }

// String implements plan.Relation.
func (r *TableRelation) String() string { return "table " + r.name + r.suffix() }

// Identity implements plan.Relation.
func (r *TableRelation) Identity() string { return "table " + r.Table.Location() + r.suffix() }

// suffix names the system table and the snapshot, unless the relation is the table's latest rows.
func (r *TableRelation) suffix() (text string) {
	if r.System != "" {
		text = "$" + r.System
	}
	switch {
	case r.At.Tag != "":
		text += " at tag " + r.At.Tag
	case r.At.ID != 0:
		text += fmt.Sprint(" at snapshot ", r.At.ID)
	case !r.At.Time.IsZero():
		text += " at " + r.At.Time.UTC().Format(time.RFC3339Nano)
	}
	return text
}

// scan returns a scan of the table's rows, in which * leaves out the row tracking columns.
func (r *TableRelation) scan() relation {
	scanned := relationOf(&plan.Scan{Relation: r})
	scanned.visibility = make([]visibility, len(r.fields))
	for i := len(r.Table.Schema.Fields); i < len(r.fields); i++ {
		scanned.visibility[i].hidden = true
	}
	return scanned
}

// tableRelation binds a FROM that names a stored table.
func (p *planner) tableRelation(from *sql.From, t *stored) *TableRelation {
	open := func(definition *schema.Table) *paimon.Table {
		table, err := paimon.NewTable(t.place.Store, t.place.Folder, withReadHints(from, definition))
		check(from.Pos, nil, err)
		return table
	}
	version := p.version(from)
	table := open(t.latest())
	if from.Version == nil && from.Time == nil {
		return newTableRelation(t.name, table, version)
	}
	// AS OF shows the columns that the snapshot had. If the snapshot is missing, the statement takes the table's
	// current columns: an earlier statement of the script may yet make the snapshot, and otherwise the scan reports the
	// error.
	snapshot, _ := version.Find(p.ctx, table)
	for _, past := range t.schemas {
		if snapshot != nil && past.ID == snapshot.SchemaID {
			table = open(past)
		}
	}
	return newTableRelation(t.name, table, version)
}

// withReadHints returns a copy of a definition, with those of a FROM's hints added to its options that tune how the
// table is read.
func withReadHints(from *sql.From, definition *schema.Table) *schema.Table {
	hints := option.NewReader(from.Hints.Map())
	dataevolution.ParseReadOptions(hints)
	check(from.Pos, from.Hints, hints.Err())
	hinted := new(*definition)
	hinted.Options = maps.Clone(definition.Options)
	for _, hint := range from.Hints {
		if catalog.IsReadOption(hint.Key) {
			hinted.Options[hint.Key] = hint.Value
		}
	}
	return hinted
}

// version returns the snapshot that a FROM asks for, by a hint or by AS OF.
func (p *planner) version(from *sql.From) (version paimon.Version) {
	isReadOption := func(o sql.Option) bool { return catalog.IsReadOption(o.Key) }
	written := slices.DeleteFunc(slices.Clone(from.Hints), isReadOption)
	if from.Version != nil {
		written = append(written, *from.Version)
	}
	if from.Time != nil {
		written = append(written, p.timeAsHint(from))
	}
	r := option.NewReader(written.Map())
	version.ID = r.Int("scan.snapshot-id", 0, 1, math.MaxInt64)
	version.Tag = r.String("scan.tag-name", "")
	if text, isSet := r.Lookup("scan.version"); isSet {
		if isDigits(text) {
			version.ID = r.Int("scan.version", 0, 1, math.MaxInt64)
		} else {
			version.Tag = text
		}
	}
	if r.Has("scan.timestamp-millis") {
		version.Time = time.UnixMilli(r.Int("scan.timestamp-millis", 0, 0, math.MaxInt64))
	}
	if r.Has("scan.timestamp") {
		version.Time = p.timeOption(r, "scan.timestamp")
	}
	const hint = "a query takes one of 'scan.snapshot-id', 'scan.tag-name', " +
		"'scan.timestamp' and 'scan.timestamp-millis'"
	for i, o := range written {
		if i > 0 || !slices.Contains(r.Asked(), o.Key) {
			r.Fail(o.Key, hint, "is not supported here")
		}
	}
	check(from.Pos, written, r.Err())
	checkedName(from.Pos, version.Tag)
	return version
}

// isDigits reports whether a text has no other characters than digits.
func isDigits(text string) bool { return strings.Trim(text, "0123456789") == "" }

var instantType = schema.Type{Kind: schema.TimestampLTZ, Precision: 3}

// timeAsHint returns the hint that means the same as a FROM's FOR SYSTEM_TIME AS OF.
func (p *planner) timeAsHint(from *sql.From) sql.Option {
	scope := &expr.Scope{Session: p.obeyed.Session}
	instant, _ := scope.Cast(from.Pos, scope.Bind(from.Time), instantType).AsConstant()
	if !instant.Valid {
		from.Time.Position().Fail("write AS OF TIMESTAMP '2026-01-31 08:00:00'", "the time must be a constant")
	}
	return sql.Option{Pos: from.Pos, Key: "scan.timestamp-millis", Value: strconv.FormatInt(max(0, instant.N), 10)}
}

// timeOption reads an option that is a time in the session's zone.
func (p *planner) timeOption(r *option.Reader, key string) time.Time {
	text := r.String(key, "")
	instant, ok := p.obeyed.Parse(text, &instantType)
	if !ok {
		r.Fail(key, "write it as 2026-01-31 08:00:00", "cannot be %s", value.Excerpt(text))
	}
	return instant.Time()
}

// rowTracking names the system table that holds the table's own rows, and shows their row tracking columns.
const rowTracking = "row_tracking"

// systemRelation binds a FROM that names a system table, such as t$snapshots. It reports false for any other FROM.
func (p *planner) systemRelation(tables tableScope, from *sql.From) (_ relation, isSystem bool) {
	name := sql.Name{Pos: from.Name.Pos, Parts: slices.Clone(from.Name.Parts)}
	base, system, found := strings.Cut(name.Last(), "$")
	if !found {
		return relation{}, false
	}
	name.Parts[len(name.Parts)-1] = base
	_, t := p.lookUp(name.Pos, p.objectName(tables.home, name))
	if t == nil {
		return relation{}, false
	}
	known := append(slices.Sorted(maps.Keys(paimon.SystemTables)), rowTracking)
	if !slices.Contains(known, system) {
		name.Fail(suggest.Hint(system, known), "the system table $%s is not supported", system)
	}
	r := p.tableRelation(from, t)
	if system != rowTracking {
		r.System = system
		r.fields = paimon.SystemTables[system].Fields
	} else if !catalog.Supports(r.Table, catalog.RowIDProcedures) {
		name.Fail("only a table with 'data-evolution.enabled' = 'true' has one", "%s has no $%s", t.name, rowTracking)
	}
	return relationOf(&plan.Scan{Relation: r}), true
}
