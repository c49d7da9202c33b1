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

const (
	// blockBytesMax bounds a block of a manifest. Writers end theirs at well under a megabyte.
	blockBytesMax = 64 << 20
	// fullBlockBytesMin is the least that a writer puts in a block before it starts another. It is pypaimon's; Java's
	// Avro and merger take four times as much.
	fullBlockBytesMin = 16_000
	// recordCountKey, in the header of a file that merger has written, is the number of its records.
	recordCountKey = "merger.record-count"
)

var (
	manifestCodec = ocf.NopCloser(ocf.MustZstdCodec(
		[]zstd.EOption{zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithWindowSize(1 << 17)}, []zstd.DOption{zstd.WithDecoderMaxMemory(blockBytesMax)}))

	// An Avro file is a header, and blocks that each end in the header's marker.
	headerSchema = avro.MustParse(record("header", "magic", `{"type":"fixed","name":"magic","size":4}`,
		"meta", `{"type":"map","values":"bytes"}`, "marker", `{"type":"fixed","name":"marker","size":16}`))
	blockSchema = avro.MustParse(record("block", "count", "long", "data", "bytes", "marker", `{"type":"fixed","name":"marker","size":16}`))

	// resolved holds, by layoutPair, how to read a file's schema as ours.
	resolved sync.Map
)

type layoutPair struct {
	written string
	layout  *avro.Schema
}

// writeRecords stores an Avro file in the manifest folder, and returns its size.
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
	return int64(data.Len()), storage.WriteFile(ctx, t.Store, t.path("manifest", name), data.Bytes())
}

// recordFile is the content of an Avro file.
type recordFile[T any] struct {
	records []T
	// mayBeCut is set if the file does not count its records, and ends after its header or after a full block.
	mayBeCut bool
}

// readRecords reads an Avro file of the manifest folder. No name means no records, and a size of 0 that none is known.
func readRecords[T any](ctx context.Context, t *Table, name string, size int64, layout *avro.Schema) (recordFile[T], error) {
	if name == "" {
		return recordFile[T]{}, nil
	}
	data, err := t.read(ctx, "manifest", name)
	if err != nil {
		return recordFile[T]{}, err
	}
	file, err := parseRecords[T](data, layout)
	if err = cmp.Or(checkSize(int64(len(data)), size), err); err != nil {
		return recordFile[T]{}, t.damaged(err, "manifest", name)
	}
	return file, nil
}

// parseRecords walks the blocks itself. The library's reader parses each file's schema anew, which costs many times
// what a manifest's records do.
func parseRecords[T any](data []byte, layout *avro.Schema) (file recordFile[T], err error) {
	var header struct {
		Magic  [4]byte           `avro:"magic"`
		Meta   map[string][]byte `avro:"meta"`
		Marker [16]byte          `avro:"marker"`
	}
	file.mayBeCut = true
	rest, err := headerSchema.Decode(data, &header)
	codec := cmp.Or(string(header.Meta["avro.codec"]), "null")
	if err != nil || string(header.Magic[:]) != "Obj\x01" || (codec != manifestCodec.Name() && codec != "null") {
		file.records, err = parseWithLibrary[T](data, layout)
		return file, err
	}
	reader, err := resolve(layoutPair{string(header.Meta["avro.schema"]), layout})
	for err == nil && len(rest) > 0 {
		var block struct {
			Count  int64    `avro:"count"`
			Data   []byte   `avro:"data"`
			Marker [16]byte `avro:"marker"`
		}
		rest, err = blockSchema.Decode(rest, &block)
		if err == nil && codec != "null" {
			block.Data, err = manifestCodec.Decompress(block.Data)
		}
		file.mayBeCut = len(block.Data) >= fullBlockBytesMin
		for ; err == nil && block.Count > 0 && len(block.Data) > 0; block.Count-- {
			var next T
			block.Data, err = reader.Decode(block.Data, &next)
			file.records = append(file.records, next)
		}
		if err == nil && (block.Marker != header.Marker || block.Count != 0 || len(block.Data) > 0) {
			err = errors.New("a block does not end where it should")
		}
	}
	if count, counted := header.Meta[recordCountKey]; counted && err == nil {
		file.mayBeCut = false
		if string(count) != strconv.Itoa(len(file.records)) {
			err = fmt.Errorf("it has %d of its %.20s records", len(file.records), count)
		}
	}
	return file, err
}

func resolve(pair layoutPair) (*avro.Schema, error) {
	if known, found := resolved.Load(pair); found {
		return known.(*avro.Schema), nil
	}
	var written any
	if err := json.Unmarshal([]byte(pair.written), &written); err != nil {
		return nil, err
	}
	text, _ := json.Marshal(withJavaNames(written, "record", map[string]any{})) // It has been read from JSON.
	reader, err := avro.Parse(string(text))
	if err == nil {
		reader, err = avro.Resolve(reader, pair.layout)
	}
	if err == nil {
		resolved.Store(pair, reader)
	}
	return reader, err
}

// withJavaNames names each record of a schema after its place, as Paimon's Java writer does. pypaimon has names of its
// own, and Avro resolves only records of the same name.
func withJavaNames(node any, name string, renamed map[string]any) any {
	switch node := node.(type) {
	case string:
		return cmp.Or(renamed[node], any(node))
	case []any:
		for i := range node {
			node[i] = withJavaNames(node[i], name, renamed)
		}
	case map[string]any:
		if node["type"] == "array" {
			node["items"] = withJavaNames(node["items"], name, renamed)
		}
		fields, isRecord := node["fields"].([]any)
		for _, f := range fields {
			if field, is := f.(map[string]any); is {
				field["type"] = withJavaNames(field["type"], fmt.Sprint(name, "_", field["name"]), renamed)
			}
		}
		if isRecord {
			renamed[fmt.Sprint(node["name"])] = name
			node["name"] = name
		}
	}
	return node
}

func parseWithLibrary[T any](data []byte, layout *avro.Schema) (records []T, err error) {
	r, err := ocf.NewReader(bytes.NewReader(data), ocf.WithReaderSchema(layout))
	if err != nil {
		return nil, err
	}
	defer r.Close()
	for {
		var next T
		if err := r.Decode(&next); errors.Is(err, io.EOF) {
			return records, nil
		} else if err != nil {
			return nil, err
		}
		records = append(records, next)
	}
}
