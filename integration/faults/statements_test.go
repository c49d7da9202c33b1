package faults

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"merger/checkpoint"
	"merger/engine/lsm"
	"merger/internal/catalog"
	"merger/internal/paimon"
	"merger/internal/runtime"
	"merger/internal/source"
	"merger/internal/value"
	"merger/schema"
)

const choices = 48

// draw returns a statement for the data-evolution model, given the columns that can be updated.
func (m *model) draw(columns []string) *statement {
	x := columns[m.random.IntN(len(columns))]
	y := columns[m.random.IntN(len(columns))]
	var ids []int64
	for known := slices.Sorted(maps.Keys(m.rows)); len(known) > 0 && len(ids) < 1+m.random.IntN(6); {
		ids = append(ids, known[m.random.IntN(len(known))])
	}
	slices.Sort(ids)
	ids = slices.Compact(ids)
	where := " WHERE id IN (" + strings.Join(strings.Fields(strings.Trim(fmt.Sprint(ids), "[]")), ", ") + ")"
	n := 1 + m.random.Int64N(1000)
	each := func(change func(row cells, x, y int)) func(schema.Fields) {
		return func(fields schema.Fields) {
			for _, id := range slices.DeleteFunc(slices.Clone(ids), func(id int64) bool { return !m.has(id) }) {
				change(m.rows[id], fields[max(0, fields.Index(x))].ID, fields[max(0, fields.Index(y))].ID)
			}
		}
	}
	choice := m.random.IntN(choices)
	if m.random.IntN(2) == 0 {
		choice = m.favourites[m.random.IntN(len(m.favourites))]
	}
	if m.patched && (choice == 26 || (choice >= 19 && choice < 23)) {
		choice = 6 // It takes no MERGE INTO and no INSERT OVERWRITE.
	}
	adds := func(kind, assignment string, field int) *statement {
		return &statement{kind: kind, text: "UPDATE t SET " + fmt.Sprintf(assignment, n) + where, ids: ids, effect: each(func(row cells, _, _ int) { row[field] += n })}
	}
	switch {
	case choice < 6 || ids == nil:
		return m.drawInsert("INSERT INTO", x)
	case choice < 14:
		return &statement{kind: "update", text: fmt.Sprintf("UPDATE t SET %s = COALESCE(%[1]s, 0) + %d%s", x, n, where), ids: ids, effect: each(func(row cells, x, _ int) { row[x] += n })}
	case choice < 19:
		return &statement{kind: "copy", text: fmt.Sprintf("UPDATE t SET %s = CAST(%s AS INT)%s", x, y, where), ids: ids, effect: each(func(row cells, x, y int) {
			v, has := row[y]
			row[x] = v
			if !has {
				delete(row, x)
			}
		})}
	case choice < 23:
		return m.drawMerge(x, ids)
	case choice < 26 && m.vectors:
		return &statement{kind: "delete", text: "DELETE FROM t" + where, ids: ids, effect: each(func(row cells, _, _ int) { delete(m.rows, row[idField]) })}
	case choice == 26:
		return m.drawInsert("INSERT OVERWRITE", x)
	case choice < 32:
		return &statement{kind: "compact", text: "CALL sys.compact('default.t')"}
	case choice < 35 && m.vectors:
		return &statement{kind: "materialise", text: "CALL sys.materialize_deletion_vectors('default.t')", renumbers: true}
	case choice < 36:
		return &statement{kind: "reassign", text: "CALL sys.reassign_row_id('default.t')", renumbers: true}
	case choice >= 46:
		return &statement{kind: "index", text: "CALL sys.create_global_index('default.t', '" + columns[0] + "', '" + []string{"btree", "bitmap"}[choice%2] + "')"}
	case choice >= 44:
		member := m.random.IntN(2)
		return adds("nested", strings.ReplaceAll("s.x = COALESCE(s.x, 0) + %d", "x", "xy"[member:member+1]), rowField+1+member)
	case choice >= 42:
		return adds("vector", "v = ARRAY[COALESCE(v[1], 0) + %d]", vectorField)
	case choice >= 40:
		return adds("blob", "z = CAST(CAST(COALESCE(CAST(CAST(z AS STRING) AS INT), 0) + %d AS STRING) AS BYTES)", blobField)
	case choice == 36:
		return &statement{kind: "tidy", text: []string{"CALL sys.remove_orphan_files('default.t', '2999-01-01 00:00:00')", "CALL sys.expire_snapshots('default.t')"}[m.random.IntN(2)]}
	}
	// Names come back, so that a file's column and today's can share one.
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
	m.names++
	return m.names
}

func (m *model) drawInsert(verb, x string) *statement {
	var texts []string
	var rows [][3]int64
	for range 1 + m.random.IntN(8) {
		row := [3]int64{m.newID(), m.random.Int64N(3), m.random.Int64N(1000)}
		rows = append(rows, row)
		texts = append(texts, fmt.Sprintf("(%d, %d, %d)", row[0], row[1], row[2]))
	}
	kind := map[string]string{"INSERT INTO": "insert", "INSERT OVERWRITE": "overwrite"}[verb]
	return &statement{kind: kind, text: fmt.Sprintf("%s t (id, p, %s) VALUES %s", verb, x, strings.Join(texts, ", ")), effect: func(fields schema.Fields) {
		maps.DeleteFunc(m.rows, func(_ int64, old cells) bool {
			return kind == "overwrite" && (!m.partitioned || slices.ContainsFunc(rows, func(row [3]int64) bool { return row[1] == old[partitionField] }))
		})
		for _, row := range rows {
			m.rows[row[0]] = cells{idField: row[0], partitionField: row[1], fields[fields.Index(x)].ID: row[2]}
		}
	}}
}

// drawMerge adds to the rows with even ids, deletes the others if it can, and inserts one.
func (m *model) drawMerge(x string, ids []int64) *statement {
	fresh := m.newID()
	deletes := "WHEN MATCHED AND s.id % 2 = 1 THEN DELETE"
	if !m.vectors {
		deletes = ""
	}
	rows := fmt.Sprintf("(%d, 0)", fresh)
	for _, id := range ids {
		rows += fmt.Sprintf(", (%d, %d)", id, 1+id%7)
	}
	return &statement{kind: "merge", text: fmt.Sprintf(`MERGE INTO t USING (VALUES %s) AS s (id, n) ON t.id = s.id %s
		WHEN MATCHED THEN UPDATE SET %s = COALESCE(t.%[3]s, 0) + n WHEN NOT MATCHED AND n = 0 THEN INSERT (id, p) VALUES (id, 1)`, rows, deletes, x), effect: func(fields schema.Fields) {
		m.rows[fresh] = cells{idField: fresh, partitionField: 1}
		for _, id := range ids {
			if m.vectors && id%2 == 1 {
				delete(m.rows, id)
			} else if m.has(id) {
				m.rows[id][fields[fields.Index(x)].ID] += 1 + id%7
			}
		}
	}}
}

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
	table, err := runtime.OpenTable(ctx, plan, m.options(p), 1)
	if err != nil {
		return err
	}
	defer table.Close()
	at := func(offset int64) map[string][]source.Position {
		return map[string][]source.Position{"a": {{Stream: source.Stream{Path: "/a"}, Offset: offset}}}
	}
	err = table.ClaimWithKeys(ctx, nil, func(progress checkpoint.Progress) (map[string][]source.Position, error) {
		return at(offsetOf(progress, "a")), nil
	})
	for i := 0; i < 4 && err == nil; i++ {
		offset := offsetOf(table.Progress(), "a")
		collector := runtime.NewCollector(plan)
		events := &lsm.Buffer{}
		for end := offset + 1 + m.random.Int64N(4); offset < end; offset++ {
			id := m.fedID(offset)
			collector.Add(&value.Event{Values: []value.Value{value.Int(id), value.Int(id % 3), value.Text(fmt.Sprint(offset))}, Given: []int32{0, 1, 2}})
		}
		collector.Drain(events)
		err = table.Commit(ctx, checkpoint.Checkpoint{Events: events, Positions: at(offset)})
		if err == nil {
			err = table.Maintain(ctx)
		}
		events.Release()
	}
	return err
}
