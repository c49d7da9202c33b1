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

const (
	// parquetBatchRows is how many rows are read from the file's columns at a time.
	parquetBatchRows = 64
	// typeHashBytes is the length of the hash that starts each record.
	typeHashBytes = 4
)

// newParquet builds the parquet format, which reads whole files.
//
// The rest of a job works on records, which are byte strings. It may store a bad record as a dead letter, and decode
// those bytes again later (a replay). So each Parquet row is first encoded as a record: a hash of the source table's
// column names and types, followed by the row's values. The values carry no names, so the hash makes a replay fail if
// the columns have changed meanwhile.
func newParquet(r *option.Reader, spec Spec) *Format {
	r.Enum("utc-timezone", "true")
	rowType := schema.Type{Kind: schema.Row, Fields: spec.Fields}
	hash := binary.LittleEndian.AppendUint32(nil, uint32(xxhash.Sum64String(rowType.String())))
	return &Format{
		NewDecoder: func(Hooks) Decoder {
			return &parquetDecoder{string(hash), spec.Fields, Change{Row: make([]value.Value, len(spec.Fields))}}
		},
		Unpack: func(file storage.File, path string, firstRow int64) (source.Rows, error) {
			return openParquet(file, path, firstRow, spec.Fields, hash)
		},
	}
}

// parquetFile implements source.Rows. It encodes the rows of a Parquet file as records.
type parquetFile struct {
	*datafile.Columns
	typeHash []byte
	// missing names the source's columns that the file lacks.
	missing []string
	// cells is the buffer for one batch of rows, laid out row after row.
	cells []value.Value
	// ready is the part of cells that AppendNext has not returned yet.
	ready []value.Value
	// width is the number of cells in a row.
	width int
	// rowsLeft counts the rows that have not been read into cells yet.
	rowsLeft int64
}

// openParquet opens a file for reading the given columns, starting at the row with the index firstRow.
func openParquet(
	file storage.File, path string, firstRow int64, fields schema.Fields, typeHash []byte,
) (source.Rows, error) {
	columns, err := datafile.OpenColumns(file, path, firstRow)
	if err != nil {
		return nil, err
	}
	f := &parquetFile{
		Columns:  columns,
		typeHash: typeHash,
		cells:    make([]value.Value, parquetBatchRows*len(fields)),
		width:    len(fields),
		rowsLeft: columns.Rows() - firstRow,
	}
	hasAny := false
	for i := range fields {
		stored, missing, err := columns.Match(fields, i)
		if err != nil {
			return nil, err
		}
		if stored != nil {
			if err := columns.Want(stored, stored, i); err != nil {
				return nil, err
			}
			hasAny = true
		}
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
		rows := int(min(parquetBatchRows, f.rowsLeft))
		if err := f.Fill(f.cells, f.width, rows); err != nil {
			return dst, err
		}
		f.ready = f.cells[:rows*f.width]
		f.rowsLeft -= int64(rows)
	}
	row := f.ready[:f.width]
	f.ready = f.ready[f.width:]
	return value.AppendCells(append(dst, f.typeHash...), row), nil
}

// parquetDecoder decodes the records that a parquetFile has made.
type parquetDecoder struct {
	typeHash string
	fields   schema.Fields
	change   Change
}

var errParquetColumnsChanged = errors.New("the source's columns have changed since the row was read from Parquet; " +
	"to replay the row, declare the earlier columns again")

func (d *parquetDecoder) Decode(message []byte, emit func(*Change) error) error {
	if len(message) < typeHashBytes || string(message[:typeHashBytes]) != d.typeHash {
		return errParquetColumnsChanged
	}
	if ok := value.DecodeCells(message[typeHashBytes:], d.change.Row); !ok {
		return errParquetColumnsChanged
	}
	for i := range d.fields {
		if err := checkValue(d.change.Row[i], &d.fields[i].Type); err != nil {
			return prependPath(d.fields[i].Name, err)
		}
	}
	return emit(&d.change)
}

// checkValue rejects values that Parquet can store but merger's types do not allow: strings that are not UTF-8, and
// dates outside the years 0000 to 9999. It also checks nested values.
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

// needsCheck reports whether a type contains anything that checkValue could reject. Large arrays of numbers are thus
// not walked.
func needsCheck(t *schema.Type) bool {
	for i := range t.Fields {
		if needsCheck(t.Member(i)) {
			return true
		}
	}
	return t.Kind.IsText() || t.Kind == schema.Date || t.Kind.IsTimestamp()
}
