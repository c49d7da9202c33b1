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

// A vector file is a version byte, then per data file: size, magic, a portable Roaring bitmap, CRC-32.
const (
	vectorIndexType   = "DELETION_VECTORS"
	vectorFileVersion = 1
)

var (
	vectorHead = binary.BigEndian.AppendUint32(nil, 1581511376)
	// A vector of 64 bits has another magic, and then says that it has one bitmap, for the positions below 2^32.
	wideVectorHead = append(binary.LittleEndian.AppendUint32(nil, 1681511377), 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0)
)

// Vectors holds the positions of masked rows, by data file name. A file without masked rows has no entry.
type Vectors map[string]*roaring.Bitmap

// Mask masks one row.
func (v Vectors) Mask(file string, position uint32) {
	if v[file] == nil {
		v[file] = roaring.New()
	}
	v[file].Add(position)
}

// MaskAll masks rows, and returns how many were not masked before.
func (v Vectors) MaskAll(file string, positions []uint32) int {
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

// Masks reports whether the file has the vector of one of some data files.
func (f *IndexFile) Masks(among func(dataFile string) bool) bool {
	return slices.ContainsFunc(f.ranges(), func(r vectorRange) bool { return among(r.DataFile) })
}

// DeleteIndex removes an index file.
func (t *Table) DeleteIndex(ctx context.Context, f *IndexFile) error {
	return t.Store.Delete(ctx, t.path("index", f.Name))
}

// ReadVectors returns a bucket's deletion vectors, which are the caller's to change.
func (t *Table) ReadVectors(ctx context.Context, b *Bucket) (Vectors, error) {
	vectors := Vectors{}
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
				return nil, Damaged(store.Location(name), err)
			}
		}
	}
	return vectors, nil
}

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
	for _, head := range [][]byte{vectorHead, wideVectorHead} {
		if rest, found := bytes.CutPrefix(body, head); found {
			return bitmap, bitmap.UnmarshalBinary(rest)
		}
	}
	return nil, errors.New("a deletion vector is of an unknown kind, or masks rows beyond 2^32")
}

func appendVector(dst, head []byte, vector *roaring.Bitmap) []byte {
	vector.RunOptimize()
	bitmap, _ := vector.ToBytes() // It writes only to memory.
	dst = binary.BigEndian.AppendUint32(dst, uint32(len(head)+len(bitmap)))
	body := len(dst)
	dst = append(append(dst, head...), bitmap...)
	return binary.BigEndian.AppendUint32(dst, crc32.ChecksumIEEE(dst[body:]))
}

// WideVector returns a vector in the form of 64 bits, which is also Iceberg's.
func WideVector(vector *roaring.Bitmap) []byte { return appendVector(nil, wideVectorHead, vector) }

// WriteVectors stores deletion vectors of a bucket in one file. It returns nil if there are none.
func (t *Table) WriteVectors(ctx context.Context, id BucketID, vectors Vectors) (*IndexFile, error) {
	if len(vectors) == 0 {
		return nil, nil
	}
	data := []byte{vectorFileVersion}
	head := vectorHead
	framing := 8
	if t.Options.WideVectors {
		head = wideVectorHead
		framing = 0 // Their recorded length includes the size and the checksum.
	}
	var ranges []vectorRange
	for _, name := range slices.Sorted(maps.Keys(vectors)) {
		offset := len(data)
		data = appendVector(data, head, vectors[name])
		ranges = append(ranges, vectorRange{name, int32(offset), int32(len(data) - offset - framing), new(int64(vectors[name].GetCardinality()))})
	}
	file := &IndexFile{
		Version: indexManifestVersion, Kind: kindAdd, Partition: []byte(id.Partition), Bucket: id.Bucket,
		IndexType: vectorIndexType, Name: newName("index"), Size: int64(len(data)), Count: int64(len(ranges)),
		Ranges: &ranges,
	}
	return file, storage.WriteFile(ctx, t.Store, t.path("index", file.Name), data)
}
