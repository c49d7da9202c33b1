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

// writeIndex writes one half of a page index, and returns where it is in the file.
func (w *Writer) writeIndex(data []byte) (offset int64, length int32) {
	offset = w.out.written
	w.out.write(data)
	return offset, int32(len(data))
}

// writeFooter writes everything that follows the last row group of a Parquet file: the page indexes, which give each
// page's location, minimum and maximum, and then the file's metadata.
func (w *Writer) writeFooter() error {
	// parquet-go does not export its conversion of a schema to Thrift, so the schema is taken from an empty file's
	// footer.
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
		if w.indexes[i].bounds != nil {
			chunk.ColumnIndexOffset, chunk.ColumnIndexLength = w.writeIndex(w.indexes[i].bounds)
		}
	}
	for i, chunk := range chunks {
		chunk.OffsetIndexOffset, chunk.OffsetIndexLength = w.writeIndex(w.indexes[i].offsets)
	}
	data, err := marshal(&footer)
	w.out.write(data)
	w.out.write(append(binary.LittleEndian.AppendUint32(nil, uint32(len(data))), magic...))
	return err
}
