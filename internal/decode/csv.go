package decode

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"merger/internal/base/option"
	"merger/internal/value"
	"merger/schema"
)

// csvOptions holds the options of the csv format.
type csvOptions struct {
	Spec
	dialect csvDialect
	// elementDelimiter separates the elements of an ARRAY, or the fields of a ROW, within one cell.
	elementDelimiter string
	// nullLiteral is the text of a cell that means null. It is nil if the option is not set.
	nullLiteral *string
	// lenient is the option 'ignore-parse-errors'.
	lenient bool
}

// newCSV builds the csv format, in which each line is one inserted row.
func newCSV(r *option.Reader, spec Spec) *Format {
	o := &csvOptions{
		Spec: spec,
		dialect: csvDialect{
			delimiter: readCharacterOption(r, "field-delimiter", ","),
			quote:     readCharacterOption(r, "quote-character", `"`),
			escape:    readCharacterOption(r, "escape-character", ""),
			comments:  r.Bool("allow-comments"),
		},
		elementDelimiter: r.String("array-element-delimiter", ";"),
		lenient:          r.Bool("ignore-parse-errors"),
	}
	if r.Bool("disable-quote-character") {
		o.dialect.quote = ""
	}
	if literal, set := r.Lookup("null-literal"); set {
		o.nullLiteral = &literal
	}
	r.Lookup("write-bigdecimal-in-scientific-notation") // Accepted, but it affects only Flink's sinks.
	isNested := func(member schema.Field) bool { return member.Type.Kind.IsNested() }
	for _, f := range spec.Fields {
		if f.Type.Kind == schema.Map || slices.ContainsFunc(f.Type.Fields, isNested) {
			r.Reject("use the json format, or declare it as STRING",
				"csv cannot fill the column %s, which is %s", f.Name, f.Type)
		}
	}
	return &Format{
		Lenient:    o.lenient,
		Frame:      o.dialect.frame,
		Layout:     o.findLayout,
		NewDecoder: func(h Hooks) Decoder { return o.newDecoder(h) },
	}
}

// readCharacterOption reads an option that holds one character, which may be written as an escape such as \t or \u0001.
func readCharacterOption(r *option.Reader, key, fallback string) string {
	text, set := r.Lookup(key)
	if !set {
		return fallback
	}
	if c, _, rest, err := strconv.UnquoteChar(text, 0); err == nil && rest == "" {
		text = string(c)
	}
	if utf8.RuneCountInString(text) != 1 {
		r.Fail(key, `give one character, or \t for a tab`, "cannot be %s", value.Excerpt(text))
		return fallback
	}
	return text
}

// csvDecoder is the Decoder of the csv format. It is also a FileDecoder.
type csvDecoder struct {
	*csvOptions
	csvSplitter
	hooks  Hooks
	change Change
	// columns maps the source table's columns to the cells of a line.
	columns csvColumns
	// inFile is set once UseHeader has been called. Only the reading of files calls it, so it means that the records
	// come from files and not from Kafka.
	inFile bool
	// header is the latest argument of UseHeader.
	header string
}

func (o *csvOptions) newDecoder(h Hooks) *csvDecoder {
	return &csvDecoder{
		csvOptions:  o,
		csvSplitter: csvSplitter{csvDialect: o.dialect},
		hooks:       h,
		change:      Change{Row: make([]value.Value, len(o.Fields))},
		columns:     o.byPosition(),
	}
}

// Decode reads either one line of a file, or a Kafka message. A Kafka message may hold several lines.
func (d *csvDecoder) Decode(message []byte, emit func(*Change) error) error {
	text := value.View(message)
	if d.inFile {
		return d.decodeLine(text, emit)
	}
	// Most producers write a row of one empty cell as an empty message.
	if text == "" && message != nil && len(d.Fields) == 1 {
		return d.decodeRow(text, emit)
	}
	for text != "" {
		end := d.frame(value.Bytes(text), '\n')
		if end < 0 {
			end = len(text)
		}
		if err := d.decodeLine(text[:end], emit); err != nil {
			return err
		}
		text = text[min(end+1, len(text)):]
	}
	return nil
}

// decodeLine emits the row in a line. It skips empty lines and comments.
func (d *csvDecoder) decodeLine(text string, emit func(*Change) error) error {
	text = strings.TrimPrefix(strings.TrimRight(text, "\r\n"), byteOrderMark)
	if text == "" || d.isComment(text) || (d.columns.width > 1 && strings.TrimLeft(text, " ") == "") {
		return nil
	}
	return d.decodeRow(text, emit)
}

func (d *csvDecoder) decodeRow(text string, emit func(*Change) error) error {
	isRow, err := d.readRow(text)
	if err != nil || !isRow {
		return ignoreIfLenient(err, d.lenient, d.hooks.Ignored)
	}
	return emit(&d.change)
}

// readRow parses a line into d.change. It reports false for a line that is not data: a header row among the data, or in
// a file, a line of nothing but delimiters, which is how a spreadsheet saves an empty row.
func (d *csvDecoder) readRow(text string) (isRow bool, err error) {
	if !utf8.ValidString(text) {
		return false, errors.New("the record is not UTF-8; save the data in that encoding")
	}
	if err := d.split(text); err != nil {
		return false, err
	}
	if d.inFile && max(len(d.cells), d.columns.width) > 1 && isBlank(d.cells[0]) && countFilled(d.cells) == 0 {
		return false, nil
	}
	if isHeader, err := d.checkRepeatedHeader(); isHeader {
		return false, err
	}
	if !d.columns.fits(d.cells) {
		// Under 'ignore-parse-errors', a line with too few cells is padded with nulls. A line with too many is dropped.
		err := d.widthError(text)
		if !d.lenient || len(d.cells) > d.columns.width {
			return false, err
		}
		d.hooks.Ignored(err)
	}
	clear(d.change.Row)
	for i, at := range d.columns.cellOf {
		if at >= len(d.cells) {
			continue
		}
		v, err := d.parseCell(d.cells[at], &d.Fields[i].Type)
		if err != nil {
			if err := ignoreIfLenient(prependPath(d.Fields[i].Name, err), d.lenient, d.hooks.Ignored); err != nil {
				return false, err
			}
		}
		if !v.Valid && d.MarkNulls {
			v = value.Cleared
		}
		d.change.Row[i] = v
	}
	return true, nil
}

// widthError explains a line that has too many or too few cells, and suggests the likely cause.
func (d *csvDecoder) widthError(text string) error {
	has := len(d.cells)
	wants := d.columns.width
	counts := fmt.Sprintf("the record has %d fields, and the source has %d columns", has, wants)
	if d.columns.fromHeader {
		counts = fmt.Sprintf("the record has %d fields, and the file's header has %d", has, wants)
	}
	other := csvSplitter{csvDialect: d.csvDialect}
	for _, delimiter := range commonDelimiters {
		other.delimiter = delimiter
		if wants > 1 && other.split(text) == nil && len(other.cells) == wants {
			return fmt.Errorf("%s; it is separated by %q and not by %q: set 'csv.field-delimiter', "+
				"or give each file one header row and one separator", counts, other.delimiter, d.delimiter)
		}
	}
	switch {
	case has > wants:
		return fmt.Errorf("%s; either it has an extra column, which must be declared or named in a header row, or a "+
			"value holds %q, as with a decimal or thousands comma, and needs quotes", counts, d.delimiter)
	case has == 1:
		return fmt.Errorf("%s; if %s is a title, a note or a total, remove it; otherwise check 'csv.field-delimiter', "+
			"which is %q", counts, value.Excerpt(text), d.delimiter)
	}
	return fmt.Errorf("%s; a column is missing: give every row all its fields, even the empty ones", counts)
}

// parseCell converts a cell's text to type t. A blank cell is null, unless the column holds strings or bytes.
func (d *csvDecoder) parseCell(text string, t *schema.Type) (value.Value, error) {
	switch k := t.Kind; {
	case d.nullLiteral != nil && text == *d.nullLiteral:
		return value.Value{}, nil
	case k.IsNested():
		return d.parseNestedCell(text, t)
	case !k.IsText() && !k.IsBytes() && isBlank(text):
		return value.Value{}, nil
	}
	return d.scratch.parse(text, t)
}

// parseNestedCell converts a cell that holds an ARRAY or a ROW, whose parts are separated by elementDelimiter.
func (d *csvDecoder) parseNestedCell(text string, t *schema.Type) (value.Value, error) {
	switch {
	case text == "" && t.Kind == schema.Row:
		return value.Value{}, nil
	case text == "":
		return value.Nest(nil), nil
	}
	parts := strings.Split(text, d.elementDelimiter)
	if t.Kind == schema.Row && len(parts) != len(t.Fields) {
		return value.Value{}, &fieldError{cause: fmt.Sprintf("%s has %d parts, and %s has %d fields; check "+
			"'csv.array-element-delimiter'", value.Excerpt(text), len(parts), t.Nullable(), len(t.Fields))}
	}
	members := make([]value.Value, len(parts))
	for i, part := range parts {
		var err error
		members[i], err = d.parseCell(part, t.Member(i))
		if err != nil {
			return value.Value{}, prependPath("["+strconv.Itoa(i+1)+"]", err)
		}
	}
	return value.Nest(members), nil
}
