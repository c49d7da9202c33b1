package paimon

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"maps"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"

	"merger/internal/storage"
)

// A deletion vector is a bitmap of the positions of the deleted rows in one data file. An index file holds the deletion
// vectors of several data files. The table's index manifest lists the index files, and says where each deletion vector
// is in its file.
//
// An index file starts with a version byte, and then has this for each data file:
//
//	size (4 bytes)  head  a Roaring bitmap in the portable format  CRC-32 of head and bitmap (4)
const (
	vectorIndexType   = "DELETION_VECTORS"
	vectorFileVersion = 1
)

var (
	// vectorHead32 is the head of a deletion vector with 32-bit positions: just a magic number.
	vectorHead32 = binary.BigEndian.AppendUint32(nil, 1581511376)
	// vectorHead64 is the head of a deletion vector with 64-bit positions. That format has one 32-bit bitmap for each
	// value of the positions' high 32 bits. This head is a magic number, a count of one bitmap (8 bytes), and that
	// bitmap's high bits, which are 0 (4 bytes). So it suits only positions below 2^32.
	vectorHead64 = append(binary.LittleEndian.AppendUint32(nil, 1681511377), 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0)
)

// DeletionVectors holds deletion vectors by the name of their data file. A file without deleted rows has no entry.
type DeletionVectors map[string]*roaring.Bitmap

// MarkDeleted marks one row of a data file as deleted.
func (v DeletionVectors) MarkDeleted(file string, position uint32) {
	if v[file] == nil {
		v[file] = roaring.New()
	}
	v[file].Add(position)
}

// MarkAllDeleted marks rows of a data file as deleted, and returns how many of them were not marked before.
func (v DeletionVectors) MarkAllDeleted(file string, positions []uint32) int {
	if len(positions) == 0 {
		return 0
	}
	if v[file] == nil {
		v[file] = roaring.New()
	}
	before := v[file].GetCardinality()
	v[file].AddMany(positions)
	return int(v[file].GetCardinality() - before)
}

func (f *IndexFile) ranges() []vectorRange {
	if f == nil || f.Ranges == nil {
		return nil
	}
	return *f.Ranges
}

// HasDeletionVectorFor reports whether the index file holds the deletion vector of any data file for whose name matches
// returns true.
func (f *IndexFile) HasDeletionVectorFor(matches func(dataFile string) bool) bool {
	return slices.ContainsFunc(f.ranges(), func(r vectorRange) bool { return matches(r.DataFile) })
}

// DeleteIndex removes an index file.
func (t *Table) DeleteIndex(ctx context.Context, f *IndexFile) error {
	return t.Store.Delete(ctx, t.path("index", f.Name))
}

// ReadDeletionVectors reads a bucket's deletion vectors. The caller may change the result.
func (t *Table) ReadDeletionVectors(ctx context.Context, b *Bucket) (DeletionVectors, error) {
	vectors := DeletionVectors{}
	for _, index := range b.indexFiles() {
		if len(index.ranges()) == 0 {
			continue
		}
		store, name, err := t.locateIndex(index)
		if err != nil {
			return nil, err
		}
		data, err := storage.ReadFile(ctx, store, name)
		if err != nil {
			return nil, err
		}
		for _, r := range index.ranges() {
			vectors[r.DataFile], err = parseVector(data, int64(r.Offset))
			if err != nil {
				return nil, damagedError(store.Location(name), err)
			}
		}
	}
	return vectors, nil
}

// parseVector decodes the deletion vector at an offset in an index file.
func parseVector(data []byte, offset int64) (*roaring.Bitmap, error) {
	var length int64
	if offset >= 0 && offset <= int64(len(data))-4 {
		length = int64(binary.BigEndian.Uint32(data[offset:]))
	}
	if length < 4 || offset+length+8 > int64(len(data)) {
		return nil, errors.New("a deletion vector lies outside the file")
	}
	body := data[offset+4:][:length]
	sum := binary.BigEndian.Uint32(data[offset+4+length:])
	if crc32.ChecksumIEEE(body) != sum {
		return nil, errors.New("a deletion vector fails its checksum")
	}
	bitmap := roaring.New()
	for _, head := range [][]byte{vectorHead32, vectorHead64} {
		if rest, found := bytes.CutPrefix(body, head); found {
			return bitmap, bitmap.UnmarshalBinary(rest)
		}
	}
	return nil, errors.New("a deletion vector is of an unknown kind, or marks row positions beyond 2^32")
}

func appendVector(dst, head []byte, vector *roaring.Bitmap) []byte {
	vector.RunOptimize()
	bitmap, _ := vector.ToBytes() // Writing to memory cannot fail.
	dst = binary.BigEndian.AppendUint32(dst, uint32(len(head)+len(bitmap)))
	body := len(dst)
	dst = append(append(dst, head...), bitmap...)
	return binary.BigEndian.AppendUint32(dst, crc32.ChecksumIEEE(dst[body:]))
}

// EncodeDeletionVector64 encodes a deletion vector in the 64-bit format, which Paimon and Iceberg have in common.
func EncodeDeletionVector64(vector *roaring.Bitmap) []byte {
	return appendVector(nil, vectorHead64, vector)
}

// WriteDeletionVectors writes deletion vectors of one bucket to a new index file. If there are none, it returns nil.
func (t *Table) WriteDeletionVectors(ctx context.Context, id BucketID, vectors DeletionVectors) (*IndexFile, error) {
	if len(vectors) == 0 {
		return nil, nil
	}
	data := []byte{vectorFileVersion}
	head := vectorHead32
	// The length in the index manifest excludes the 8 bytes of size and checksum, except in the 64-bit format.
	excludedBytes := 8
	if t.Options.DeletionVectors64 {
		head = vectorHead64
		excludedBytes = 0
	}
	var ranges []vectorRange
	for _, name := range slices.Sorted(maps.Keys(vectors)) {
		offset := len(data)
		data = appendVector(data, head, vectors[name])
		ranges = append(ranges, vectorRange{
			DataFile:    name,
			Offset:      int32(offset),
			Length:      int32(len(data) - offset - excludedBytes),
			Cardinality: new(int64(vectors[name].GetCardinality())),
		})
	}
	file := &IndexFile{
		Version: indexManifestVersion, Kind: kindAdd, Partition: []byte(id.Partition), Bucket: id.Bucket,
		IndexType: vectorIndexType, Name: newName("index"), Size: int64(len(data)), Count: int64(len(ranges)),
		Ranges: &ranges,
	}
	// The file's folder is not synced here. Table.Prepare syncs it when a commit adds the file.
	return file, storage.WriteUnsynced(ctx, t.Store, t.path("index", file.Name), data)
}
