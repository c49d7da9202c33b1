package randomquery

import (
	"fmt"
	"strings"
	"time"
)

// This file draws the records of a source. Values come from small sets, so that rows often match, tie and come back.

const (
	// rowsMax bounds the rows that a changing source has at one time.
	rowsMax = 7
	// plainRowsMax bounds the rows of a source that only gains rows. A chain of joins multiplies them.
	plainRowsMax = 12
	// longTextBytes is enough for one text to fill what an aggregate stores together with its group.
	longTextBytes = 260
)

// row holds the columns of a source's row. Those that are strings are JSON.
type row struct {
	id      int
	k, n, s string
	seconds int64
	tags    string
}

func (r *row) timestamp() string { return time.Unix(r.seconds, 0).UTC().Format(time.DateTime) }

func (r *row) json() string {
	if r == nil {
		return "null"
	}
	return fmt.Sprintf(`{"id":%d,"k":%s,"n":%s,"s":%s,"ts":%q,"tags":%s}`, r.id, r.k, r.n, r.s, r.timestamp(), r.tags)
}

// tuple returns the row for VALUES.
func (r *row) tuple() string {
	tags := either("ARRAY"+r.tags, "'"+r.tags+"'")
	switch r.tags {
	case "null":
		tags = r.tags
	case "[]":
		// Flink SQL has no literal for an empty array.
		tags = either("ARRAY_REMOVE(ARRAY[0], 0)", "'[]'")
	}
	moment := either("TIMESTAMP '"+r.timestamp()+"'", fmt.Sprint(r.seconds))
	return fmt.Sprintf("(%d, %s, %s, %s, %s, %s)", r.id, r.k, r.n, strings.ReplaceAll(r.s, `"`, "'"), moment, tags)
}

// edited returns another version of a row. Each column but id is drawn anew with a chance of one in rarity.
func (g *generator) edited(r row, rarity int) *row {
	if g.oneIn(rarity) {
		r.k = pick(g, "0", "1", "1", "2", "3", "null")
	}
	if g.oneIn(rarity) {
		r.n = pick(g, "-2", "0", "1", "2", "2", "3", "5", "null")
	}
	if g.oneIn(rarity) {
		r.s = pick(g, `"a"`, `"a"`, `"ab"`, `"b"`, `"é"`, `"1"`, `""`, "null")
		if g.hasLongTexts && r.s != "null" {
			r.s = strings.TrimSuffix(r.s, `"`) + strings.Repeat("_", longTextBytes) + `"`
		}
	}
	if g.oneIn(rarity) {
		r.seconds = pick[int64](g, -11, -1, 0, 0, 1, 2, 5, 10, 19)
	}
	if g.oneIn(rarity) {
		r.tags = pick(g, "[1]", "[2,2]", "[0,null,3]", "[3,1]", "[]", "null")
	}
	return &r
}

// history makes changes to a database table, and sends their records to a source.
type history struct {
	*generator
	*Source
	// rows holds the current rows by Record.Row. With a key, that is the row's id.
	rows map[int]*row
	// repeatable holds the records since the last truncate, each once.
	repeatable []Record
	sent       int
	// position is the end of the database's log.
	position int

	// The following are habits of keyedChanges. The rows in the middle of a repeat would not be defined if a source had
	// the first two habits together.
	repeats, omitsUnchangedText, truncates bool
}

func (g *generator) newSource(name string, kind sourceKind, changes int) *Source {
	s := &Source{Name: name, kind: kind, Records: make([][]*Record, pick(g, 1, 1, 2, 3))}
	s.declaresKey = kind == upserts || (kind == keyedChanges && !g.oneIn(4))
	for i := range s.numberTypes {
		s.numberTypes[i] = pick(g, "INT", "INT", "BIGINT", "BIGINT", "DECIMAL(10, 2)", "DOUBLE")
	}
	h := &history{generator: g, Source: s, rows: map[int]*row{}, position: 1000}
	h.repeats = g.oneIn(2)
	h.omitsUnchangedText = !h.repeats && g.oneIn(2)
	// With several partitions, the rows of a reader that is ahead of a truncate would not be defined.
	h.truncates = len(s.Records) == 1

	if kind == plainRows {
		for id := range min(changes/2, plainRowsMax) {
			h.set(id+1, g.edited(row{id: id + 1}, 1))
		}
		return s
	}
	for range changes {
		h.change()
	}
	return s
}

// change makes one random change.
func (h *history) change() {
	identity := 1 + h.IntN(rowsMax)
	other := 1 + h.IntN(rowsMax)
	old := h.rows[identity]
	switch chance := h.IntN(40); {
	case chance == 0 && h.kind == keyedChanges && h.truncates:
		clear(h.rows)
		h.send(h.debezium(Record{}, "t", "null", "null"))
		h.repeatable = nil
	case chance < 3 && h.kind == keyedChanges && h.repeats:
		// Debezium sends its last records again after a crash.
		for _, record := range h.repeatable[max(0, len(h.repeatable)-1-h.IntN(6)):] {
			h.append(record)
		}
	case chance < 3 && h.kind != keyedChanges:
		h.deleteUnknownRow()
	case old == nil && h.kind == keylessChanges && h.rows[other] != nil && h.oneIn(3):
		h.set(identity, h.rows[other])
	case old == nil:
		h.set(identity, h.edited(row{id: identity}, 1))
	case chance < 14:
		h.set(identity, nil)
	case chance < 18 && h.hasKey() && h.rows[other] == nil:
		moved := h.edited(*old, 6)
		moved.id = other
		h.set(identity, nil)
		h.set(other, moved)
	default:
		h.set(identity, h.edited(*old, 3))
	}
}

// deleteUnknownRow sends the delete of a row that was never inserted. That must change nothing.
func (h *history) deleteUnknownRow() {
	const unknown = 99
	h.rows[unknown] = h.edited(row{id: unknown}, 1)
	h.set(unknown, nil)
}

// set inserts, updates or deletes a row.
func (h *history) set(identity int, after *row) {
	before := h.rows[identity]
	h.rows[identity] = after
	record := Record{Row: identity, after: after}
	if h.hasKey() {
		record.Key = fmt.Sprintf(`{"id":%d}`, identity)
	}
	operation := "u"
	if before == nil {
		operation = "c"
	} else if after == nil {
		operation = "d"
	}

	switch {
	case h.kind == plainRows:
		record.Value = after.json()
		record.line = record.Value
	case h.kind == keylessChanges:
		record = h.debezium(record, operation, before.json(), after.json())
	case h.kind == upserts && after == nil:
		record.line = `{"op":"d","before":` + record.Key + `}`
	case h.kind == upserts:
		record.Value = after.json()
		record.line = `{"op":"u","after":` + record.Value + `}`
	default:
		record = h.debezium(record, operation, h.claimedOldRow(before, after), h.newRow(before, after))
	}
	h.send(record)
}

// claimedOldRow returns the old row in a message with a key: the true one, none, or one with made-up values.
func (h *history) claimedOldRow(before, after *row) string {
	switch {
	case before == nil || h.oneIn(2):
		return before.json()
	case h.oneIn(3):
		return (&row{id: before.id, k: "0", n: "0", s: `""`, tags: "[]"}).json()
	case after == nil:
		return fmt.Sprintf(`{"id":%d}`, before.id)
	}
	return "null"
}

// newRow returns the new row in a message with a key. PostgreSQL leaves out a large value that has not changed.
func (h *history) newRow(before, after *row) string {
	if !h.omitsUnchangedText || before == nil || after == nil || before.s != after.s || after.s == "null" {
		return after.json()
	}
	sent := *after
	sent.s = `"__debezium_unavailable_value"`
	return sent.json()
}

func (h *history) debezium(record Record, operation, before, after string) Record {
	h.position += 8
	change := fmt.Sprintf(`{"op":%q,"before":%s,"after":%s`, operation, before, after)
	const origin = `,"source":{"connector":"postgresql","ts_ms":%d,"db":"db","schema":"public","table":%q,"lsn":%[1]d}`
	record.Value = change + fmt.Sprintf(origin, h.position, h.Name) + "}"
	record.line = change + "}"
	return record
}

func (h *history) send(record Record) {
	h.repeatable = append(h.repeatable, record)
	h.append(record)
}

func (h *history) append(record Record) {
	h.sent++
	record.number = h.sent
	partition := record.Row % len(h.Records)
	h.Records[partition] = append(h.Records[partition], &record)
}
