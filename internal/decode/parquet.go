package decode

import (
	"encoding/binary"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/cespare/xxhash/v2"

	"merger/internal/base/option"
	"merger/internal/paimon/datafile"
	"merger/internal/source"
	"merger/internal/storage"
	"merger/internal/value"
	"merger/schema"
)

// A Parquet file has no records of its own, so each row is made one: a hash of the source's types, and then its cells. The
// hash keeps a dead letter from being replayed into other columns.
const (
	parquetRows   = 64
	typeHashBytes = 4
)

func newParquet(r *option.Reader, spec Spec) *Format {
	r.Enum("utc-timezone", "true")
	hash := binary.LittleEndian.AppendUint32(nil, uint32(xxhash.Sum64String(schema.Type{Kind: schema.Row, Fields: spec.Fields}.String())))
	return &Format{
		NewDecoder: func(Hooks) Decoder {
			return &parquetDecoder{string(hash), spec.Fields, Change{Row: make([]value.Value, len(spec.Fields))}}
		},
		Unpack: func(file storage.File, path string, firstRow int64) (source.Rows, error) {
			return openParquet(file, path, firstRow, spec.Fields, hash)
		},
	}
}

type parquetFile struct {
	*datafile.Columns
	hash    []byte
	missing []string
	// cells is a batch of rows, of which ready is what has not been returned.
	cells, ready []value.Value
	width        int
	left         int64
}

func openParquet(file storage.File, path string, firstRow int64, fields schema.Fields, hash []byte) (source.Rows, error) {
	columns, err := datafile.OpenColumns(file, path, firstRow)
	if err != nil {
		return nil, err
	}
	f := &parquetFile{Columns: columns, hash: hash, cells: make([]value.Value, parquetRows*len(fields)), width: len(fields), left: columns.Rows() - firstRow}
	hasAny := false
	for i := range fields {
		stored, missing, err := columns.Match(fields, i)
		if err == nil && stored != nil {
			err = columns.Want(stored, stored, i)
		}
		if err != nil {
			return nil, err
		}
		hasAny = hasAny || stored != nil
		f.missing = append(f.missing, missing...)
	}
	if !hasAny && len(fields) > 0 && columns.Rows() > 0 {
		return nil, fmt.Errorf("%s has none of the source's columns %s; correct their names, or move the file away",
			path, strings.Join(f.missing, ", "))
	}
	return f, nil
}

func (f *parquetFile) Missing() []string { return f.missing }

func (f *parquetFile) AppendNext(dst []byte) ([]byte, error) {
	if len(f.ready) == 0 {
		rows := int(min(parquetRows, f.left))
		if err := f.Fill(f.cells, f.width, rows); err != nil {
			return dst, err
		}
		f.ready = f.cells[:rows*f.width]
		f.left -= int64(rows)
	}
	row := f.ready[:f.width]
	f.ready = f.ready[f.width:]
	return value.AppendCells(append(dst, f.hash...), row), nil
}

type parquetDecoder struct {
	hash   string
	fields schema.Fields
	change Change
}

func (d *parquetDecoder) Decode(message []byte, emit func(*Change) error) error {
	if len(message) < typeHashBytes || string(message[:typeHashBytes]) != d.hash || !value.DecodeCells(message[typeHashBytes:], d.change.Row) {
		return errors.New("the row was read from Parquet under other columns than the source has now; declare those again to replay it")
	}
	for i := range d.fields {
		if err := checkValue(d.change.Row[i], &d.fields[i].Type); err != nil {
			return within(d.fields[i].Name, err)
		}
	}
	return emit(&d.change)
}

// checkValue refuses what Parquet can hold and the value's type cannot, at any depth.
func checkValue(v value.Value, t *schema.Type) error {
	switch k := t.Kind; {
	case !v.Valid:
	case k.IsText() && !utf8.ValidString(v.S):
		return &fieldError{cause: value.Excerpt(v.S) + " is not UTF-8; declare it as BYTES"}
	case k == schema.Date:
		return checkDay(v.N)
	case k.IsTimestamp():
		day, _ := value.FloorDiv(v.N, value.MillisPerDay)
		return checkDay(day)
	case k.IsNested() && needsCheck(t):
		for i, member := range v.Members(nil) {
			if err := checkValue(member, t.Member(i)); err != nil {
				return err
			}
		}
	}
	return nil
}

func checkDay(day int64) error {
	if day < value.FirstDay || day > value.LastDay {
		return &fieldError{cause: fmt.Sprintf(
			"the value is %d days from 1970, outside the years 0000 to 9999; correct the data", day)}
	}
	return nil
}

// needsCheck spares large arrays of numbers a walk.
func needsCheck(t *schema.Type) bool {
	for i := range t.Fields {
		if needsCheck(t.Member(i)) {
			return true
		}
	}
	return t.Kind.IsText() || t.Kind == schema.Date || t.Kind.IsTimestamp()
}
