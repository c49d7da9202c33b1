package decode

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"merger/internal/option"
	"merger/internal/value"
	"merger/schema"
)

// csvOptions holds each special character as a string, which is empty if it is turned off.
type csvOptions struct {
	Spec
	delimiter, quote, escape string
	elementDelimiter         string
	nullLiteral              *string
	comments, lenient        bool
}

func newCSV(r *option.Reader, spec Spec) *Format {
	o := &csvOptions{
		Spec: spec, delimiter: character(r, "field-delimiter", ","), quote: character(r, "quote-character", `"`),
		escape: character(r, "escape-character", ""), elementDelimiter: r.String("array-element-delimiter", ";"),
		comments: r.Bool("allow-comments"), lenient: r.Bool("ignore-parse-errors"),
	}
	if r.Bool("disable-quote-character") {
		o.quote = ""
	}
	if literal, set := r.Lookup("null-literal"); set {
		o.nullLiteral = &literal
	}
	r.Lookup("write-bigdecimal-in-scientific-notation")
	for _, f := range spec.Fields {
		if f.Type.Kind == schema.Map || slices.ContainsFunc(f.Type.Fields, func(m schema.Field) bool { return m.Type.Kind.IsNested() }) {
			r.Reject("use the json format, or declare it as STRING", "csv cannot fill the column %s, which is %s", f.Name, f.Type)
		}
	}
	return &Format{Lenient: o.lenient, Frame: o.frame, IsHeader: o.isHeader, NewDecoder: func(h Hooks) Decoder {
		return &csvDecoder{csvOptions: o, ignored: h.Ignored, change: Change{Row: make([]value.Value, len(o.Fields))}}
	}}
}

// character reads an option of one character, which may be spelt as in Java: \t or \u0001.
func character(r *option.Reader, key, fallback string) string {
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

func has(text, special string) bool { return special != "" && strings.HasPrefix(text, special) }

func (o *csvOptions) isComment(text string) bool {
	return o.comments && strings.HasPrefix(strings.TrimLeft(text, " "), "#")
}

// frame finds the first line break that is neither quoted nor escaped.
func (o *csvOptions) frame(data []byte, lineBreak byte) int {
	text := value.View(data)
	end := strings.IndexByte(text, lineBreak)
	if end < 0 || o.isComment(text) || (o.escape == "" && (o.quote == "" || !strings.Contains(text[:end], o.quote))) {
		return end
	}
	quoted, mayOpen := false, true
	for at := 0; at < len(text); at++ {
		switch rest := text[at:]; {
		case has(rest, o.escape) && (o.escape != o.quote || (!quoted && !mayOpen)):
			at, mayOpen = at+len(o.escape), false
		case has(rest, o.quote) && (quoted || mayOpen):
			// A quote that follows a closing one reopens the field, which is how a doubled quote reads.
			at, quoted, mayOpen = at+len(o.quote)-1, !quoted, true
		case quoted:
		case rest[0] == lineBreak:
			return at
		case has(rest, o.delimiter):
			at, mayOpen = at+len(o.delimiter)-1, true
		default:
			mayOpen = false
		}
	}
	return -1
}

// isHeader reports whether a line just names the columns. Flink would take it for data.
func (o *csvOptions) isHeader(line []byte) (bool, error) {
	d := csvDecoder{csvOptions: o}
	if d.split(value.View(line)) != nil || len(d.cells) != len(o.Fields) {
		return false, nil //nolint:nilerr // Decoding the line reports what is wrong with it.
	}
	named, inPlace := 0, 0
	for i, cell := range d.cells {
		matches := func(f schema.Field) bool { return strings.EqualFold(f.Name, value.Trim(cell)) }
		if slices.ContainsFunc(o.Fields, matches) {
			named++
		}
		if matches(o.Fields[i]) {
			inPlace++
		}
	}
	if named == len(o.Fields) && inPlace < named {
		return false, fmt.Errorf("the header row has the columns in another order, and csv matches them by position; "+
			"declare them as %s", strings.Join(d.cells, ", "))
	}
	return inPlace == len(o.Fields), nil
}

type csvDecoder struct {
	*csvOptions
	ignored func(error)
	change  Change
	cells   []string
	scratch scratch
}

func (d *csvDecoder) Decode(message []byte, emit func(*Change) error) error {
	text := strings.TrimRight(value.View(message), "\r\n")
	if text == "" || d.isComment(text) || (len(d.Fields) > 1 && strings.TrimLeft(text, " ") == "") {
		return nil
	}
	if err := d.decode(text); err != nil {
		return settle(err, d.lenient, d.ignored)
	}
	return emit(&d.change)
}

func (d *csvDecoder) decode(text string) error {
	if !utf8.ValidString(text) {
		return errors.New("the record is not UTF-8; save the data in that encoding")
	}
	if err := d.split(text); err != nil {
		return err
	}
	if len(d.cells) != len(d.Fields) {
		err := fmt.Errorf("the record has %d fields, and the source has %d columns; check 'csv.field-delimiter', "+
			"which is %q, and remove any title or total rows", len(d.cells), len(d.Fields), d.delimiter)
		if !d.lenient || len(d.cells) > len(d.Fields) {
			return err
		}
		d.ignored(err)
	}
	clear(d.change.Row)
	for i, cell := range d.cells {
		v, err := d.value(cell, &d.Fields[i].Type)
		if err = settle(within(d.Fields[i].Name, err), d.lenient, d.ignored); err != nil {
			return err
		}
		if d.change.Row[i] = v; !v.Valid && d.MarkNulls {
			d.change.Row[i] = value.Cleared
		}
	}
	return nil
}

func (d *csvDecoder) split(text string) error {
	d.cells, d.scratch = d.cells[:0], d.scratch[:0]
	for more := true; more; {
		var cell string
		if d.escape == "" && !has(text, d.quote) {
			cell, text, more = strings.Cut(text, d.delimiter)
		} else {
			var err error
			if cell, text, err = d.unquote(text); err != nil {
				return err
			}
			text, more = strings.CutPrefix(text, d.delimiter)
		}
		d.cells = append(d.cells, cell)
	}
	if len(d.cells) == len(d.Fields)+1 && d.cells[len(d.Fields)] == "" {
		d.cells = d.cells[:len(d.Fields)] // Flink allows one trailing delimiter.
	}
	return nil
}

// unquote reads a field that has quotes or escapes, up to its delimiter.
func (d *csvDecoder) unquote(text string) (cell, rest string, err error) {
	out, quoted := []byte(d.scratch), has(text, d.quote)
	if quoted {
		text = text[len(d.quote):]
	}
	for text != "" && (quoted || !has(text, d.delimiter)) {
		switch {
		case has(text, d.escape) && len(text) > len(d.escape) && (d.escape != d.quote || !quoted):
			c := text[len(d.escape)]
			if i := strings.IndexByte("0nrt", c); i >= 0 {
				c = "\x00\n\r\t"[i]
			}
			out, text = append(out, c), text[len(d.escape)+1:]
		case !quoted || !has(text, d.quote):
			out, text = append(out, text[0]), text[1:]
		case has(text[len(d.quote):], d.quote):
			out, text = append(out, d.quote...), text[2*len(d.quote):]
		default:
			text = text[len(d.quote):]
			for text != "" && text[0] == ' ' && !has(text, d.delimiter) {
				text = text[1:]
			}
			if text != "" && !has(text, d.delimiter) {
				return "", "", fmt.Errorf("field %d goes on after its closing quote, with %s; check 'csv.field-delimiter', "+
					"and double each quote inside a field", len(d.cells)+1, value.Excerpt(text))
			}
			quoted = false
		}
	}
	if quoted {
		return "", "", fmt.Errorf("field %d has no closing quote; double each quote inside a field", len(d.cells)+1)
	}
	return d.scratch.keep(out), text, nil
}

func (d *csvDecoder) value(text string, t *schema.Type) (value.Value, error) {
	switch {
	case d.nullLiteral != nil && text == *d.nullLiteral:
		return value.Value{}, nil
	case t.Kind.IsNested():
		return d.nested(text, t)
	case t.Kind.IsTimestamp(), t.Kind == schema.Date, t.Kind == schema.Time:
		text = value.Trim(text)
	}
	v, ok := d.scratch.fromText(text, t, false)
	switch {
	case ok:
		return v, nil
	case text == "":
		return value.Value{}, &fieldError{cause: fmt.Sprintf(
			"an empty field is no %s; set 'csv.null-literal' = '' to read it as null", t.Nullable())}
	}
	return value.Value{}, misfit(text, t, false)
}

func (d *csvDecoder) nested(text string, t *schema.Type) (value.Value, error) {
	var members []value.Value
	for part := range strings.SplitSeq(text, d.elementDelimiter) {
		if text == "" {
			break
		}
		v, err := d.value(part, t.Member(len(members)))
		if err != nil {
			return value.Value{}, within("["+strconv.Itoa(len(members)+1)+"]", err)
		}
		members = append(members, v)
	}
	if t.Kind == schema.Row && len(members) != len(t.Fields) {
		if text == "" {
			return value.Value{}, nil
		}
		return value.Value{}, misfit(text, t, false)
	}
	return value.Nest(members), nil
}
