// Package value represents SQL values, stored rows, and events, which are rows on their way to a table. It parses,
// formats, compares and converts values, and encodes lists of values as bytes (see cells.go).
//
// A [Value] does not record its type: the code that handles a column knows the column's [schema.Type].
//
// To avoid copying, the string in a Value may point into a buffer that is later reused. Code that keeps a Value after
// the call that received it must call [Value.Clone].
//
// The package has no mutable state, so goroutines may call its functions at the same time.
package value

import (
	"math"
	"strings"
	"unsafe"

	"merger/schema"
)

// Value is one SQL value. The zero Value is NULL. Valid is false for a NULL, and the other fields hold a value as
// follows:
//
//	BOOLEAN             N is 0 or 1
//	integers            N
//	FLOAT, DOUBLE       N has the bits of a float64
//	DECIMAL             N is the unscaled value (1250 for 12.50); if that needs more than 64 bits,
//	                    S has it instead, in 16 bytes of big-endian two's complement
//	text, bytes         S
//	DATE                N is the days since 1970-01-01
//	TIME                N is the milliseconds since midnight
//	timestamps          N is the milliseconds since 1970, and Nanos the nanoseconds within that millisecond
//	ARRAY, MAP, ROW     S has the encoded members; see Nest
//
// The struct must not grow: the compiler keeps structs of up to four fields and four words in registers.
type Value struct {
	N     int64
	S     string
	Nanos int32
	Valid bool
}

// Cleared is a NULL that a source's record, such as a Kafka message, states explicitly, in a source where a missing
// field means "keep the stored value". It occurs only in events, never in stored rows.
var Cleared = Value{Nanos: 1}

// Unchanged is a NULL that means "keep the stored value". A change-data-capture tool sends such a placeholder instead
// of a large value that an update has not touched. It occurs only in events, never in stored rows.
var Unchanged = Value{Nanos: 2}

// Given reports whether v carries information: whether it is a value, Cleared or Unchanged, and not a plain NULL.
func (v Value) Given() bool { return v.Valid || v.Nanos != 0 }

// Stored returns v as a stored row holds it: Cleared and Unchanged become a plain NULL.
func (v Value) Stored() Value {
	if !v.Valid {
		return Value{}
	}
	return v
}

// Int returns a value that is held in N: an integer, a DATE, a TIME, a timestamp in milliseconds or an unscaled
// decimal.
func Int(n int64) Value { return Value{N: n, Valid: true} }

// Text returns a value that is held in S: text or bytes.
func Text(s string) Value { return Value{S: s, Valid: true} }

// Float returns a DOUBLE or a FLOAT. For a FLOAT, f must already be rounded to 32 bits; see Narrow.
func Float(f float64) Value { return Int(int64(math.Float64bits(f))) }

// Bool returns a BOOLEAN.
func Bool(b bool) Value {
	if b {
		return Int(1)
	}
	return Int(0)
}

// Float returns the number that a FLOAT or DOUBLE holds.
func (v Value) Float() float64 { return math.Float64frombits(uint64(v.N)) }

// True reports whether a BOOLEAN is TRUE, as opposed to FALSE or NULL.
func (v Value) True() bool { return v.N != 0 }

// Clone returns a value that shares no memory with v.
func (v Value) Clone() Value {
	v.S = strings.Clone(v.S)
	return v
}

// CloneAll returns a new slice with a clone of each value.
func CloneAll(values []Value) []Value {
	clones := make([]Value, len(values))
	for i, v := range values {
		clones[i] = v.Clone()
	}
	return clones
}

// View returns b as a string without copying it. The string is valid only as long as b does not change.
func View(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

// Bytes returns s as a byte slice without copying it. The caller must not change the bytes.
func Bytes(s string) []byte { return unsafe.Slice(unsafe.StringData(s), len(s)) }

// The types STRING and BYTES.
var (
	StringType = schema.Type{Kind: schema.VarChar, Precision: schema.Unbounded}
	BytesType  = schema.Type{Kind: schema.VarBinary, Precision: schema.Unbounded}
)
