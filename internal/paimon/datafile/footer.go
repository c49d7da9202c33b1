package datafile

import (
	"encoding/binary"
	"io"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
)

const magic = "PAR1"

func marshal(v any) ([]byte, error) { return thrift.Marshal(&thrift.CompactProtocol{}, v) }

// writeThrift writes a structure, and returns its place.
func (w *Writer) writeThrift(v any) (offset int64, length int32, err error) {
	data, err := marshal(v)
	offset = w.out.written
	w.out.write(data)
	return offset, int32(len(data)), err
}

func (w *Writer) writeFooter() (err error) {
	// An empty file of parquet-go's has the schema in the footer's terms.
	layout := fileSchema(w.fields)
	empty := parquet.NewWriter(io.Discard, layout, parquet.WriteBufferSize(0))
	if err := empty.Close(); err != nil {
		return err
	}
	footer := *empty.File().Metadata()
	footer.Version = 1
	footer.NumRows = w.rows
	footer.RowGroups = w.rowGroups

	var chunks []*format.ColumnChunk
	for _, group := range w.rowGroups {
		for i, path := range layout.Columns() {
			column, _ := layout.Lookup(path...)
			chunk := &group.Columns[i]
			chunk.MetaData.PathInSchema = path
			chunk.MetaData.Type = *column.Node.Type().PhysicalType()
			chunks = append(chunks, chunk)
		}
	}
	for i, chunk := range chunks {
		if bounds := w.indexes[i].bounds; bounds != nil && err == nil {
			chunk.ColumnIndexOffset, chunk.ColumnIndexLength, err = w.writeThrift(bounds)
		}
	}
	for i, chunk := range chunks {
		if err == nil {
			chunk.OffsetIndexOffset, chunk.OffsetIndexLength, err = w.writeThrift(&w.indexes[i].offsets)
		}
	}
	if err != nil {
		return err
	}
	_, length, err := w.writeThrift(&footer)
	w.out.write(append(binary.LittleEndian.AppendUint32(nil, uint32(length)), magic...))
	return err
}
