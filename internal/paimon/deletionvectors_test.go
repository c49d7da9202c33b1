package paimon

import (
	"encoding/binary"
	"hash/crc32"
	"slices"
	"testing"

	"github.com/RoaringBitmap/roaring/v2"
)

// The test computes the checksum itself. Otherwise almost every input would fail there, and never reach the bitmap.
func FuzzParseVector(f *testing.F) {
	bitmap, _ := roaring.BitmapOf(1, 5, 70_000).ToBytes()
	f.Add(slices.Concat(vectorHead32, bitmap), int64(0))
	f.Add(slices.Concat(vectorHead64, bitmap), int64(0))
	f.Fuzz(func(t *testing.T, body []byte, offset int64) {
		data := append(binary.BigEndian.AppendUint32(nil, uint32(len(body))), body...)
		data = binary.BigEndian.AppendUint32(data, crc32.ChecksumIEEE(body))
		if _, err := parseVector(data, offset); err == nil && offset == 0 {
			data[4+len(body)/2]++
			if _, err := parseVector(data, 0); err == nil {
				t.Error("a changed byte is not noticed")
			}
		}
	})
}
