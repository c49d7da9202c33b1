package datafile

import (
	"slices"
	"strconv"

	"merger/internal/value"
	"merger/schema"
)

// A shared file is one that Iceberg's readers get right too. They find columns by id, and Paimon's by name.
//
//   - Paimon needs a TIME in milliseconds and Iceberg in microseconds, so a column that holds one has a twin. Paimon's
//     keeps the name, as plain integers under spare ids. The twin has the ids, under a spare name.
//   - Iceberg's Java filters take the bounds of timestamps in milliseconds for microseconds, so their chunks state none.
//   - The id 0, which Paimon gives to a first column, cannot be written.
const (
	spareIDs = 1 << 18
	// microsScale marks the type of a twin's TIME.
	microsScale = 6
)

// SharedID returns the id that a field has in shared files.
func SharedID(id int) int {
	if id == 0 {
		return spareIDs - 1
	}
	return id
}

// MemberID returns the id of an element or a value (sign 1) or a key (sign -1), at a depth from 1 below a named field.
func MemberID(namedID, depth, sign int) int {
	return memberIDBase + sign*(memberIDStride*namedID+depth)
}

// holds reports whether a type, or one inside it, meets a condition.
func holds(t schema.Type, meets func(schema.Type) bool) bool {
	return meets(t) || slices.ContainsFunc(t.Fields, func(f schema.Field) bool { return holds(f.Type, meets) })
}

func isTime(t schema.Type) bool { return t.Kind == schema.Time }

func isInMillis(t schema.Type) bool { return t.Kind.IsTimestamp() && t.Precision <= 3 }

// CanShare reports whether a type has a form that suits the readers of both formats.
func CanShare(t schema.Type) bool {
	return !holds(t, func(t schema.Type) bool { return formOf(&t) == asInt96 })
}

// restated returns a field with another type for each TIME, and its ids raised by a number.
func restated(f schema.Field, time schema.Type, raise int) schema.Field {
	f.ID = SharedID(f.ID) + raise
	time.NotNull = f.Type.NotNull
	if isTime(f.Type) {
		f.Type = time
	}
	f.Type.Fields = slices.Clone(f.Type.Fields)
	for i, member := range f.Type.Fields {
		f.Type.Fields[i] = restated(member, time, raise)
	}
	return f
}

// share returns a shared file's columns, with the twins at the end, and which column each twin repeats.
func share(columns []schema.Field) (shared []schema.Field, twinned []int) {
	var twins []schema.Field
	for i, f := range columns {
		twin := restated(f, schema.Type{Kind: schema.Time, Scale: microsScale}, 0)
		if !holds(f.Type, isTime) {
			shared = append(shared, twin)
			continue
		}
		twin.Name = "_KEY_ICEBERG_" + strconv.Itoa(f.ID) // No column can have a name that starts with _KEY_.
		shared = append(shared, restated(f, schema.Type{Kind: schema.Int}, spareIDs))
		twins = append(twins, twin)
		twinned = append(twinned, i)
	}
	return append(shared, twins...), twinned
}

func (w *Writer) writeTwins(values []value.Value) {
	for i, column := range w.twinned {
		at := w.valuesAt + w.width + i
		t := &w.fields[at].Type
		leaves := w.columns[at]
		if t.Kind.IsNested() {
			shred(leaves, t, t.NotNull, values[column], 0, levels{})
		} else if values[column].Valid || t.NotNull {
			leaves[0].add(values[column])
		} else {
			leaves[0].definitions = append(leaves[0].definitions, 0)
		}
	}
}

// IsShareable reports whether Iceberg's readers get today's columns right in a file that was written with others.
func IsShareable(written, now schema.Fields, writtenShared bool) bool {
	for _, f := range written {
		// pyiceberg also fails on the type of a column that has been dropped.
		if !writtenShared && (f.ID == 0 || !CanShare(f.Type) || holds(f.Type, isTime) || isInMillis(f.Type)) {
			return false
		}
		if at := now.IndexOfID(f.ID); at >= 0 && !promotes(f.Type, now[at].Type) {
			return false
		}
	}
	return true
}

// promotes reports whether Iceberg reads values of one type as another, which the first has been widened to.
func promotes(from, to schema.Type) bool {
	for i, f := range from.Fields {
		if from.Kind == schema.Row {
			i = schema.Fields(to.Fields).IndexOfID(f.ID)
		}
		if i >= 0 && !promotes(f.Type, to.Fields[i].Type) {
			return false
		}
	}
	if from.Kind.IsInteger() {
		return to.Kind.IsInteger()
	}
	return from.Scale == to.Scale && (from.Kind != schema.Date || to.Kind == schema.Date)
}
