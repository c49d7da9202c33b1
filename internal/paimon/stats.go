package paimon

import (
	"encoding/binary"
	"unicode"
	"unicode/utf8"

	"merger/internal/paimon/datafile"
	"merger/internal/value"
	"merger/schema"
)

// The lengths to which Paimon cuts the bounds of text and bytes.
const (
	valueBoundUnits = 16
	keyBoundUnits   = 128
)

// makeStats encodes the bounds of some columns. Readers skip files by them, so a bound that is too tight loses rows.
func makeStats(fields schema.Fields, columns []int, bounds []datafile.Bounds, units int) stats {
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
			b.Min.S = cutUnits(b.Min.S, kind, units)
			b.Max = roundUp(b.Max.S, kind, units)
			if !b.Max.Valid {
				continue
			}
		}
		low[column] = b.Min
		high[column] = b.Max
	}
	return stats{appendCountedRow(nil, fields, columns, low), appendCountedRow(nil, fields, columns, high), &nullCounts}
}

// cutUnits keeps the first code points of a text, or the first bytes of a byte string.
func cutUnits(s string, kind schema.Kind, units int) string {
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

// roundUp returns a short value that is not below s, or NULL if there is none.
func roundUp(s string, kind schema.Kind, units int) value.Value {
	short := cutUnits(s, kind, units)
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

// Extent is what a file's statistics say of a column. What is NULL is unknown.
type Extent struct{ Min, Max, Nulls value.Value }

// Extents returns those of some columns, given the definition that the file was written under. A column that the file
// lacks is all null.
func (f *DataFile) Extents(written *schema.Table, columns schema.Fields) []Extent {
	held := f.Columns(written)
	described := held
	if f.ValueStatsColumns != nil {
		described = pick(written.Fields, *f.ValueStatsColumns)
	}
	all := described.Indexes(described.Names())
	counts := f.ValueStats.NullCounts
	low, lowErr := readCountedRow(f.ValueStats.Min, described, all)
	high, highErr := readCountedRow(f.ValueStats.Max, described, all)
	sound := lowErr == nil && highErr == nil && int(binary.BigEndian.Uint32(f.ValueStats.Min)) == len(described)
	extents := make([]Extent, len(columns))
	for i := range columns {
		at := described.IndexOfID(columns[i].ID)
		if held.IndexOfID(columns[i].ID) < 0 {
			extents[i].Nulls = value.Int(f.Rows)
		} else if at >= 0 && counts != nil && len(*counts) == len(described) {
			extents[i].Nulls = intOrNull((*counts)[at])
		}
		if at >= 0 && sound && !columns[i].Type.Kind.IsNested() {
			if convert, widens := value.Converter(&described[at].Type, &columns[i].Type); widens {
				extents[i].Min, extents[i].Max = convert.Apply(low[at]), convert.Apply(high[at])
			}
		}
	}
	return extents
}
