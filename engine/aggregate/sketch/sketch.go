// Package sketch unites the serialised bitmaps and sketches of Paimon's aggregate functions, in bytes that Java reads.
package sketch

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/datasketches-go/hll"
	"github.com/apache/datasketches-go/theta"
)

// Union unites one or more serialised sets.
type Union func(sets ...[]byte) ([]byte, error)

// The unions.
var (
	Roaring32 = guarded(uniteRoaring32)
	Roaring64 = guarded(uniteRoaring64)
	HLL       = guarded(uniteHLL)
	Theta     = guarded(uniteTheta)
)

// guarded turns a library's panic on damaged bytes into an error.
func guarded(unite Union) Union {
	return func(sets ...[]byte) (united []byte, err error) {
		defer func() {
			if caught := recover(); caught != nil {
				united = nil
				err = fmt.Errorf("%v", caught)
			}
		}()
		return unite(sets...)
	}
}

func uniteRoaring32(sets ...[]byte) ([]byte, error) {
	all := roaring.New()
	for _, data := range sets {
		set := roaring.New()
		if _, err := set.ReadFrom(bytes.NewReader(data)); err != nil {
			return nil, err
		}
		if err := set.Validate(); err != nil {
			return nil, err
		}
		all.Or(set)
	}
	all.RunOptimize()
	return all.ToBytes()
}

// uniteHLL starts from the last set, whose precision Paimon takes as the limit.
func uniteHLL(sets ...[]byte) ([]byte, error) {
	if slices.ContainsFunc(sets, isOversized) {
		return nil, errors.New("its header states impossible sizes")
	}
	last := len(sets) - 1
	union, err := hll.NewUnionFromSlice(sets[last])
	if err != nil {
		return nil, err
	}
	for _, data := range sets[:last] {
		set, err := hll.NewHllSketchFromSlice(data, true)
		if err != nil {
			return nil, err
		}
		if err := union.UpdateSketch(set); err != nil {
			return nil, err
		}
	}
	united, err := union.GetResult(hll.TgtHllTypeHll4)
	if err != nil {
		return nil, err
	}
	return united.ToCompactSlice()
}

// isOversized checks an HLL header, by which the library allocates unchecked. Its first byte gives its length, which
// must fit the mode in its eighth. The fourth and fifth are powers of two, and a longer header ends in a count of entries.
func isOversized(data []byte) bool {
	const powerMax = 21
	header := 4 * int(data[0]&0x3f)
	return header != [4]int{8, 12, 40, -1}[data[7]&3] || data[3] > powerMax || data[4] > powerMax ||
		(header > 8 && int64(le.Uint32(data[header-4:])) > int64(len(data)))
}

func uniteTheta(sets ...[]byte) ([]byte, error) {
	union, err := theta.NewUnion()
	if err != nil {
		return nil, err
	}
	for _, data := range sets {
		if version := data[1]; version > 3 {
			return nil, fmt.Errorf("it has serial version %d, and Paimon reads up to 3", version)
		}
		set, err := theta.WrapCompactSketch(data, theta.DefaultSeed)
		if err != nil {
			return nil, err
		}
		if err := union.Update(set); err != nil {
			return nil, err
		}
	}
	united, err := union.OrderedResult()
	if err != nil {
		return nil, err
	}
	data, err := united.MarshalBinary()
	// Java fills an unused field of the longer headers with 1.0. Doing likewise keeps the bytes equal.
	if err == nil && data[0] > 1 {
		le.PutUint32(data[12:], math.Float32bits(1))
	}
	return data, err
}
