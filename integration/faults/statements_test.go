package faults

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"merger/checkpoint"
	"merger/internal/catalog"
	"merger/internal/paimon"
	"merger/internal/runtime"
	"merger/internal/source"
	"merger/internal/value"
	"merger/schema"
	"merger/sink"
)

// A statement is drawn as a number below choices. Each constant is the first number of one kind of statement, so a kind
// is drawn as often as the distance to the next constant says.
const (
	drawsInsert      = 0
	drawsUpdate      = 6
	drawsCopy        = 14
	drawsMerge       = 19
	drawsDelete      = 23
	drawsOverwrite   = 26
	drawsCompact     = 27
	drawsMaterialise = 32
	drawsReassign    = 35
	drawsCleanUp     = 36
	drawsAlter       = 37
	drawsBlob        = 40
	drawsVector      = 42
	drawsNested      = 44
	drawsIndex       = 46
	choices          = 48
)

// drawRows returns the ids of a few of the model's rows, in order.
func (m *model) drawRows() []int64 {
	known := slices.Sorted(maps.Keys(m.rows))
	var ids []int64
	for len(known) > 0 && len(ids) < 1+m.random.IntN(6) {
		ids = append(ids, known[m.random.IntN(len(known))])
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

// draw returns a random statement for the data-evolution model, given the columns that can be updated.
func (m *model) draw(columns []string) *statement {
	x := columns[m.random.IntN(len(columns))]
	y := columns[m.random.IntN(len(columns))]
	ids := m.drawRows()
	where := " WHERE id IN (" + strings.Join(strings.Fields(strings.Trim(fmt.Sprint(ids), "[]")), ", ") + ")"
	n := 1 + m.random.Int64N(1000)
	// edit returns a statement on the drawn rows. Its change gets the field ids of the columns x and y.
	edit := func(kind, text string, change func(row cells, x, y int)) *statement {
		effect := func(fields schema.Fields) {
			for _, id := range ids {
				if m.has(id) {
					change(m.rows[id], fields[max(0, fields.Index(x))].ID, fields[max(0, fields.Index(y))].ID)
				}
			}
		}
		return &statement{kind: kind, text: text + where, ids: ids, effect: effect}
	}
	// add returns an UPDATE that adds n to the number in a field.
	add := func(kind, assignment string, field int) *statement {
		return edit(kind, "UPDATE t SET "+fmt.Sprintf(assignment, n), func(row cells, _, _ int) { row[field] += n })
	}
	choice := m.random.IntN(choices)
	if m.random.IntN(2) == 0 {
		choice = m.favourites[m.random.IntN(len(m.favourites))]
	}
	if m.patched && (choice == drawsOverwrite || (choice >= drawsMerge && choice < drawsDelete)) {
		choice = drawsUpdate // A table with a 'merger.key' takes no MERGE INTO and no INSERT OVERWRITE.
	}
	switch {
	case choice < drawsUpdate || ids == nil:
		return m.drawInsert("INSERT INTO", x)
	case choice < drawsCopy:
		text := fmt.Sprintf("UPDATE t SET %s = COALESCE(%[1]s, 0) + %d", x, n)
		return edit("update", text, func(row cells, x, _ int) { row[x] += n })
	case choice < drawsMerge:
		return edit("copy", fmt.Sprintf("UPDATE t SET %s = CAST(%s AS INT)", x, y), func(row cells, x, y int) {
			if v, isSet := row[y]; isSet {
				row[x] = v
			} else {
				delete(row, x)
			}
		})
	case choice < drawsDelete:
		return m.drawMerge(x, ids)
	case choice < drawsOverwrite && m.deletionVectors:
		return edit("delete", "DELETE FROM t", func(row cells, _, _ int) { delete(m.rows, row[idField]) })
	case choice == drawsOverwrite:
		return m.drawInsert("INSERT OVERWRITE", x)
	case choice < drawsMaterialise:
		return &statement{kind: "compact", text: "CALL sys.compact('default.t')"}
	case choice < drawsReassign && m.deletionVectors:
		text := "CALL sys.materialize_deletion_vectors('default.t')"
		return &statement{kind: "materialise", text: text, renumbers: true}
	case choice < drawsCleanUp:
		return &statement{kind: "reassign", text: "CALL sys.reassign_row_id('default.t')", renumbers: true}
	case choice < drawsAlter:
		removeOrphans := "CALL sys.remove_orphan_files('default.t', '2999-01-01 00:00:00')"
		expire := "CALL sys.expire_snapshots('default.t')"
		return &statement{kind: "clean up", text: []string{removeOrphans, expire}[m.random.IntN(2)]}
	case choice < drawsBlob:
		return m.drawAlter(columns, x)
	case choice < drawsVector:
		assignment := "z = CAST(CAST(COALESCE(CAST(CAST(z AS STRING) AS INT), 0) + %d AS STRING) AS BYTES)"
		return add("blob", assignment, blobField)
	case choice < drawsNested:
		return add("vector", "v = ARRAY[COALESCE(v[1], 0) + %d]", vectorField)
	case choice < drawsIndex:
		member := m.random.IntN(2)
		assignment := []string{"s.x = COALESCE(s.x, 0) + %d", "s.y = COALESCE(s.y, 0) + %d"}[member]
		return add("nested", assignment, rowField+1+member)
	}
	indexType := []string{"btree", "bitmap"}[choice%2]
	text := fmt.Sprintf("CALL sys.create_global_index('default.t', '%s', '%s')", columns[0], indexType)
	return &statement{kind: "index", text: text}
}

// drawAlter returns an ALTER TABLE. It draws from few names, so that a dropped column's name is soon used again.
func (m *model) drawAlter(columns []string, x string) *statement {
	name := string(rune('a' + m.random.IntN(6)))
	edits := []string{"MODIFY " + x + " BIGINT"}
	if !slices.Contains(columns, name) {
		edits = append(edits, "ADD "+name+" INT", "RENAME "+x+" TO "+name)
	} else if len(columns) > 2 {
		edits = append(edits, "DROP "+x)
	}
	return &statement{text: "ALTER TABLE t " + edits[m.random.IntN(len(edits))]}
}

func (m *model) newID() int64 {
	m.lastID++
	return m.lastID
}

// drawInsert returns an INSERT INTO or an INSERT OVERWRITE of a few rows, with values in the column x.
func (m *model) drawInsert(verb, x string) *statement {
	type newRow struct{ id, partition, x int64 }
	var texts []string
	var rows []newRow
	written := map[int64]bool{}
	for range 1 + m.random.IntN(8) {
		row := newRow{m.newID(), m.random.Int64N(3), m.random.Int64N(1000)}
		rows = append(rows, row)
		texts = append(texts, fmt.Sprintf("(%d, %d, %d)", row.id, row.partition, row.x))
		written[row.partition] = true
	}
	kind := map[string]string{"INSERT INTO": "insert", "INSERT OVERWRITE": "overwrite"}[verb]
	effect := func(fields schema.Fields) {
		maps.DeleteFunc(m.rows, func(_ int64, old cells) bool {
			return kind == "overwrite" && (!m.partitioned || written[old[partitionField]])
		})
		for _, row := range rows {
			m.rows[row.id] = cells{idField: row.id, partitionField: row.partition, fields[fields.Index(x)].ID: row.x}
		}
	}
	text := fmt.Sprintf("%s t (id, p, %s) VALUES %s", verb, x, strings.Join(texts, ", "))
	return &statement{kind: kind, text: text, effect: effect}
}

// drawMerge returns a MERGE INTO that inserts one row, and adds to the column x in some rows. If the table has deletion
// vectors, it deletes those of the rows that have odd ids instead.
func (m *model) drawMerge(x string, ids []int64) *statement {
	newID := m.newID()
	deletes := ""
	if m.deletionVectors {
		deletes = "WHEN MATCHED AND s.id % 2 = 1 THEN DELETE"
	}
	rows := fmt.Sprintf("(%d, 0)", newID)
	for _, id := range ids {
		rows += fmt.Sprintf(", (%d, %d)", id, 1+id%7)
	}
	text := fmt.Sprintf(`MERGE INTO t USING (VALUES %s) AS s (id, n) ON t.id = s.id %s
		WHEN MATCHED THEN UPDATE SET %s = COALESCE(t.%[3]s, 0) + n
		WHEN NOT MATCHED AND n = 0 THEN INSERT (id, p) VALUES (id, 1)`, rows, deletes, x)
	effect := func(fields schema.Fields) {
		m.rows[newID] = cells{idField: newID, partitionField: 1}
		for _, id := range ids {
			if m.deletionVectors && id%2 == 1 {
				delete(m.rows, id)
			} else if m.has(id) {
				m.rows[id][fields[fields.Index(x)].ID] += 1 + id%7
			}
		}
	}
	return &statement{kind: "merge", text: text, effect: effect}
}

// fedID returns the id of the row that the job's record at an offset writes. With a 'merger.key', the ids repeat.
func (m *model) fedID(offset int64) int64 {
	if m.patched {
		offset %= 7
	}
	return 1e6 + offset
}

// feed is a job that writes a few checkpoints of a source, and compacts between them.
func (m *model) feed(p *process, stored *paimon.Table) error {
	ctx := context.Background()
	plan, err := catalog.NewTable("t", catalog.Place{Store: stored.Store, Folder: stored.Folder}, stored.Schema)
	if err != nil {
		return err
	}
	table, err := runtime.OpenTable(ctx, plan, m.options(p))
	if err != nil {
		return err
	}
	defer table.Close()
	at := func(offset int64) map[string][]source.Position {
		return map[string][]source.Position{"a": {{Stream: source.Stream{Path: "/a"}, Offset: offset}}}
	}
	resume := func(progress checkpoint.Progress) (map[string][]source.Position, error) {
		return at(offsetOf(progress, "a")), nil
	}
	if err := table.Claim(ctx, checkpoint.Claim{Resolve: resume}); err != nil {
		return err
	}
	for range 4 {
		start := offsetOf(table.Progress(), "a")
		end := start + 1 + m.random.Int64N(4)
		var events []value.Event
		for offset := start; offset < end; offset++ {
			id := m.fedID(offset)
			values := []value.Value{value.Int(id), value.Int(id % 3), value.Text(fmt.Sprint(offset))}
			events = append(events, value.Event{Values: values, Given: []int32{0, 1, 2}})
		}
		buffer := bufferOf(plan, events)
		err := table.Write(ctx, sink.Batch{Checkpoint: checkpoint.Checkpoint{Positions: at(end)}, Events: buffer})
		buffer.Release()
		if err != nil {
			return err
		}
		if err := table.Maintain(ctx); err != nil {
			return err
		}
	}
	return nil
}
