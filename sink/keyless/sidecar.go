package keyless

import (
	"context"
	"fmt"

	"merger/engine/dataevolution"
	"merger/internal/paimon"
	"merger/internal/value"
	"merger/schema"
)

// sidecar reads a data file's row sidecar. That is a second copy of the file's rows, stored row by row, in which a few
// rows can be found faster than in Parquet.
type sidecar struct {
	*paimon.SidecarReader
	// written are the file's columns, with the types under which they were written.
	written schema.Fields
	// columns are those that the sidecar fills.
	columns []sidecarColumn
	// values is the row that was read last.
	values []value.Value
}

// sidecarColumn copies one column from a sidecar's row into a batch, the buffer for the rows that are being read.
type sidecarColumn struct {
	// from is the column's place in the sidecar's row.
	from int
	// to is the column's place in the batch's row.
	to int
	// convert turns the written type into the column's present type.
	convert value.Conversion
}

// prefersSidecar reports whether the request selects so few rows that a file's sidecar is the faster way to them.
func (o *openFiles) prefersSidecar(provider dataevolution.Provider) bool {
	if o.selected == nil || o.upgrade != nil || provider.Sidecar() == "" {
		return false
	}
	return o.readOptions.PrefersSidecar(int64(o.selected.GetCardinality()), o.rowRange)
}

// openSidecar has a file's sidecar fill a column.
func (o *openFiles) openSidecar(ctx context.Context, provider dataevolution.Provider, column int) error {
	s := o.sidecars[provider.DataFile]
	if s == nil {
		written := provider.Columns(o.schemas[provider.SchemaID])
		reader, err := o.table.OpenSidecar(ctx, o.rowRange.Bucket, provider.DataFile, written)
		if err != nil {
			return err
		}
		s = &sidecar{SidecarReader: reader, written: written}
		o.sidecars[provider.DataFile] = s
		o.closers = append(o.closers, s)
		o.fillers = append(o.fillers, s.fill)
	}
	field := &o.fields()[column]
	convert, fits := value.Converter(&provider.Written.Type, &field.Type)
	if !fits {
		return fmt.Errorf("another engine has changed the column %s of %s to %s, which could lose data; change it back",
			field.Name, o.table.Location(), field.Type)
	}
	s.columns = append(s.columns, sidecarColumn{from: s.written.IndexOfID(field.ID), to: column, convert: convert})
	return nil
}

// fill fills the sidecar's columns in the rows of a batch that are not skipped.
func (s *sidecar) fill(b *batch) (err error) {
	for i := range b.rows {
		if b.skipped[i] {
			continue
		}
		s.values, err = s.Row(s.values[:0], b.position+int64(i))
		if err != nil {
			return err
		}
		for _, column := range s.columns {
			b.row(i)[column.to] = column.convert.Apply(s.values[column.from].Clone())
		}
	}
	return nil
}
