// Package value holds SQL values and rows, as structs while they are worked on and as bytes while they wait.
//
// A Value does not know its type: code that is bound to a column does. Its string may point into a buffer that will be
// reused, so whoever keeps a value beyond the call that gave it must Clone it.
package value

import (
	"math"
	"strings"
	"unsafe"

	"merger/schema"
)

// Value is one SQL value. The zero Value is NULL. Four words is the most that the compiler keeps in registers.
//
//	BOOLEAN, integers   N
//	FLOAT, DOUBLE       N: the bits of a float64
//	DECIMAL             N: the unscaled value, or S (16 bytes, big-endian) when it does not fit
//	text, bytes         S
//	DATE; TIME          N: days since 1970; milliseconds of the day
//	timestamps          N: milliseconds since 1970, and Nanos within the millisecond
//	ARRAY, MAP, ROW     S: see Nest
type Value struct {
	N     int64
	S     string
	Nanos int32
	Valid bool
}

// Cleared is a NULL that was spelt out, in a source whose missing fields mean "keep". Only events hold it.
var Cleared = Value{Nanos: 1}

// Unchanged stands for the stored value, which a change stream has left out. Only events hold it.
var Unchanged = Value{Nanos: 2}

// Given reports whether v is anything but a plain NULL.
func (v Value) Given() bool { return v.Valid || v.Nanos != 0 }

// Stored returns v as a row holds it: Cleared becomes NULL.
func (v Value) Stored() Value {
	if !v.Valid {
		return Value{}
	}
	return v
}

// Int returns an integer, a date, a time, a timestamp in milliseconds or a small decimal.
func Int(n int64) Value { return Value{N: n, Valid: true} }

// Text returns a text or a byte string.
func Text(s string) Value { return Value{S: s, Valid: true} }

// Float returns a DOUBLE, or a FLOAT if f was a float32.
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

// CloneAll returns values that share no memory with the given ones.
func CloneAll(values []Value) []Value {
	clones := make([]Value, len(values))
	for i, v := range values {
		clones[i] = v.Clone()
	}
	return clones
}

// View returns b as a string without copying it. The string is good until b changes.
func View(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

// Bytes returns s as bytes without copying it. They must not be changed.
func Bytes(s string) []byte { return unsafe.Slice(unsafe.StringData(s), len(s)) }

// The types STRING and BYTES.
var (
	StringType = schema.Type{Kind: schema.VarChar, Precision: schema.Unbounded}
	BytesType  = schema.Type{Kind: schema.VarBinary, Precision: schema.Unbounded}
)
