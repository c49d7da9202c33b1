package datafile

import (
	"slices"
	"strconv"

	"merger/internal/value"
	"merger/schema"
)

// An Iceberg-compatible file is a Parquet data file that the readers of both table formats, Paimon and Iceberg, read
// correctly. Paimon finds columns by name, and Iceberg by field id. Such a file differs from an ordinary data file in
// three ways:
//
//   - Paimon needs a TIME in milliseconds, and Iceberg in microseconds. So a column that contains a TIME is written
//     twice. Paimon's copy has the column's name, unused field ids, and plain integers. Iceberg's copy has an unused
//     name, the real field ids, and microseconds.
//   - Iceberg's Java reader misreads the minimum and maximum of a millisecond timestamp as microseconds, and would
//     skip rows that match a filter. So Parquet's statistics for such a column's chunks omit those two values.
//   - Paimon may give the first column the field id 0, which parquet-go cannot write. That column gets another id.
const (
	// spareIDs is far above any real field id. It is added to the field ids of Paimon's copy of a column.
	spareIDs = 1 << 18
	// microsScale is put in the Scale of a TIME type to mark Iceberg's copy, so that formOf chooses to store the copy
	// in microseconds.
	microsScale = 6
)

// IcebergID returns the id that a field has in Iceberg-compatible files and in Iceberg's metadata.
func IcebergID(id int) int {
	if id == 0 {
		return spareIDs - 1
	}
	return id
}

// MemberID returns the field id that Paimon gives to a member of an ARRAY or a MAP. The sign is -1 for a map's key, and
// 1 for its value or an array's element. The nearest enclosing column or ROW field has the id namedID, and the member
// is depth collections below it, counted from 1.
func MemberID(namedID, depth, sign int) int {
	return memberIDBase + sign*(memberIDStride*namedID+depth)
}

// containsType reports whether matches is true for t, or for any type nested in t.
func containsType(t schema.Type, matches func(schema.Type) bool) bool {
	inMember := func(f schema.Field) bool { return containsType(f.Type, matches) }
	return matches(t) || slices.ContainsFunc(t.Fields, inMember)
}

func isTime(t schema.Type) bool { return t.Kind == schema.Time }

func isMillisTimestamp(t schema.Type) bool { return t.Kind.IsTimestamp() && t.Precision <= 3 }

// SuitsIceberg reports whether an Iceberg-compatible file can hold the type. Timestamps finer than microseconds cannot
// be held, because Paimon needs them in Parquet's type INT96, which does not suit Iceberg's readers.
func SuitsIceberg(t schema.Type) bool {
	return !containsType(t, func(t schema.Type) bool { return formOf(&t) == asInt96 })
}

// replaceTimes returns a copy of a field in which timeType replaces every TIME, and idOffset is added to every field
// id.
func replaceTimes(f schema.Field, timeType schema.Type, idOffset int) schema.Field {
	f.ID = IcebergID(f.ID) + idOffset
	timeType.NotNull = f.Type.NotNull
	if isTime(f.Type) {
		f.Type = timeType
	}
	f.Type.Fields = slices.Clone(f.Type.Fields)
	for i, member := range f.Type.Fields {
		f.Type.Fields[i] = replaceTimes(member, timeType, idOffset)
	}
	return f
}

// icebergColumns returns the columns of an Iceberg-compatible file: the table's columns, followed by Iceberg's copies
// of the columns that contain a TIME. It also returns, for each copy, the position of the original column.
func icebergColumns(columns []schema.Field) (all []schema.Field, copied []int) {
	var copies []schema.Field
	for i, f := range columns {
		forIceberg := replaceTimes(f, schema.Type{Kind: schema.Time, Scale: microsScale}, 0)
		if !containsType(f.Type, isTime) {
			all = append(all, forIceberg)
			continue
		}
		forPaimon := replaceTimes(f, schema.Type{Kind: schema.Int}, spareIDs)
		forIceberg.Name = "_KEY_ICEBERG_" + strconv.Itoa(f.ID) // No column may start with _KEY_.
		all = append(all, forPaimon)
		copies = append(copies, forIceberg)
		copied = append(copied, i)
	}
	return append(all, copies...), copied
}

// writeIcebergCopies adds a row's values to Iceberg's copies of columns.
func (w *Writer) writeIcebergCopies(values []value.Value) {
	for i, column := range w.copiedForIceberg {
		at := w.valuesAt + w.width + i
		t := &w.fields[at].Type
		leaves := w.columns[at]
		switch {
		case t.Kind.IsNested():
			shred(leaves, t, t.NotNull, values[column], 0, levels{})
		case values[column].Valid || t.NotNull:
			leaves[0].add(values[column])
		default:
			leaves[0].definitions = append(leaves[0].definitions, 0)
		}
	}
}

// IsIcebergCompatible reports whether Iceberg's readers would read the current columns correctly from a file that was
// written with older columns. The flag says whether that file was written as an Iceberg-compatible file.
func IsIcebergCompatible(written, current schema.Fields, wasWrittenForIceberg bool) bool {
	// Dropped columns are checked too, because pyiceberg fails on their types even though it does not read them.
	for _, f := range written {
		if !wasWrittenForIceberg && needsIcebergLayout(f) {
			return false
		}
		if at := current.IndexOfID(f.ID); at >= 0 && !icebergPromotes(f.Type, current[at].Type) {
			return false
		}
	}
	return true
}

// needsIcebergLayout reports whether Iceberg's readers would misread the column in an ordinary data file.
func needsIcebergLayout(f schema.Field) bool {
	return f.ID == 0 || !SuitsIceberg(f.Type) || containsType(f.Type, isTime) || isMillisTimestamp(f.Type)
}

// icebergPromotes reports whether Iceberg's type promotion covers a change of a column's type that merger has allowed,
// such as from INT to BIGINT. It does not cover an integer that became a non-integer, a DECIMAL with a new scale, or a
// DATE that became a timestamp.
func icebergPromotes(from, to schema.Type) bool {
	for i, f := range from.Fields {
		at := i
		if from.Kind == schema.Row {
			at = schema.Fields(to.Fields).IndexOfID(f.ID)
		}
		if at >= 0 && !icebergPromotes(f.Type, to.Fields[at].Type) {
			return false
		}
	}
	if from.Kind.IsInteger() {
		return to.Kind.IsInteger()
	}
	return from.Scale == to.Scale && (from.Kind != schema.Date || to.Kind == schema.Date)
}
