package datafile

import (
	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/deprecated"

	"merger/internal/value"
	"merger/schema"
)

// form is how Paimon stores an atomic type.
type form uint8

const (
	asInt64 form = iota
	asInt32
	asBytes
	asDouble
	asFloat
	asBoolean
	asMicros
	asInt96
	asFixed
)

const julianDayOf1970 = 2_440_588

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

// toParquet converts a value of an atomic type. NULL gives the type's zero.
func toParquet(f form, t *schema.Type, v value.Value) parquet.Value {
	switch f {
	case asInt64:
		return parquet.Int64Value(v.N)
	case asInt32:
		return parquet.Int32Value(int32(v.N))
	case asBytes:
		return parquet.ByteArrayValue(value.Bytes(v.S))
	case asDouble:
		return parquet.DoubleValue(v.Float())
	case asFloat:
		return parquet.FloatValue(float32(v.Float()))
	case asBoolean:
		return parquet.BooleanValue(v.True())
	case asMicros:
		return parquet.Int64Value(v.N*1000 + int64(v.Nanos)/1000)
	case asInt96:
		days, millis := value.FloorDiv(v.N, value.MillisPerDay)
		nanos := millis*1e6 + int64(v.Nanos)
		return parquet.Int96Value(deprecated.Int96{uint32(nanos), uint32(nanos >> 32), uint32(days + julianDayOf1970)})
	}
	return parquet.FixedLenByteArrayValue(v.AppendWide(nil)[value.WideBytes-fixedBytes(t.Precision):])
}

// fromParquet converts a value that is not null. Bytes are not copied.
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
		millis, micros := value.FloorDiv(p.Int64(), 1000)
		return value.Value{N: millis, Nanos: int32(micros * 1000), Valid: true}
	case asInt96:
		words := p.Int96()
		days, nanos := int64(int32(words[2]))-julianDayOf1970, int64(words[1])<<32|int64(words[0])
		return value.Value{N: days*value.MillisPerDay + nanos/1e6, Nanos: int32(nanos % 1e6), Valid: true}
	}
	return value.FromWide(p.ByteArray())
}
