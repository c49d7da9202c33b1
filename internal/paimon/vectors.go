package paimon

import (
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
	vectorMagic       = 1581511376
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

func (f *VectorFile) name() string {
	if f == nil {
		return ""
	}
	return f.Name
}

func (f *VectorFile) ranges() []vectorRange {
	if f == nil || f.Ranges == nil {
		return nil
	}
	return *f.Ranges
}

// ReadVectors returns a bucket's deletion vectors, which are the caller's to change.
func (t *Table) ReadVectors(ctx context.Context, b *Bucket) (Vectors, error) {
	vectors := Vectors{}
	if b.Vectors == nil {
		return vectors, nil
	}
	data, err := t.read(ctx, "index", b.Vectors.Name)
	if err != nil {
		return nil, err
	}
	for _, r := range b.Vectors.ranges() {
		if vectors[r.DataFile], err = parseVector(data, int64(r.Offset), int64(r.Length)); err != nil {
			return nil, t.damaged(err, "index", b.Vectors.Name)
		}
	}
	return vectors, nil
}

func parseVector(data []byte, offset, length int64) (*roaring.Bitmap, error) {
	if offset < 0 || length < 4 || offset+length+8 > int64(len(data)) {
		return nil, errors.New("a deletion vector lies outside the file")
	}
	body, sum := data[offset+4:][:length], binary.BigEndian.Uint32(data[offset+4+length:])
	if binary.BigEndian.Uint32(body) != vectorMagic || crc32.ChecksumIEEE(body) != sum {
		return nil, errors.New("a deletion vector fails its checksum")
	}
	bitmap := roaring.New()
	return bitmap, bitmap.UnmarshalBinary(body[4:])
}

// WriteVectors stores all of a bucket's deletion vectors. It returns nil if there are none.
func (t *Table) WriteVectors(ctx context.Context, id BucketID, vectors Vectors) (*VectorFile, error) {
	if len(vectors) == 0 {
		return nil, nil
	}
	data := []byte{vectorFileVersion}
	var ranges []vectorRange
	for _, name := range slices.Sorted(maps.Keys(vectors)) {
		vectors[name].RunOptimize()
		bitmap, err := vectors[name].ToBytes()
		if err != nil {
			return nil, err
		}
		offset, length := len(data), 4+len(bitmap)
		data = binary.BigEndian.AppendUint32(data, uint32(length))
		data = append(binary.BigEndian.AppendUint32(data, vectorMagic), bitmap...)
		data = binary.BigEndian.AppendUint32(data, crc32.ChecksumIEEE(data[offset+4:]))
		ranges = append(ranges, vectorRange{name, int32(offset), int32(length), new(int64(vectors[name].GetCardinality()))})
	}
	file := &VectorFile{
		Version: indexManifestVersion, Kind: kindAdd, Partition: []byte(id.Partition), Bucket: id.Bucket,
		IndexType: vectorIndexType, Name: newName("index"), Size: int64(len(data)), Count: int64(len(ranges)),
		Ranges: &ranges,
	}
	return file, storage.WriteFile(ctx, t.Store, t.path("index", file.Name), data)
}
