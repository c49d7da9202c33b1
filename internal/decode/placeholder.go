package decode

import (
	"crypto/md5"
	"encoding/base64"
	"slices"

	"github.com/google/uuid"

	"merger/internal/value"
	"merger/schema"
)

// placeholder describes how Debezium marks an unchanged value in one column.
//
// PostgreSQL stores large values out of line (TOAST), and leaves them out of its log if an update did not change them.
// Debezium then sends a placeholder, by default "__debezium_unavailable_value", converted to the column's type.
type placeholder struct {
	column int
	// forms holds each decoded value that means the placeholder in this column, in the form of value.Value.S, the field
	// that holds the bytes of a string or of a nested value.
	forms []string
	// isNested is set if the column is an ARRAY or a MAP.
	isNested bool
}

// placeholdersOf returns a placeholder for each column whose type can hold one. text is the placeholder's text.
func placeholdersOf(fields schema.Fields, text string) (placeholders []placeholder) {
	for i := range fields {
		if forms := placeholderForms(&fields[i].Type, text); forms != nil {
			placeholders = append(placeholders, placeholder{i, forms, fields[i].Type.Kind.IsNested()})
		}
	}
	return placeholders
}

// hstoreForm is the index of an hstore's placeholder among the forms of a string column.
const hstoreForm = 1

// placeholderForms returns the values to which the placeholder text decodes in a column of type t, or nil.
func placeholderForms(t *schema.Type, text string) []string {
	textValue := value.Text(text)
	switch {
	case t.Kind.IsText():
		// Besides the plain text, a string column may get the placeholder of an hstore, which is a JSON object, or the
		// placeholder of a binary column, which is base64.
		quoted := string(value.AppendQuoted(nil, text))
		return []string{text, "{" + quoted + ":" + quoted + "}", base64.StdEncoding.EncodeToString([]byte(text))}
	case t.Kind.IsBytes():
		return []string{text}
	case t.Kind == schema.Map:
		return []string{value.Nest([]value.Value{textValue, textValue}).S}
	case t.Kind != schema.Array:
		return nil
	case t.Member(0).Kind.IsInteger(), t.Member(0).Kind == schema.Date:
		// An array of numbers has one element for each byte of the text, as a signed Java byte.
		var codes []value.Value
		for _, c := range []byte(text) {
			codes = append(codes, value.Int(int64(int8(c))))
		}
		return []string{value.Nest(codes).S}
	}
	// Any other array has one element: the text, or in an array of UUIDs, the UUID that is derived from the text.
	return []string{
		value.Nest([]value.Value{textValue}).S,
		value.Nest([]value.Value{value.Text(javaNameUUID(text))}).S,
	}
}

// javaNameUUID computes Java's UUID.nameUUIDFromBytes: a version 3 (MD5) UUID without a namespace.
func javaNameUUID(text string) string {
	id := md5.Sum([]byte(text))
	id[6] = id[6]&0x0f | 0x30 // The version.
	id[8] = id[8]&0x3f | 0x80 // The variant.
	return uuid.UUID(id).String()
}

// markUnchanged replaces each placeholder in a change with value.Unchanged, which means "keep the value that the target
// table has stored". A placeholder in the new row gets the column's value from the old row instead, if that is real.
func markUnchanged(c *Change, placeholders []placeholder) {
	for i := range placeholders {
		p := &placeholders[i]
		if c.Before != nil && slices.Contains(p.forms, c.Before[p.column].S) {
			c.Before[p.column] = value.Unchanged
			c.Unchanged = true
		}
		if !slices.Contains(p.forms, c.Row[p.column].S) {
			continue
		}
		if p.oldRowHasValue(c) {
			c.Row[p.column] = c.Before[p.column]
		} else {
			c.Row[p.column] = value.Unchanged
			c.Unchanged = true
		}
	}
}

// oldRowHasValue reports whether a change's old row has the value that the placeholder in its new row stands for.
//
// Only a large value is left out, so an empty one is not it. Beyond that, a source without a key believes its old rows.
//
// If PostgreSQL has logged only the key, Debezium gives the old row's other columns their defaults. If it has logged
// the value, Debezium itself copies that into the new row. So a placeholder shows that the old row's value is made up.
// The exceptions are arrays and hstores, which Debezium copies only since version 2.5, and never gives a default.
func (p *placeholder) oldRowHasValue(c *Change) bool {
	if c.Before == nil || len(c.Before[p.column].S) <= 1 {
		return false
	}
	isHstoreAsText := len(p.forms) > hstoreForm && c.Row[p.column].S == p.forms[hstoreForm]
	return c.Key == nil || p.isNested || (isHstoreAsText && c.Before[p.column].S != "{}")
}
