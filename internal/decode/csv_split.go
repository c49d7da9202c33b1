package decode

import (
	"fmt"
	"strings"

	"merger/internal/value"
)

// csvDialect is the syntax of CSV text.
type csvDialect struct {
	// Each special character is a string, since it may take several bytes. It is empty if the feature is off.
	delimiter, quote, escape string
	// comments is set if lines that start with # are skipped.
	comments bool
	// spaced is set if spaces around a delimiter are padding and not part of the cells, as in "1, Ann, 5".
	spaced bool
}

// startsWith reports whether text starts with a special character. It is false for a character that is turned off.
func startsWith(text, special string) bool { return special != "" && strings.HasPrefix(text, special) }

func (o csvDialect) isComment(text string) bool {
	return o.comments && strings.HasPrefix(strings.TrimLeft(text, " "), "#")
}

// frame finds the end of the first row in data; it is the source.Framer of CSV. It returns the offset of the first line
// break that is neither quoted nor escaped, or -1.
func (o csvDialect) frame(data []byte, lineBreak byte) int {
	text := value.View(data)
	end := strings.IndexByte(text, lineBreak)
	if end < 0 || o.isComment(text) {
		return end
	}
	mayHideLineBreak := o.escape != "" || (o.quote != "" && strings.Contains(text[:end], o.quote))
	if !mayHideLineBreak {
		return end
	}
	quoted := false
	// A quote opens a quoted field only at the start of a field, or directly after a closing quote.
	mayOpen := true
	for at := 0; at < len(text); at++ {
		switch rest := text[at:]; {
		case startsWith(rest, o.escape) && (o.escape != o.quote || (!quoted && !mayOpen)):
			at += len(o.escape)
			mayOpen = false
		case startsWith(rest, o.quote) && (quoted || mayOpen):
			// A doubled quote needs no special case: its first quote closes the field, and its second reopens it.
			at = at + len(o.quote) - 1
			quoted = !quoted
			mayOpen = true
		case quoted:
		case rest[0] == lineBreak:
			return at
		case startsWith(rest, o.delimiter):
			at = at + len(o.delimiter) - 1
			mayOpen = true
		case o.spaced && rest[0] == ' ' && mayOpen:
		default:
			mayOpen = false
		}
	}
	return -1
}

// csvSplitter splits lines into cells.
type csvSplitter struct {
	csvDialect
	// cells is the result of split. It is valid until the next call.
	cells   []string
	scratch scratch
	// lacksSpace is set by split, in a spaced dialect, if some delimiter of the line is not followed by a space.
	lacksSpace bool
}

// split splits one line into d.cells, removing quotes and escapes.
func (d *csvSplitter) split(text string) error {
	d.cells = d.cells[:0]
	d.scratch = d.scratch[:0]
	d.lacksSpace = false
	for more := true; more; {
		if d.spaced {
			d.lacksSpace = d.lacksSpace || (len(d.cells) > 0 && text != "" && text[0] != ' ')
			text = strings.TrimLeft(text, " ")
		}
		var cell string
		quoted := startsWith(text, d.quote)
		if d.escape == "" && !quoted {
			cell, text, more = strings.Cut(text, d.delimiter)
		} else {
			var err error
			cell, text, err = d.unquote(text)
			if err != nil {
				return err
			}
			text, more = strings.CutPrefix(text, d.delimiter)
		}
		if d.spaced && !quoted {
			cell = strings.TrimRight(cell, " ")
		}
		d.cells = append(d.cells, cell)
	}
	return nil
}

// unquote reads the first field of text, which may have quotes or escapes. It returns the field's value, and the rest
// of the text from the delimiter on.
func (d *csvSplitter) unquote(text string) (cell, rest string, err error) {
	out := []byte(d.scratch)
	quoted := startsWith(text, d.quote)
	if quoted {
		text = text[len(d.quote):]
	}
	for text != "" && (quoted || !startsWith(text, d.delimiter)) {
		switch {
		case startsWith(text, d.escape) && len(text) > len(d.escape) && (d.escape != d.quote || !quoted):
			c := text[len(d.escape)]
			if i := strings.IndexByte("0nrt", c); i >= 0 {
				c = "\x00\n\r\t"[i]
			}
			out = append(out, c)
			text = text[len(d.escape)+1:]
		case !quoted || !startsWith(text, d.quote):
			out = append(out, text[0])
			text = text[1:]
		case startsWith(text[len(d.quote):], d.quote):
			out = append(out, d.quote...)
			text = text[2*len(d.quote):]
		default:
			// This is the closing quote. Only spaces may come between it and the delimiter.
			text = text[len(d.quote):]
			for text != "" && text[0] == ' ' && !startsWith(text, d.delimiter) {
				text = text[1:]
			}
			if text != "" && !startsWith(text, d.delimiter) {
				return "", "", fmt.Errorf("field %d goes on after its closing quote, with %s; "+
					"check 'csv.field-delimiter', and double each quote inside a field",
					len(d.cells)+1, value.Excerpt(text))
			}
			quoted = false
		}
	}
	if quoted {
		return "", "", fmt.Errorf("field %d has no closing quote; double each quote inside a field", len(d.cells)+1)
	}
	return d.scratch.keep(out), text, nil
}

func isBlank(cell string) bool { return value.Trim(cell) == "" }

// countFilled counts the cells that are not blank.
func countFilled(cells []string) (filled int) {
	for _, cell := range cells {
		if !isBlank(cell) {
			filled++
		}
	}
	return filled
}
