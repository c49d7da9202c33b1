package datafile

import (
	"encoding/binary"
	"math"

	"github.com/parquet-go/parquet-go"

	"merger/internal/value"
	"merger/schema"
)

// form is how the values of a type that is not nested are represented in a Parquet file.
type form uint8

// The order of the forms matters, because code compares them with < and <=. For the forms up to asDouble, a Writer
// collects each Value.N as it is, until it encodes the page. For asMicros, it collects one number too, after a
// conversion. The later forms are collected as bytes, already in Parquet's PLAIN encoding.
const (
	asInt64 form = iota
	asInt32
	asBoolean
	asFloat
	asDouble
	// asMicros is a timestamp as an INT64 of microseconds.
	asMicros
	asBytes
	// asInt96 is a timestamp as nanoseconds of the day (8 bytes) and a Julian day (4 bytes).
	asInt96
	// asFixed is a DECIMAL as a big-endian integer of a fixed length.
	asFixed
	// asTimeMicros is a TIME as an INT64 of microseconds.
	asTimeMicros

	// merger reads the following forms from other writers' files, and never writes them.

	asNanos
	asUint32
	asUint64
	asTimeNanos
)

const julianDayOf1970 = 2_440_588

// formOf returns the form in which Paimon writes a type.
func formOf(t *schema.Type) form {
	switch k := t.Kind; {
	case k == schema.Boolean:
		return asBoolean
	case k == schema.Float:
		return asFloat
	case k == schema.Double:
		return asDouble
	case k.IsText(), k.IsBytes():
		return asBytes
	case k == schema.Decimal && t.Precision > value.SmallDigits:
		return asFixed
	case k == schema.Time && t.Scale == microsScale:
		return asTimeMicros
	case k.IsTimestamp() && t.Precision > 6:
		return asInt96
	case k.IsTimestamp() && t.Precision > 3:
		return asMicros
	case k == schema.BigInt, k.IsTimestamp(), k == schema.Decimal && t.Precision > 9:
		return asInt64
	}
	return asInt32
}

// fixedBytes returns the fewest bytes that hold a decimal of the given precision, with its sign.
func fixedBytes(precision int) int { return value.BigPow10(precision).BitLen()/8 + 1 }

func fromMicros(n int64) value.Value {
	millis, rest := value.FloorDiv(n, 1000)
	return value.Value{N: millis, Nanos: int32(rest * 1000), Valid: true}
}

// appendPlain appends one value in Parquet's PLAIN encoding, except that a string gets no length prefix. NULL is
// written as the type's zero value.
func appendPlain(dst []byte, f form, t *schema.Type, v value.Value) []byte {
	le := binary.LittleEndian
	switch f {
	case asInt64, asDouble:
		return le.AppendUint64(dst, uint64(v.N))
	case asInt32:
		return le.AppendUint32(dst, uint32(v.N))
	case asFloat:
		return le.AppendUint32(dst, math.Float32bits(float32(v.Float())))
	case asBoolean:
		return append(dst, byte(v.N))
	case asMicros:
		return le.AppendUint64(dst, uint64(v.Micros()))
	case asTimeMicros:
		return le.AppendUint64(dst, uint64(v.N*1000))
	case asBytes:
		return append(dst, v.S...)
	case asInt96:
		days, millis := value.FloorDiv(v.N, value.MillisPerDay)
		dst = le.AppendUint64(dst, uint64(millis*1e6+int64(v.Nanos)))
		return le.AppendUint32(dst, uint32(days+julianDayOf1970))
	}
	// The form is asFixed.
	wide := v.AppendWide(make([]byte, 0, value.WideBytes))
	return append(dst, wide[value.WideBytes-fixedBytes(t.Precision):]...)
}

// fromParquet converts a value that is not null. A string in the result points into the Parquet page.
func fromParquet(f form, p parquet.Value) value.Value {
	switch f {
	case asInt64:
		return value.Int(p.Int64())
	case asInt32:
		return value.Int(int64(p.Int32()))
	case asBytes:
		return value.Text(value.View(p.ByteArray()))
	case asDouble:
		return value.Float(p.Double())
	case asFloat:
		return value.Float(float64(p.Float()))
	case asBoolean:
		return value.Bool(p.Boolean())
	case asMicros:
		return fromMicros(p.Int64())
	case asNanos:
		millis, rest := value.FloorDiv(p.Int64(), 1e6)
		return value.Value{N: millis, Nanos: int32(rest), Valid: true}
	case asUint32:
		return value.Int(int64(p.Uint32()))
	case asUint64:
		return value.FromWide(binary.BigEndian.AppendUint64([]byte{0}, p.Uint64()))
	case asTimeMicros:
		return value.Int(p.Int64() / 1e3)
	case asTimeNanos:
		return value.Int(p.Int64() / 1e6)
	case asInt96:
		words := p.Int96()
		days := int64(int32(words[2])) - julianDayOf1970
		nanos := int64(words[1])<<32 | int64(words[0])
		return value.Value{N: days*value.MillisPerDay + nanos/1e6, Nanos: int32(nanos % 1e6), Valid: true}
	}
	return value.FromWide(p.ByteArray())
}
