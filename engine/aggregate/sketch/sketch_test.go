package sketch

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"math"
	"slices"
	"testing"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/datasketches-go/hll"
	"github.com/apache/datasketches-go/theta"
)

// formats lists each union with a set that Java has serialised, in base64.
var formats = []struct {
	name     string
	union    Union
	fromJava string
}{
	{"Roaring32", Roaring32, "OjAAAAIAAAAAAAEAAQAAABgAAAAcAAAABQAJAHAR"},
	{"Roaring64", Roaring64, "AQEAAAAAAAAABAAAAAAAAAAAAAAAAAAAAAAAAQAAAP4BAAAAAQICAAAAAQAFAAEAAAAAAAAAAAAAAAAAAAA="},
	{"HLL", HLL, "AgEHDAMIAgB7ZeYINKJhDg=="},
	{"Theta", Theta, "AgMDAAAazJMCAAAAAACAPxX5fcu9hqEFvTJzckaRzBQ="},
}

// must returns the result of a call that is not expected to fail.
func must[T any](result T, err error) T {
	if err != nil {
		panic(err)
	}
	return result
}

func TestJavasBytesComeBackUnchanged(t *testing.T) {
	for _, format := range formats {
		data := must(base64.StdEncoding.DecodeString(format.fromJava))
		if union, err := format.union(data); err != nil || !bytes.Equal(union, data) {
			t.Errorf("%s: %x comes back as %x, with the error %v", format.name, data, union, err)
		}
	}
}

func TestDamagedBytesAreAnError(t *testing.T) {
	for _, format := range formats {
		sound := must(base64.StdEncoding.DecodeString(format.fromJava))
		for _, damaged := range [][]byte{nil, []byte("not a set of any kind"), slices.Clip(sound[:len(sound)-3])} {
			if _, err := format.union(sound, damaged); err == nil {
				t.Errorf("%s takes the bytes %x", format.name, damaged)
			}
		}
	}
}

func TestRoaring32(t *testing.T) {
	data := must(Roaring32(must(roaring.BitmapOf(1, 5).ToBytes()), must(roaring.BitmapOf(5, 70_000).ToBytes())))
	union := roaring.New()
	must(union.FromBuffer(data))
	if got := union.ToArray(); !slices.Equal(got, []uint32{1, 5, 70_000}) {
		t.Errorf("the union is %v", got)
	}
}

func serialise64(values []uint64) []byte {
	set := set64{}
	for _, number := range values {
		key := highBits(binary.BigEndian.AppendUint64(nil, number)[:keyBytes])
		if set[key] == nil {
			set[key] = roaring.New()
		}
		set[key].Add(uint32(number & 0xffff))
	}
	return set.serialise()
}

func parse64(t *testing.T, data []byte) (values []uint64) {
	set := set64{}
	if err := set.addSerialised(data); err != nil {
		t.Fatal(err)
	}
	for key, lowBits := range set {
		high := binary.BigEndian.Uint64(append(key[:], 0, 0))
		for _, low := range lowBits.ToArray() {
			values = append(values, high|uint64(low))
		}
	}
	slices.Sort(values)
	return values
}

// multiples returns the first count multiples of a step, from 0 on.
func multiples(step uint64, count int) (values []uint64) {
	for i := range uint64(count) {
		values = append(values, i*step)
	}
	return values
}

// Each case makes the union take another type of container or of node. The union's inputs are two overlapping parts.
func TestRoaring64(t *testing.T) {
	cases := map[string][]uint64{
		"the empty set":      nil,
		"an array container": {1, 5, 9},
		"a run container":    multiples(1, 5000),
		"a bitmap container": multiples(2, 5000),
		"a node of 4":        multiples(1<<16, 4),
		"a node of 16":       multiples(1<<16, 16),
		"a node of 48":       multiples(1<<16, 48),
		"a node of 256":      multiples(1<<16, 256),
		"a deep tree":        {0, 1 << 16, 1 << 24, 1 << 40, 1 << 63, math.MaxUint64},
	}
	for name, values := range cases {
		lower := serialise64(values[:len(values)*2/3])
		upper := serialise64(values[len(values)/3:])
		if got := parse64(t, must(Roaring64(upper, lower))); !slices.Equal(got, values) {
			t.Errorf("%s: the union has %d values, which are not the %d wanted", name, len(got), len(values))
		}
	}
}

// The two inputs have 6,000 values each, and 2,000 in common.
func TestSketchesEstimateTheDistinctValuesOfTheUnion(t *testing.T) {
	var hllInputs, thetaInputs [][]byte
	for _, first := range []int64{0, 4000} {
		hllSketch := must(hll.NewHllSketch(12, hll.TgtHllTypeHll4))
		thetaSketch := must(theta.NewQuickSelectUpdateSketch())
		for number := first; number < first+6000; number++ {
			_ = hllSketch.UpdateInt64(number)
			_ = thetaSketch.UpdateInt64(number) // It reports an error for each value that the sketch need not keep.
		}
		hllInputs = append(hllInputs, must(hllSketch.ToCompactSlice()))
		thetaInputs = append(thetaInputs, must(thetaSketch.Compact(true).MarshalBinary()))
	}
	estimates := map[string]float64{
		"HLL":   must(must(hll.NewHllSketchFromSlice(must(HLL(hllInputs...)), true)).GetEstimate()),
		"Theta": must(theta.WrapCompactSketch(must(Theta(thetaInputs...)), theta.DefaultSeed)).Estimate(),
	}
	for name, estimate := range estimates {
		if math.Abs(estimate-10_000) > 500 {
			t.Errorf("%s estimates %.0f distinct values, want about 10,000", name, estimate)
		}
	}
}

// FuzzUnions checks that no bytes bring the process down, and that a bitmap is the union of itself with itself.
func FuzzUnions(f *testing.F) {
	for i, format := range formats {
		f.Add(uint8(i), must(base64.StdEncoding.DecodeString(format.fromJava)))
	}
	f.Fuzz(func(t *testing.T, which uint8, data []byte) {
		format := formats[int(which)%len(formats)]
		once, err := format.union(data)
		if err != nil || format.name == "HLL" || format.name == "Theta" {
			return
		}
		// Only Roaring64 has a single encoding for each set.
		twice, err := format.union(once, once)
		if err != nil || (format.name == "Roaring64" && !bytes.Equal(once, twice)) {
			t.Errorf("%x becomes %x, with the error %v", once, twice, err)
		}
	})
}
