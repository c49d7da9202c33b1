package faults

import (
	"context"
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strconv"

	"merger/checkpoint"
	"merger/engine/dataevolution"
	"merger/integration/internal/faulty"
	"merger/internal/expr"
	"merger/internal/paimon"
	"merger/internal/plan"
	"merger/internal/sql"
	"merger/internal/value"
	"merger/schema"
	"merger/sink"
)

// Published applies a new snapshot's records or statement to the model, and then compares the table with the model. It
// passes over other files, and over stray snapshots.
func (m *model) Published(by *faulty.Store, name string, data []byte) {
	p := m.processOf[by]
	snapshot := &paimon.Snapshot{}
	if _, isSnapshot := snapshotFolder(name); !isSnapshot {
		return
	}
	if !m.check(json.Unmarshal(data, snapshot)) || snapshot.Parent() != m.head.UUID {
		return
	}
	m.head = snapshot
	table, err := paimon.Open(context.Background(), m.files.Inspector(), tableFolder)
	if !m.check(err) {
		return
	}
	progress, err := checkpoint.ReadProgress(table, snapshot)
	if !m.check(err) {
		return
	}
	m.applyRecords(offsetOf(progress, "a"))
	committed := m.pending[p]
	if committed == nil {
		committed = &statement{kind: "job's snapshot"}
	}
	m.seen[committed.kind]++
	if committed.effect != nil {
		if committed.applied {
			m.fail("%s is committed twice", committed.text)
		}
		committed.effect(committed.fields)
		committed.applied = true
	}
	m.audit(table, committed)
}

// applyRecords applies the job's records up to an offset.
func (m *model) applyRecords(end int64) {
	kind := "job"
	if m.patched {
		kind = "patch"
	}
	for m.offset < end {
		id := m.fedID(m.offset)
		m.rows[id] = cells{idField: id, partitionField: id % 3, blobField: m.offset}
		m.seen[kind]++
		m.offset++
	}
}

// audit checks that the latest snapshot has the model's rows, and that each row has kept a row id of its own.
func (m *model) audit(table *paimon.Table, committed *statement) {
	ctx := context.Background()
	fields := table.Schema.Fields
	m.reader = m.files.Inspector()
	table.Store = m.reader
	state, err := table.Load(ctx, m.head)
	if !m.check(err) {
		return
	}
	reader, err := sink.OpenReader(ctx, table, state)
	if !m.check(err) {
		return
	}
	got := map[int64]cells{}
	rowIDs := map[int64]int64{}
	taken := map[int64]bool{}
	m.check(reader.Scan(ctx, slices.Repeat([]bool{true}, reader.Width()), nil, func(row []value.Value) error {
		id := row[0].N
		rowID := row[len(fields)].N
		before, known := m.rowIDs[id]
		hasMoved := known && before != rowID && !committed.renumbers
		if got[id] != nil || taken[rowID] || rowID >= *m.head.NextRowID || hasMoved {
			m.fail("after %s, the id %d has the row id %d, and had %d", committed.text, id, rowID, before)
		}
		got[id] = cellsOf(fields, row)
		rowIDs[id] = rowID
		taken[rowID] = true
		return nil
	}))
	m.rowIDs = rowIDs

	want := map[int64]cells{}
	fieldIDs := dataevolution.FieldIDs(fields...)
	isDropped := func(fieldID int, _ int64) bool { return !slices.Contains(fieldIDs, fieldID) }
	for id, row := range m.rows {
		want[id] = maps.Clone(row)
		maps.DeleteFunc(want[id], isDropped)
	}
	if !reflect.DeepEqual(got, want) {
		m.fail("snapshot %d, of %s, has\n%v\nand the model\n%v", m.head.ID, committed.text, got, want)
	}
	m.auditLookup(reader, fields, want)
}

// cellsOf returns the numbers in a stored row. The blob holds its number as text.
func cellsOf(fields schema.Fields, row []value.Value) cells {
	found := cells{}
	for i, field := range fields {
		numbers := row[i : i+1]
		fieldIDs := []int{field.ID}
		if field.Type.Kind.IsNested() {
			numbers = row[i].Members(nil)
			fieldIDs = dataevolution.FieldIDs(field)
		}
		if n, err := strconv.ParseInt(row[i].S, 10, 64); field.Type.Blob && err == nil {
			numbers = []value.Value{value.Int(n)}
		}
		for at, number := range numbers {
			if number.Valid {
				found[fieldIDs[at]] = number.N
			}
		}
	}
	return found
}

// auditLookup checks that a scan with a filter misses no row. Such a scan uses the global indexes and the row sidecars.
func (m *model) auditLookup(reader sink.Reader, fields schema.Fields, rows map[int64]cells) {
	// This is the first of the integer columns, on which the statements build indexes.
	const column = 5
	field := fields[column]
	parsed, err := sql.ParseExpr("filter", "n > 500")
	if !m.check(err) {
		return
	}
	scope := &expr.Scope{Columns: []expr.Named{{Name: "n", Expr: expr.Column(column, field.Type)}}}
	filter := scope.Condition(parsed)
	missing := maps.Clone(rows)
	maps.DeleteFunc(missing, func(_ int64, row cells) bool { return row[field.ID] <= 500 })
	wanted := plan.ColumnsRead(reader.Width(), filter, expr.Column(0, fields[0].Type))
	m.check(reader.Scan(context.Background(), wanted, filter, func(row []value.Value) error {
		if id := row[0].N; row[column].N == rows[id][field.ID] {
			delete(missing, id)
		}
		return nil
	}))
	if len(missing) > 0 {
		m.fail("in snapshot %d, a lookup misses %v", m.head.ID, missing)
	}
}

// Deleted checks that the latest snapshot does not need a file that is deleted.
func (m *model) Deleted(name string) {
	// A lookup may read an older snapshot to learn the type of an index's keys, but can do without that snapshot.
	if _, isSnapshot := snapshotFolder(name); !isSnapshot && m.reader != nil && m.reader.HasOpened(name) {
		m.fail("%s is deleted, and the newest snapshot needs it", name)
	}
}
