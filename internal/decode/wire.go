package decode

import (
	"encoding/json"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"merger/internal/value"
	"merger/schema"
)

// wire is what a message's schema says about a value.
type wire struct {
	encoding encoding
	// scale is that of a decimal, or the bits of an unsigned integer.
	scale int
	// typ is the column type that holds the value best.
	typ schema.Type
	// members are a struct's, in the order of typ's fields, or an array's element, or a map's key and value.
	members []*wire
	// fallback is the JSON of the column's default in the database.
	fallback []byte
}

// member returns the wire of a struct's field, or nil.
func (w *wire) member(name string) *wire {
	if w == nil || w.typ.Kind != schema.Row || schema.Fields(w.typ.Fields).Index(name) < 0 {
		return nil
	}
	return w.members[schema.Fields(w.typ.Fields).Index(name)]
}

// membersFor returns the wire of the field that fills each column, or nil.
func (w *wire) membersFor(m nameMatcher) []*wire {
	wires := make([]*wire, len(m.columns))
	if w == nil || w.typ.Kind != schema.Row {
		return wires
	}
	places, _ := m.match(schema.Fields(w.typ.Fields).Names()) // The record itself reports an ambiguity.
	for field, column := range places {
		if column >= 0 {
			wires[column] = w.members[field]
		}
	}
	return wires
}

var (
	// A decimal that states no precision or no scale gets all that there is room for.
	anyDecimal = schema.Type{Kind: schema.Decimal, Precision: value.MaxDigits, Scale: 18}
)

// plainWires has the types of Kafka Connect and of Avro.
var plainWires = map[string]schema.Kind{
	"boolean": schema.Boolean, "int8": schema.TinyInt, "int16": schema.SmallInt, "int32": schema.Int, "int": schema.Int,
	"int64": schema.BigInt, "long": schema.BigInt, "float": schema.Float, "float32": schema.Float, "double": schema.Double, "float64": schema.Double,
	"string": schema.VarChar, "enum": schema.VarChar, "bytes": schema.VarBinary, "fixed": schema.VarBinary,
}

func plainWire(name string) *wire {
	w := &wire{typ: schema.Type{Kind: plainWires[name]}}
	if k := w.typ.Kind; k == schema.VarChar || k == schema.VarBinary {
		w.typ.Precision = schema.Unbounded
	}
	if w.typ.Kind == schema.VarChar {
		w.encoding = asText
	}
	return w
}

func nestedWire(kind schema.Kind, names []string, members ...*wire) *wire {
	w := &wire{typ: schema.Type{Kind: kind}, members: members}
	for i, m := range members {
		w.typ.Fields = append(w.typ.Fields, schema.Field{Name: names[i], Type: m.typ})
		if m.typ.Kind == schema.Null {
			w.typ.Fields[i].Type = value.StringType
		}
	}
	return w
}

// logicalWires has the logical types of Debezium and Kafka Connect, by the last part of their names, and those of Avro.
var logicalWires = func() map[string]wire {
	wires := map[string]wire{}
	add := func(names string, e encoding, kind schema.Kind, precision int) {
		for name := range strings.FieldsSeq(names) {
			wires[name] = wire{encoding: e, typ: schema.Type{Kind: kind, Precision: precision}}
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
	wires["VariableScaleDecimal"] = wire{encoding: asScaledBytes, typ: anyDecimal}
	return wires
}()

var daysWire = new(logicalWires["Date"])

// refine applies a logical type's name, and Kafka Connect's parameters.
func (w *wire) refine(name string, parameters map[string]string) *wire {
	if strings.HasPrefix(name, "io.debezium.") || strings.HasPrefix(name, "org.apache.kafka.connect.") {
		name = name[strings.LastIndex(name, ".")+1:]
	}
	switch logical, known := logicalWires[name]; {
	case known:
		return &logical
	case strings.EqualFold(name, "decimal"):
		scale, err := strconv.Atoi(parameters["scale"])
		if err != nil || max(scale, -scale) > scaleMax {
			return w
		}
		precision, _ := strconv.Atoi(parameters["connect.decimal.precision"])
		return decimalWire(precision, scale)
	case w.typ.Kind.IsInteger() && strings.Contains(strings.ToUpper(parameters["__debezium.source.column.type"]), "UNSIGNED"):
		w.encoding = asUnsigned
		w.scale = 8 << (w.typ.Kind - schema.TinyInt)
		if w.typ.Kind == schema.BigInt && strings.HasPrefix(strings.ToUpper(parameters["__debezium.source.column.type"]), "BIGINT") {
			w.typ = schema.Type{Kind: schema.Decimal, Precision: 20}
		}
	}
	return w
}

func decimalWire(precision, scale int) *wire {
	if precision < max(1, scale) || precision > value.MaxDigits || scale < 0 {
		precision = value.MaxDigits
	}
	return &wire{encoding: asBytes, scale: scale, typ: schema.Type{Kind: schema.Decimal, Precision: precision, Scale: min(max(scale, 0), precision)}}
}

// connectSchema is Kafka Connect's, as its JSON converter writes it.
type connectSchema struct {
	Type, Name, Field   string
	Fields              []*connectSchema
	Items, Keys, Values *connectSchema
	Parameters          map[string]string
	Default             json.RawMessage
}

func (s *connectSchema) wire() *wire {
	if s == nil {
		return &wire{}
	}
	w := plainWire(s.Type)
	switch {
	case s.Type == "array":
		w = nestedWire(schema.Array, []string{"element"}, s.Items.wire())
	case s.Type == "map" && s.Keys.wire().typ.Kind.IsText():
		w = nestedWire(schema.Map, []string{"key", "value"}, s.Keys.wire(), s.Values.wire())
	case s.Type == "struct" && len(s.Fields) > 0 && !slices.Contains(s.Fields, nil):
		var names []string
		var members []*wire
		for _, f := range s.Fields {
			names = append(names, f.Field)
			members = append(members, f.wire())
		}
		w = nestedWire(schema.Row, names, members...)
	}
	w = w.refine(s.Name, s.Parameters)
	w.fallback = s.Default
	return w
}

// encodingHint says what a field's declared encoding can be.
const encodingHint = "the choices are Decimal(<scale>), Timestamp, MicroTimestamp, NanoTimestamp, Time, MicroTime, NanoTime, Unsigned and Text"

var declaredDecimal = regexp.MustCompile(`(?i)^decimal\s*\(\s*(\d\d?)\s*\)$`)

// declaredWire reads an encoding that the user gives for messages without a schema, or returns nil.
func declaredWire(text string) *wire {
	text = strings.TrimSpace(text)
	if parts := declaredDecimal.FindStringSubmatch(text); parts != nil {
		scale, _ := strconv.Atoi(parts[1])
		return decimalWire(0, scale)
	}
	for name, logical := range logicalWires {
		if strings.EqualFold(name, text) {
			return &logical
		}
	}
	return map[string]*wire{"unsigned": {encoding: asUnsigned, scale: 64}, "text": {encoding: asText}}[strings.ToLower(text)]
}

var mysqlPattern = regexp.MustCompile(`^([a-z]+)(?:\((\d\d?)(?:, ?(\d\d?))?\))?( unsigned)?`)

// mysqlWire reads a type as Canal reports it. Canal sends every value as a string, and asText marks those that are text in MySQL too.
func mysqlWire(text string) *wire {
	parts := append(mysqlPattern.FindStringSubmatch(strings.ToLower(text)), make([]string, 5)...)
	precision, _ := strconv.Atoi(parts[2])
	scale, _ := strconv.Atoi(parts[3])
	t := value.StringType
	unsigned := parts[4] != ""
	switch name := parts[1]; {
	case name == "bigint" && unsigned:
		t = schema.Type{Kind: schema.Decimal, Precision: 20}
	case name == "bigint", name == "int" && unsigned:
		t = schema.Type{Kind: schema.BigInt}
	case strings.HasSuffix(name, "int") && name != "point" && name != "multipoint":
		t = schema.Type{Kind: schema.Int}
	case name == "float", name == "double":
		t = schema.Type{Kind: schema.Double}
	case name == "decimal":
		t = decimalWire(precision, scale).typ
	case strings.HasSuffix(name, "binary"), strings.HasSuffix(name, "blob"):
		t = value.BytesType
	case name == "date":
		t = schema.Type{Kind: schema.Date}
	case name == "datetime", name == "timestamp":
		t = schema.Type{Kind: schema.Timestamp, Precision: min(precision, 6)}
	}
	if name := parts[1]; strings.HasSuffix(name, "char") || strings.HasSuffix(name, "text") || name == "json" {
		return &wire{typ: t, encoding: asText}
	}
	return &wire{typ: t}
}
