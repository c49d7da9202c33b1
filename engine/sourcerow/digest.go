package sourcerow

import (
	"github.com/cespare/xxhash/v2"

	"merger/internal/value"
)

// Digest returns a hash of a source's row that is never 0. Pass only the columns that the database has sent. Old may be
// nil, and otherwise supplies the values that the row has as value.Unchanged. Digests are stored, so they must not
// change.
func Digest(row, old []value.Value) uint32 {
	var sum uint64
	for column, v := range row {
		if old != nil && v == value.Unchanged {
			v = old[column]
		}
		if !v.Valid {
			continue
		}
		cell := uint64(v.N) + uint64(v.Nanos)<<32
		if v.S != "" {
			cell = xxhash.Sum64String(v.S)
		}
		sum = mix(mix(sum+uint64(column)+1) ^ cell)
	}
	return max(1, uint32(sum))
}

// mix spreads every bit of a number over all bits of the result.
func mix(n uint64) uint64 {
	const odd = 0x9e3779b97f4a7c15
	n = (n ^ n>>32) * odd
	return n ^ n>>29
}
