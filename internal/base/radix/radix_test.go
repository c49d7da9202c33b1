package radix_test

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"merger/internal/base/radix"
)

func TestEqualKeysKeepTheirOrder(t *testing.T) {
	pairs := []radix.Pair{{Key: 2, Ref: 9}, {Key: math.MaxUint64}, {Key: 2, Ref: 1}, {Key: 0}}
	radix.Sort(pairs, make([]radix.Pair, len(pairs)))
	want := []radix.Pair{{Key: 0}, {Key: 2, Ref: 9}, {Key: 2, Ref: 1}, {Key: math.MaxUint64}}
	if !slices.Equal(pairs, want) {
		t.Errorf("got %v, want %v", pairs, want)
	}
}

func TestSortAgreesWithTheStandardStableSort(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	// Each mask selects the bits in which the keys vary, and so the passes that the sort makes.
	for name, mask := range map[string]uint64{
		"no pass":                 0,
		"one pass":                0x0f,
		"two passes with a gap":   0x8000_0000_0000_0300,
		"a pass for every byte":   math.MaxUint64,
		"three passes, many ties": 0x01_01_01,
	} {
		// Up to 48 pairs are sorted by insertion.
		for _, length := range []int{0, 1, 48, 49, 1000} {
			pairs := make([]radix.Pair, length)
			for i := range pairs {
				pairs[i] = radix.Pair{Key: random.Uint64() & mask, Ref: uint64(i)}
			}
			want := slices.Clone(pairs)
			slices.SortStableFunc(want, func(a, b radix.Pair) int { return cmp.Compare(a.Key, b.Key) })
			radix.Sort(pairs, make([]radix.Pair, length+3))
			if !slices.Equal(pairs, want) {
				t.Errorf("%s: %d pairs are in the wrong order", name, length)
			}
		}
	}
}
