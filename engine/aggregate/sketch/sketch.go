// Package sketch computes unions of the serialised bitmaps and sketches that Paimon's aggregate functions store. It
// reads and writes the same bytes as the Java libraries do. The package has no state, so it is safe for concurrent use.
package sketch

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/datasketches-go/hll"
	"github.com/apache/datasketches-go/theta"
)

// Union returns the serialised union of one or more serialised sets. It fails if a set's bytes are damaged.
type Union func(sets ...[]byte) ([]byte, error)

var (
	// Roaring32 is the Union of Java's RoaringBitmap.
	Roaring32 = recoverPanics(unionRoaring32)
	// Roaring64 is the Union of Java's Roaring64Bitmap.
	Roaring64 = recoverPanics(unionRoaring64)
	// HLL is the Union of the HyperLogLog sketches of Apache DataSketches.
	HLL = recoverPanics(unionHLL)
	// Theta is the Union of the compact theta sketches of Apache DataSketches.
	Theta = recoverPanics(unionTheta)
)

var littleEndian = binary.LittleEndian

// recoverPanics turns a panic into an error. The libraries panic on some damaged bytes, as does an index beyond the end
// of a header that is cut short.
func recoverPanics(union Union) Union {
	return func(sets ...[]byte) (result []byte, err error) {
		defer func() {
			if caught := recover(); caught != nil {
				result = nil
				err = fmt.Errorf("%v", caught)
			}
		}()
		return union(sets...)
	}
}

func unionRoaring32(sets ...[]byte) ([]byte, error) {
	union := roaring.New()
	for _, data := range sets {
		set := roaring.New()
		if _, err := set.ReadFrom(bytes.NewReader(data)); err != nil {
			return nil, err
		}
		if err := set.Validate(); err != nil {
			return nil, err
		}
		union.Or(set)
	}
	union.RunOptimize()
	return union.ToBytes()
}

// unionHLL starts from the last sketch, because Paimon limits the union's precision to that of the last sketch.
func unionHLL(sets ...[]byte) ([]byte, error) {
	if slices.ContainsFunc(sets, hasImpossibleHLLHeader) {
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
	result, err := union.GetResult(hll.TgtHllTypeHll4)
	if err != nil {
		return nil, err
	}
	return result.ToCompactSlice()
}

// hasImpossibleHLLHeader checks the sizes in the header of an HLL sketch. The library allocates memory by these sizes
// without checking them, so a damaged header could exhaust the process's memory.
func hasImpossibleHLLHeader(data []byte) bool {
	const logarithmMax = 21
	headerBytesByMode := [4]int{8, 12, 40, -1} // The modes are list, set and HLL.
	headerBytes := 4 * int(data[0]&0x3f)
	logRegisters := data[3]
	logArraySize := data[4]
	mode := data[7] & 3
	if headerBytes != headerBytesByMode[mode] || logRegisters > logarithmMax || logArraySize > logarithmMax {
		return true
	}
	if headerBytes == 8 {
		return false
	}
	// The longer headers end in the number of entries that follow.
	entries := littleEndian.Uint32(data[headerBytes-4:])
	return int64(entries) > int64(len(data))
}

func unionTheta(sets ...[]byte) ([]byte, error) {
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
	result, err := union.OrderedResult()
	if err != nil {
		return nil, err
	}
	data, err := result.MarshalBinary()
	if err != nil {
		return nil, err
	}
	// A header of more than one word has an unused field, which Java fills with 1.0. It is filled here too, so that the
	// bytes equal Java's.
	if headerWords := data[0]; headerWords > 1 {
		littleEndian.PutUint32(data[12:], math.Float32bits(1))
	}
	return data, nil
}
