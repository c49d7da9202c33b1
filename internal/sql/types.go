package sql

import (
	"maps"
	"slices"

	"merger/internal/base/suggest"
	"merger/internal/value"
	"merger/schema"
)

// typeNames maps the name of each type to the type that the name means without parameters.
var typeNames = map[string]schema.Type{
	"BOOLEAN":       {Kind: schema.Boolean},
	"TINYINT":       {Kind: schema.TinyInt},
	"SMALLINT":      {Kind: schema.SmallInt},
	"INT":           {Kind: schema.Int},
	"INTEGER":       {Kind: schema.Int},
	"BIGINT":        {Kind: schema.BigInt},
	"FLOAT":         {Kind: schema.Float},
	"REAL":          {Kind: schema.Float},
	"DOUBLE":        {Kind: schema.Double},
	"DECIMAL":       {Kind: schema.Decimal, Precision: 10},
	"DEC":           {Kind: schema.Decimal, Precision: 10},
	"NUMERIC":       {Kind: schema.Decimal, Precision: 10},
	"CHAR":          {Kind: schema.Char, Precision: 1},
	"VARCHAR":       {Kind: schema.VarChar, Precision: schema.Unbounded},
	"STRING":        {Kind: schema.VarChar, Precision: schema.Unbounded},
	"BINARY":        {Kind: schema.Binary, Precision: 1},
	"VARBINARY":     {Kind: schema.VarBinary, Precision: schema.Unbounded},
	"BYTES":         {Kind: schema.VarBinary, Precision: schema.Unbounded},
	"BLOB":          {Kind: schema.VarBinary, Precision: schema.Unbounded, Blob: true},
	"DATE":          {Kind: schema.Date},
	"TIME":          {Kind: schema.Time},
	"TIMESTAMP":     {Kind: schema.Timestamp, Precision: 6},
	"TIMESTAMP_LTZ": {Kind: schema.TimestampLTZ, Precision: 6},
	"ARRAY":         {Kind: schema.Array},
	"VECTOR":        {Kind: schema.Array},
	"MAP":           {Kind: schema.Map},
	"ROW":           {Kind: schema.Row},
}

// foreignTypes maps type names of other databases to the type of Flink SQL, merger's dialect, that the error message
// suggests instead.
var foreignTypes = map[string]string{"TEXT": "STRING", "LONG": "BIGINT", "DATETIME": "TIMESTAMP(3)", "BOOL": "BOOLEAN"}

func (p *parser) dataType() schema.Type {
	defer p.enterNested()()
	word := p.peek()
	t, known := typeNames[word.key]
	switch {
	case word.kind != wordToken:
		p.failExpected("a type")
	case foreignTypes[word.key] != "":
		word.Fail("use "+foreignTypes[word.key], "Flink has no type %s", word.text)
	case !known:
		hint := suggest.Hint(word.key, slices.Sorted(maps.Keys(typeNames)))
		word.Fail(hint, "the type %s is not supported", word.text)
	}
	p.advance()
	switch {
	case word.key == "VECTOR":
		t = p.vectorType()
	case t.Kind.IsNested():
		t = p.nestedType(t.Kind)
	case (t.Precision > 0 && !t.Blob) || t.Kind == schema.Time:
		p.typeParameters(&t)
	}
	switch {
	case t.Kind == schema.Double:
		p.accept("PRECISION")
	case t.Kind == schema.Timestamp && p.accept("WITH", "LOCAL", "TIME", "ZONE"):
		t.Kind = schema.TimestampLTZ
	default:
		p.accept("WITHOUT", "TIME", "ZONE")
	}
	// A type may be followed by [NOT] NULL, and by ARRAY for an array of that type, any number of times.
	for {
		t.NotNull = p.accept("NOT", "NULL")
		// In RETURNING INT NULL ON ERROR, the NULL starts the next clause.
		if !t.NotNull && !p.is("NULL", "ON") {
			p.accept("NULL")
		}
		if !p.accept("ARRAY") {
			return t
		}
		defer p.enterNested()()
		t = schema.ArrayOf(t)
	}
}

// typeParameters parses an optional (precision) or (precision, scale), and stores the numbers in t.
func (p *parser) typeParameters(t *schema.Type) {
	at := p.peek()
	if !p.accept("(") {
		return
	}
	precision := p.wholeNumber()
	scale := int64(0)
	if t.Kind == schema.Decimal && p.accept(",") {
		scale = p.wholeNumber()
	}
	p.expect(")")
	lowest := int64(1)
	highest := int64(schema.Unbounded)
	if t.Kind == schema.Decimal {
		precision = min(precision, value.MaxDigits) // Like Flink, accept MySQL's DECIMAL(65, 30).
	} else if t.Kind == schema.Time || t.Kind.IsTimestamp() {
		lowest = 0
		highest = 9
	}
	if precision < lowest || precision > highest {
		at.Fail("choose a number in that range", "%s takes a size from %d to %d", t.Kind, lowest, highest)
	}
	if scale > precision {
		at.Fail("DECIMAL(12, 2) has 12 digits, 2 of them after the point", "the scale is above the precision")
	}
	t.Precision = int(precision)
	t.Scale = int(scale)
}

// vectorType parses the <element, length> that follows VECTOR.
func (p *parser) vectorType() schema.Type {
	p.expect("<")
	element := p.dataType()
	p.expect(",")
	at := p.peek()
	length := p.wholeNumber()
	p.expect(">")
	if length < 1 || length > schema.Unbounded {
		at.Fail("write it as in VECTOR<FLOAT, 768>", "a vector cannot have %d elements", length)
	}
	return schema.VectorOf(element, int(length))
}

// nestedType parses the member types that follow ARRAY, MAP or ROW.
func (p *parser) nestedType(kind schema.Kind) schema.Type {
	if kind == schema.Row && p.is("(") {
		return p.rowType("(", ")")
	}
	if kind == schema.Row {
		return p.rowType("<", ">")
	}
	p.expect("<")
	t := schema.ArrayOf(p.dataType())
	if kind == schema.Map {
		p.expect(",")
		t = schema.MapOf(*t.Member(0), p.dataType())
	}
	p.expect(">")
	return t
}

func (p *parser) rowType(opener, closer string) schema.Type {
	p.expect(opener)
	var fields schema.Fields
	for len(fields) == 0 || p.accept(",") {
		name := p.ident()
		if fields.Index(name.Name) >= 0 {
			name.Fail("rename one", "the ROW has two fields named %s", name.Name)
		}
		f := schema.Field{Name: name.Name, Type: p.dataType()}
		if p.accept("COMMENT") || p.peek().kind == textToken {
			f.Comment = p.text()
		}
		fields = append(fields, f)
	}
	p.expect(closer)
	return schema.Type{Kind: schema.Row, Fields: fields}
}
