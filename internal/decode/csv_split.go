package decode

import (
	"fmt"
	"strings"

	"merger/internal/value"
)

// csvDialect holds each special character as a string, which is empty if it is turned off.
type csvDialect struct {
	delimiter, quote, escape string
	comments                 bool
	// spaced is set if the spaces around a delimiter are no part of the cells.
	spaced bool
}

func has(text, special string) bool { return special != "" && strings.HasPrefix(text, special) }

func (o csvDialect) isComment(text string) bool {
	return o.comments && strings.HasPrefix(strings.TrimLeft(text, " "), "#")
}

// frame finds the first line break that is neither quoted nor escaped.
func (o csvDialect) frame(data []byte, lineBreak byte) int {
	text := value.View(data)
	end := strings.IndexByte(text, lineBreak)
	if end < 0 || o.isComment(text) || (o.escape == "" && (o.quote == "" || !strings.Contains(text[:end], o.quote))) {
		return end
	}
	quoted := false
	mayOpen := true
	for at := 0; at < len(text); at++ {
		switch rest := text[at:]; {
		case has(rest, o.escape) && (o.escape != o.quote || (!quoted && !mayOpen)):
			at += len(o.escape)
			mayOpen = false
		case has(rest, o.quote) && (quoted || mayOpen):
			// A quote that follows a closing one reopens the field, which is how a doubled quote reads.
			at = at + len(o.quote) - 1
			quoted = !quoted
			mayOpen = true
		case quoted:
		case rest[0] == lineBreak:
			return at
		case has(rest, o.delimiter):
			at = at + len(o.delimiter) - 1
			mayOpen = true
		case o.spaced && rest[0] == ' ' && mayOpen:
		default:
			mayOpen = false
		}
	}
	return -1
}

// csvSplitter cuts lines into cells, which are good until its next line.
type csvSplitter struct {
	csvDialect
	cells   []string
	scratch scratch
	// tight is set, in a spaced dialect, if some cell of the line follows its delimiter without a space.
	tight bool
}

func (d *csvSplitter) split(text string) error {
	d.cells = d.cells[:0]
	d.scratch = d.scratch[:0]
	d.tight = false
	for more := true; more; {
		if d.spaced {
			d.tight = d.tight || (len(d.cells) > 0 && text != "" && text[0] != ' ')
			text = strings.TrimLeft(text, " ")
		}
		var cell string
		quoted := has(text, d.quote)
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

// unquote reads a field that has quotes or escapes, up to its delimiter.
func (d *csvSplitter) unquote(text string) (cell, rest string, err error) {
	out := []byte(d.scratch)
	quoted := has(text, d.quote)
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
			out = append(out, c)
			text = text[len(d.escape)+1:]
		case !quoted || !has(text, d.quote):
			out = append(out, text[0])
			text = text[1:]
		case has(text[len(d.quote):], d.quote):
			out = append(out, d.quote...)
			text = text[2*len(d.quote):]
		default:
			text = text[len(d.quote):]
			for text != "" && text[0] == ' ' && !has(text, d.delimiter) {
				text = text[1:]
			}
			if text != "" && !has(text, d.delimiter) {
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

func countFilled(cells []string) (filled int) {
	for _, cell := range cells {
		if !isBlank(cell) {
			filled++
		}
	}
	return filled
}
