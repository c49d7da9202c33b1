package decode

import (
	"regexp"
	"strconv"
	"strings"

	"merger/internal/value"
	"merger/schema"
)

// wireType says how a producer has written a value. It comes from the schema that accompanies a message (Kafka
// Connect's, Avro's, or Canal's MySQL types), or from the user's 'field.<name>' option.
//
// For example, Debezium writes a DATE as an integer. Its wire type has the encoding asDays and the type DATE.
type wireType struct {
	encoding encoding
	// scale is a decimal's scale. For the encoding asUnsigned, it is the integer's width in bits.
	scale int
	// typ is the column type that suits the value best. If a column is added automatically for the value's field
	// (schema evolution), it gets this type.
	typ schema.Type
	// members describes a struct's fields in the order of typ.Fields, an array's element, or a map's key and value.
	members []*wireType
}

// member returns the wire type of a struct's field, or nil if there is no such field. w may be nil.
func (w *wireType) member(name string) *wireType {
	if w == nil || w.typ.Kind != schema.Row {
		return nil
	}
	if i := schema.Fields(w.typ.Fields).Index(name); i >= 0 {
		return w.members[i]
	}
	return nil
}

// membersFor returns, for each of the columns that m matches names with, the wire type of the struct field that fills
// the column, or nil if no field does. w may be nil.
func (w *wireType) membersFor(m nameMatcher) []*wireType {
	wires := make([]*wireType, len(m.columns))
	if w == nil || w.typ.Kind != schema.Row {
		return wires
	}
	// Ambiguous names are reported later, when the message's own members are matched.
	columns, _ := m.match(schema.Fields(w.typ.Fields).Names())
	for field, column := range columns {
		if column >= 0 {
			wires[column] = w.members[field]
		}
	}
	return wires
}

// anyDecimal is the column type for a decimal whose scale varies from value to value.
var anyDecimal = schema.Type{Kind: schema.Decimal, Precision: value.MaxDigits, Scale: 18}

// primitiveKinds maps the names of Kafka Connect's and Avro's primitive types to column types.
var primitiveKinds = map[string]schema.Kind{
	"boolean": schema.Boolean,
	"int8":    schema.TinyInt,
	"int16":   schema.SmallInt,
	"int32":   schema.Int,
	"int":     schema.Int,
	"int64":   schema.BigInt,
	"long":    schema.BigInt,
	"float":   schema.Float,
	"float32": schema.Float,
	"double":  schema.Double,
	"float64": schema.Double,
	"string":  schema.VarChar,
	"enum":    schema.VarChar,
	"bytes":   schema.VarBinary,
	"fixed":   schema.VarBinary,
}

// primitiveWireType returns the wire type for a name in primitiveKinds. Any other name gives a wire type that says
// nothing about the value.
func primitiveWireType(name string) *wireType {
	w := &wireType{typ: schema.Type{Kind: primitiveKinds[name]}}
	if k := w.typ.Kind; k == schema.VarChar || k == schema.VarBinary {
		w.typ.Precision = schema.Unbounded
	}
	if w.typ.Kind == schema.VarChar {
		w.encoding = asText
	}
	return w
}

// nestedWireType returns the wire type of a ROW, ARRAY or MAP. A member of unknown type is given the column type
// STRING.
func nestedWireType(kind schema.Kind, names []string, members ...*wireType) *wireType {
	w := &wireType{typ: schema.Type{Kind: kind}, members: members}
	for i, m := range members {
		w.typ.Fields = append(w.typ.Fields, schema.Field{Name: names[i], Type: m.typ})
		if m.typ.Kind == schema.Null {
			w.typ.Fields[i].Type = value.StringType
		}
	}
	return w
}

// logicalWireTypes holds the logical types by name. Debezium's and Kafka Connect's types are under the last part of
// their class names, such as MicroTimestamp. Avro's are under their own names, such as timestamp-micros.
var logicalWireTypes = func() map[string]wireType {
	wires := map[string]wireType{}
	add := func(names string, e encoding, kind schema.Kind, precision int) {
		for name := range strings.FieldsSeq(names) {
			wires[name] = wireType{encoding: e, typ: schema.Type{Kind: kind, Precision: precision}}
		}
	}
	add("Date date", asDays, schema.Date, 0)
	add("Timestamp timestamp-millis local-timestamp-millis", asMillis, schema.Timestamp, 3)
	add("MicroTimestamp timestamp-micros local-timestamp-micros", asMicros, schema.Timestamp, 6)
	add("NanoTimestamp timestamp-nanos local-timestamp-nanos", asNanos, schema.Timestamp, 9)
	add("Time time-millis", asMillis, schema.Time, 3)
	add("MicroTime time-micros", asMicros, schema.Time, 3)
	add("NanoTime", asNanos, schema.Time, 3)
	add("ZonedTimestamp", asText, schema.TimestampLTZ, 6)
	add("IsoTimestamp", asText, schema.Timestamp, 6)
	add("IsoDate", asText, schema.Date, 0)
	add("ZonedTime IsoTime", asText, schema.Time, 3)
	wires["VariableScaleDecimal"] = wireType{encoding: asScaledBytes, typ: anyDecimal}
	return wires
}()

// daysWireType describes a date that is written as days since 1970.
var daysWireType = new(logicalWireTypes["Date"])

// withLogicalType returns the wire type of a primitive type that a schema annotates with a logical type's name and with
// Kafka Connect's parameters. It may change w and return it.
func (w *wireType) withLogicalType(name string, parameters map[string]string) *wireType {
	if strings.HasPrefix(name, "io.debezium.") || strings.HasPrefix(name, "org.apache.kafka.connect.") {
		name = name[strings.LastIndex(name, ".")+1:]
	}
	if logical, known := logicalWireTypes[name]; known {
		return &logical
	}
	if strings.EqualFold(name, "decimal") {
		scale, err := strconv.Atoi(parameters["scale"])
		if err != nil || max(scale, -scale) > scaleMax {
			return w
		}
		precision, _ := strconv.Atoi(parameters["connect.decimal.precision"])
		return decimalWireType(precision, scale)
	}
	databaseType := strings.ToUpper(parameters["__debezium.source.column.type"])
	if w.typ.Kind.IsInteger() && strings.Contains(databaseType, "UNSIGNED") {
		w.encoding = asUnsigned
		w.scale = 8 << (w.typ.Kind - schema.TinyInt) // Each integer kind is twice as wide as the kind before it.
		if w.typ.Kind == schema.BigInt && strings.HasPrefix(databaseType, "BIGINT") {
			w.typ = schema.Type{Kind: schema.Decimal, Precision: 20}
		}
	}
	return w
}

// decimalWireType describes a decimal that is written as the bytes of its unscaled value. If the precision is missing
// or is not valid for a column, the column type gets the largest precision.
func decimalWireType(precision, scale int) *wireType {
	if precision < max(1, scale) || precision > value.MaxDigits || scale < 0 {
		precision = value.MaxDigits
	}
	column := schema.Type{Kind: schema.Decimal, Precision: precision, Scale: min(max(scale, 0), precision)}
	return &wireType{encoding: asBytes, scale: scale, typ: column}
}

// encodingHint lists the values of the option 'field.<name>', for an error message.
const encodingHint = "the choices are Decimal(<scale>), Timestamp, MicroTimestamp, NanoTimestamp, " +
	"Time, MicroTime, NanoTime, Unsigned and Text"

var declaredDecimal = regexp.MustCompile(`(?i)^decimal\s*\(\s*(\d\d?)\s*\)$`)

// parseDeclaredWireType parses the option 'field.<name>', by which the user declares a column's encoding for messages
// that carry no schema. It returns nil if the text is not valid.
func parseDeclaredWireType(text string) *wireType {
	text = strings.TrimSpace(text)
	if parts := declaredDecimal.FindStringSubmatch(text); parts != nil {
		scale, _ := strconv.Atoi(parts[1])
		return decimalWireType(0, scale)
	}
	for name, logical := range logicalWireTypes {
		if strings.EqualFold(name, text) {
			return &logical
		}
	}
	switch strings.ToLower(text) {
	case "unsigned":
		return &wireType{encoding: asUnsigned, scale: 64}
	case "text":
		return &wireType{encoding: asText}
	}
	return nil
}
