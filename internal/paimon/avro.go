package paimon

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"sync"

	"github.com/klauspost/compress/zstd"
	"github.com/twmb/avro"
	"github.com/twmb/avro/ocf"

	"merger/internal/storage"
)

// Manifests, manifest lists and index manifests are the files that list a Paimon table's other files. All three are
// Avro container files. Such a file is a header, followed by blocks of records. The header holds the schema and a
// random 16-byte marker, and each block ends in that marker.

const (
	// blockBytesMax limits the memory that a damaged block can claim. Real blocks are well under a megabyte.
	blockBytesMax = 64 << 20
	// fullBlockBytesMin is the smallest size at which any known writer ends a block and starts another. pypaimon,
	// Paimon's Python library, uses this size. Paimon's Java library and merger use four times as much.
	fullBlockBytesMin = 16_000
	// recordCountKey is the key in the header under which merger stores the number of records in the file.
	recordCountKey = "merger.record-count"

	markerType = `{"type":"fixed","name":"marker","size":16}`
)

var (
	manifestCodec = ocf.NopCloser(ocf.MustZstdCodec(
		[]zstd.EOption{zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithWindowSize(1 << 17)},
		[]zstd.DOption{zstd.WithDecoderMaxMemory(blockBytesMax)}))

	headerSchema = avro.MustParse(record("header", "magic", `{"type":"fixed","name":"magic","size":4}`,
		"meta", `{"type":"map","values":"bytes"}`, "marker", markerType))
	blockSchema = avro.MustParse(record("block", "count", "long", "data", "bytes", "marker", markerType))

	// resolvedSchemas caches the results of resolve. It maps a schemaPair to an *avro.Schema.
	resolvedSchemas sync.Map
)

// avroHeader is the start of an Avro file. Meta holds the schema and the name of the codec.
type avroHeader struct {
	Magic  [4]byte           `avro:"magic"`
	Meta   map[string][]byte `avro:"meta"`
	Marker [16]byte          `avro:"marker"`
}

// avroBlock is one block of an Avro file. Data holds Count records, and may be compressed.
type avroBlock struct {
	Count  int64    `avro:"count"`
	Data   []byte   `avro:"data"`
	Marker [16]byte `avro:"marker"`
}

// schemaPair is the schema that a file was written with, as JSON, and the schema that merger wants to read it with.
type schemaPair struct {
	written string
	wanted  *avro.Schema
}

// writeRecords writes an Avro file in the manifest folder, and returns the file's size. It does not sync that folder:
// Table.Prepare does so, once for the whole commit.
func writeRecords[T any](ctx context.Context, t *Table, name string, layout *avro.Schema, records []T) (int64, error) {
	var data bytes.Buffer
	header := map[string][]byte{recordCountKey: []byte(strconv.Itoa(len(records)))}
	w, err := ocf.NewWriter(&data, layout, ocf.WithCodec(manifestCodec), ocf.WithMetadata(header))
	if err != nil {
		return 0, err
	}
	for i := range records {
		if err := w.Encode(&records[i]); err != nil {
			return 0, err
		}
	}
	if err := w.Close(); err != nil {
		return 0, err
	}
	return int64(data.Len()), storage.WriteUnsynced(ctx, t.Store, t.path("manifest", name), data.Bytes())
}

// recordFile is the content of an Avro file.
type recordFile[T any] struct {
	records []T
	// mayBeTruncated is set if the file might have been truncated unnoticed: its header has no record count, and it
	// ends right after the header or after a block of at least fullBlockBytesMin, which another block may have
	// followed.
	mayBeTruncated bool
}

// readRecords reads an Avro file in the manifest folder. An empty name gives no records. The size is the file's
// expected size, or 0 if that is unknown.
func readRecords[T any](
	ctx context.Context, t *Table, name string, size int64, layout *avro.Schema,
) (recordFile[T], error) {
	if name == "" {
		return recordFile[T]{}, nil
	}
	data, err := t.read(ctx, "manifest", name)
	if err != nil {
		return recordFile[T]{}, err
	}
	if err := checkSize(int64(len(data)), size); err != nil {
		return recordFile[T]{}, t.damaged(err, "manifest", name)
	}
	file, err := parseRecords[T](data, layout)
	if err != nil {
		return recordFile[T]{}, t.damaged(err, "manifest", name)
	}
	return file, nil
}

// parseRecords decodes an Avro file. It reads the blocks itself, because the library's reader parses the schema of
// every file again, which takes many times as long as decoding a manifest's records. The library handles only the files
// with an unusual header or codec.
func parseRecords[T any](data []byte, layout *avro.Schema) (file recordFile[T], err error) {
	file.mayBeTruncated = true
	var header avroHeader
	rest, err := headerSchema.Decode(data, &header)
	codec := cmp.Or(string(header.Meta["avro.codec"]), "null")
	isCompressed := codec != "null"
	if err != nil || string(header.Magic[:]) != "Obj\x01" || (isCompressed && codec != manifestCodec.Name()) {
		file.records, err = parseWithLibrary[T](data, layout)
		return file, err
	}
	reader, err := resolve(schemaPair{string(header.Meta["avro.schema"]), layout})
	if err != nil {
		return file, err
	}
	for len(rest) > 0 {
		var block avroBlock
		rest, err = blockSchema.Decode(rest, &block)
		if err != nil {
			return file, err
		}
		if isCompressed {
			block.Data, err = manifestCodec.Decompress(block.Data)
			if err != nil {
				return file, err
			}
		}
		file.mayBeTruncated = len(block.Data) >= fullBlockBytesMin
		if err := file.decodeBlock(block, header.Marker, reader); err != nil {
			return file, err
		}
	}
	count, hasCount := header.Meta[recordCountKey]
	if !hasCount {
		return file, nil
	}
	file.mayBeTruncated = false
	if string(count) != strconv.Itoa(len(file.records)) {
		return file, fmt.Errorf("it has %d of its %.20s records", len(file.records), count)
	}
	return file, nil
}

// decodeBlock appends the records of a decompressed block to the file's records.
func (f *recordFile[T]) decodeBlock(block avroBlock, marker [16]byte, reader *avro.Schema) (err error) {
	for block.Count > 0 && len(block.Data) > 0 {
		var next T
		block.Data, err = reader.Decode(block.Data, &next)
		if err != nil {
			return err
		}
		f.records = append(f.records, next)
		block.Count--
	}
	if block.Marker != marker || block.Count != 0 || len(block.Data) > 0 {
		return errors.New("a block does not end where it should")
	}
	return nil
}

// resolve returns a schema that decodes records of the written schema into the wanted schema.
func resolve(pair schemaPair) (*avro.Schema, error) {
	if cached, found := resolvedSchemas.Load(pair); found {
		return cached.(*avro.Schema), nil
	}
	var tree any
	if err := json.Unmarshal([]byte(pair.written), &tree); err != nil {
		return nil, err
	}
	text, _ := json.Marshal(withJavaNames(tree, "record", map[string]any{})) // A tree parsed from JSON always encodes.
	written, err := avro.Parse(string(text))
	if err != nil {
		return nil, err
	}
	reader, err := avro.Resolve(written, pair.wanted)
	if err != nil {
		return nil, err
	}
	resolvedSchemas.Store(pair, reader)
	return reader, nil
}

// withJavaNames renames the record types in a schema's JSON tree as Paimon's Java writer names them: by their path, as
// in record__FILE. Avro resolves two record types only if their names match, and pypaimon names them differently from
// Java.
//
// Each new name is also added to newNames, under the old name, because a later field may refer to the renamed type.
func withJavaNames(node any, name string, newNames map[string]any) any {
	switch node := node.(type) {
	case string:
		return cmp.Or(newNames[node], any(node))
	case []any:
		for i := range node {
			node[i] = withJavaNames(node[i], name, newNames)
		}
	case map[string]any:
		if node["type"] == "array" {
			node["items"] = withJavaNames(node["items"], name, newNames)
		}
		fields, isRecord := node["fields"].([]any)
		for _, f := range fields {
			if field, ok := f.(map[string]any); ok {
				field["type"] = withJavaNames(field["type"], fmt.Sprint(name, "_", field["name"]), newNames)
			}
		}
		if isRecord {
			newNames[fmt.Sprint(node["name"])] = name
			node["name"] = name
		}
	}
	return node
}

// parseWithLibrary decodes an Avro file with the library's reader, which is slower but knows more codecs.
func parseWithLibrary[T any](data []byte, layout *avro.Schema) (records []T, err error) {
	r, err := ocf.NewReader(bytes.NewReader(data), ocf.WithReaderSchema(layout))
	if err != nil {
		return nil, err
	}
	defer r.Close()
	for {
		var next T
		err := r.Decode(&next)
		if errors.Is(err, io.EOF) {
			return records, nil
		}
		if err != nil {
			return nil, err
		}
		records = append(records, next)
	}
}
