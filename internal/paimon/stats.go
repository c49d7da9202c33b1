package paimon

import (
	"encoding/binary"
	"unicode"
	"unicode/utf8"

	"merger/internal/paimon/datafile"
	"merger/internal/value"
	"merger/schema"
)

// A manifest is a file that lists a table's data files. With each data file, it stores statistics: the bounds of each
// column, which are its minimum and maximum, and the column's number of nulls.

// The lengths to which Paimon truncates the minimum and maximum of a string column. The unit is the code point for
// text, and the byte for binary strings.
const (
	valueBoundUnits = 16
	keyBoundUnits   = 128
)

// makeStats encodes the statistics of the given columns for a manifest. It truncates strings to lengthMax.
//
// Readers skip files by these bounds. So a bound may be too wide, but a bound that is too narrow would hide rows.
func makeStats(fields schema.Fields, columns []int, bounds []datafile.Bounds, lengthMax int) stats {
	low := make([]value.Value, len(fields))
	high := make([]value.Value, len(fields))
	nullCounts := make([]*int64, len(columns))
	for i, column := range columns {
		b := bounds[column]
		kind := fields[column].Type.Kind
		if !kind.IsNested() {
			nullCounts[i] = &b.Nulls
		}
		if fields[column].Type.Blob {
			continue
		}
		if (kind.IsText() || kind.IsBytes()) && b.Min.Valid {
			b.Min.S = truncate(b.Min.S, kind, lengthMax)
			b.Max = roundUp(b.Max.S, kind, lengthMax)
			if !b.Max.Valid {
				continue
			}
		}
		low[column] = b.Min
		high[column] = b.Max
	}
	return stats{appendCountedRow(nil, fields, columns, low), appendCountedRow(nil, fields, columns, high), &nullCounts}
}

// truncate keeps the first code points of a text, or the first bytes of a binary string.
func truncate(s string, kind schema.Kind, units int) string {
	if kind.IsBytes() {
		return s[:min(len(s), units)]
	}
	for at := range s {
		units--
		if units < 0 {
			return s[:at]
		}
	}
	return s
}

// roundUp returns an upper bound for s that has at most the given length. It truncates s, and increments the last code
// point or byte that can be incremented. If there is none, it returns NULL.
func roundUp(s string, kind schema.Kind, units int) value.Value {
	short := truncate(s, kind, units)
	if len(short) == len(s) {
		return value.Text(s)
	}
	for short != "" {
		if kind.IsBytes() {
			last := short[len(short)-1]
			short = short[:len(short)-1]
			if last < 0xff {
				return value.Text(short + string([]byte{last + 1}))
			}
			continue
		}
		last, size := utf8.DecodeLastRuneInString(short)
		short = short[:len(short)-size]
		if last != unicode.ReplacementChar && utf8.ValidRune(last+1) {
			return value.Text(short + string(last+1))
		}
	}
	return value.Value{}
}

// partitionStats returns the statistics of the partition values in a manifest's entries.
func (t *Table) partitionStats(entries []manifestEntry) (stats, error) {
	fields := t.Schema.Fields
	bounds := make([]datafile.Bounds, len(fields))
	for i := range entries {
		values, err := t.PartitionValues(entries[i].bucketID())
		if err != nil {
			return stats{}, err
		}
		for j, column := range t.partitionKey {
			bounds[column].Include(&fields[column].Type, values[j])
		}
	}
	return makeStats(fields, t.partitionKey, bounds, schema.Unbounded), nil
}

// ColumnStats is the minimum, the maximum and the number of nulls of one column in one file. NULL means unknown.
type ColumnStats struct{ Min, Max, Nulls value.Value }

// ColumnStats returns the file's statistics for each of the given columns, converted to that column's type. It needs
// the version of the table's definition that the file was written with. A column that the file lacks counts as null in
// every row.
func (f *DataFile) ColumnStats(written *schema.Table, columns schema.Fields) []ColumnStats {
	inFile := f.Columns(written)
	withStats := inFile
	if f.ValueStatsColumns != nil {
		withStats = pickColumns(written.Fields, *f.ValueStatsColumns)
	}
	positions := withStats.Indexes(withStats.Names())
	minima, minErr := readCountedRow(f.ValueStats.Min, withStats, positions)
	maxima, maxErr := readCountedRow(f.ValueStats.Max, withStats, positions)
	hasBounds := minErr == nil && maxErr == nil && int(binary.BigEndian.Uint32(f.ValueStats.Min)) == len(withStats)
	nullCounts := f.ValueStats.NullCounts
	hasNullCounts := nullCounts != nil && len(*nullCounts) == len(withStats)

	result := make([]ColumnStats, len(columns))
	for i := range columns {
		column := &columns[i]
		at := withStats.IndexOfID(column.ID)
		if inFile.IndexOfID(column.ID) < 0 {
			result[i].Nulls = value.Int(f.Rows)
		} else if at >= 0 && hasNullCounts {
			result[i].Nulls = intOrNull((*nullCounts)[at])
		}
		if at < 0 || !hasBounds || column.Type.Kind.IsNested() {
			continue
		}
		if convert, widens := value.Converter(&withStats[at].Type, &column.Type); widens {
			result[i].Min = convert.Apply(minima[at])
			result[i].Max = convert.Apply(maxima[at])
		}
	}
	return result
}
