// Package schema describes the types of columns and the definitions of tables, as Flink SQL and Paimon have them.
//
// The types here are plain data. Copies share their slices and maps, so do not change a value that has been handed to
// other code. Goroutines may read one value at the same time.
package schema

import (
	"fmt"
	"math"
	"slices"
	"strings"
)

// Kind is a SQL type without its parameters: DECIMAL rather than DECIMAL(10, 2).
type Kind uint8

// The kinds of type. Null is the type of a bare NULL, and no column has it.
const (
	Null Kind = iota
	Boolean
	TinyInt
	SmallInt
	Int
	BigInt
	Float
	Double
	Decimal
	Char
	VarChar
	Binary
	VarBinary
	Date
	Time
	Timestamp
	TimestampLTZ
	Array
	Map
	Row
)

// Unbounded is the Precision of STRING and BYTES, which are VARCHAR and VARBINARY of the greatest length.
const Unbounded = math.MaxInt32

var kindNames = [...]string{
	"NULL", "BOOLEAN", "TINYINT", "SMALLINT", "INT", "BIGINT", "FLOAT", "DOUBLE", "DECIMAL", "CHAR", "VARCHAR",
	"BINARY", "VARBINARY", "DATE", "TIME", "TIMESTAMP", "TIMESTAMP_LTZ", "ARRAY", "MAP", "ROW",
}

// String returns the kind's name in SQL.
func (k Kind) String() string { return kindNames[k] }

// IsInteger reports whether k is TINYINT, SMALLINT, INT or BIGINT.
func (k Kind) IsInteger() bool { return k >= TinyInt && k <= BigInt }

// IsFloat reports whether k is FLOAT or DOUBLE.
func (k Kind) IsFloat() bool { return k == Float || k == Double }

// IsNumber reports whether k is an integer, a float or DECIMAL.
func (k Kind) IsNumber() bool { return k >= TinyInt && k <= Decimal }

// IsText reports whether k is CHAR or VARCHAR.
func (k Kind) IsText() bool { return k == Char || k == VarChar }

// IsBytes reports whether k is BINARY or VARBINARY.
func (k Kind) IsBytes() bool { return k == Binary || k == VarBinary }

// IsTimestamp reports whether k is TIMESTAMP or TIMESTAMP_LTZ.
func (k Kind) IsTimestamp() bool { return k == Timestamp || k == TimestampLTZ }

// IsNested reports whether k is ARRAY, MAP or ROW.
func (k Kind) IsNested() bool { return k == Array || k == Map || k == Row }

// Type is a SQL type.
type Type struct {
	Kind    Kind
	NotNull bool
	// Precision is the first parameter of the type: the number of digits of a DECIMAL, the length of text or bytes, the
	// number of fraction digits of a TIME or a timestamp, or the length of a VECTOR. A VECTOR has the kind Array, and a
	// plain ARRAY has the Precision 0.
	Precision int
	// Scale is the number of digits after the point of a DECIMAL.
	Scale int
	// Fields describes the members of a nested type. A ROW has one Field for each of its fields, an ARRAY has one for
	// its element, and a MAP has two for its key and its value.
	Fields []Field
	// Blob turns BYTES into BLOB. Paimon stores the values of a BLOB in blob files, apart from the other columns.
	Blob bool
}

// Field is a column or a member of a nested type.
type Field struct {
	// ID identifies a column or a field of a ROW within its table, and stays the same when the field is renamed. It is
	// unused for the element of an ARRAY and for the key and value of a MAP.
	ID      int
	Name    string
	Type    Type
	Comment string
	// Default is the column's default value as text, or nil. When a row is written with a NULL in the column, the
	// default is stored instead.
	Default *string
}

// ArrayOf returns ARRAY<element>.
func ArrayOf(element Type) Type {
	return Type{Kind: Array, Fields: []Field{{Name: "element", Type: element}}}
}

// VectorOf returns VECTOR<element, length>.
func VectorOf(element Type, length int) Type {
	t := ArrayOf(element)
	t.Precision = length
	return t
}

// IsVector reports whether t is a VECTOR, which is an ARRAY of a fixed length.
func (t Type) IsVector() bool { return t.Kind == Array && t.Precision > 0 }

// HasBlob reports whether t is a BLOB, or is a nested type that contains a BLOB.
func (t Type) HasBlob() bool {
	return t.Blob || slices.ContainsFunc(t.Fields, func(f Field) bool { return f.Type.HasBlob() })
}

// MapOf returns MAP<key, value>.
func MapOf(key, value Type) Type {
	return Type{Kind: Map, Fields: []Field{{Name: "key", Type: key}, {Name: "value", Type: value}}}
}

// Member returns the type of the i-th member of a value of the nested type t. The members of a map are its keys and
// values in turn, so an even i gives the key's type.
func (t *Type) Member(i int) *Type { return &t.Fields[i%len(t.Fields)].Type }

// Nullable returns t without its outermost NOT NULL.
func (t Type) Nullable() Type {
	t.NotNull = false
	return t
}

// Equal reports whether two types are the same in SQL. It compares NOT NULL and the names of fields, and ignores the
// ids, comments and defaults of fields.
func (t Type) Equal(other Type) bool {
	sameField := func(a, b Field) bool { return a.Name == b.Name && a.Type.Equal(b.Type) }
	return t.Kind == other.Kind && t.NotNull == other.NotNull && t.Blob == other.Blob &&
		t.Precision == other.Precision && t.Scale == other.Scale &&
		slices.EqualFunc(t.Fields, other.Fields, sameField)
}

// String returns the type in the syntax of Flink SQL.
func (t Type) String() string {
	text := t.Kind.String()
	switch {
	case t.Blob:
		text = "BLOB"
	case t.IsVector():
		text = fmt.Sprintf("VECTOR<%s, %d>", t.Fields[0].Type, t.Precision)
	case t.Kind == VarChar && t.Precision == Unbounded:
		text = "STRING"
	case t.Kind == VarBinary && t.Precision == Unbounded:
		text = "BYTES"
	case t.Kind == Decimal:
		text = fmt.Sprintf("DECIMAL(%d, %d)", t.Precision, t.Scale)
	case t.Kind.IsText(), t.Kind.IsBytes(), t.Kind.IsTimestamp(), t.Kind == Time:
		text = fmt.Sprintf("%s(%d)", text, t.Precision)
	case t.Kind.IsNested():
		members := make([]string, len(t.Fields))
		for i, f := range t.Fields {
			members[i] = f.Type.String()
			if t.Kind == Row {
				members[i] = "`" + strings.ReplaceAll(f.Name, "`", "``") + "` " + members[i]
			}
		}
		text += "<" + strings.Join(members, ", ") + ">"
	}
	if t.NotNull {
		text += " NOT NULL"
	}
	return text
}
