package decode

import (
	"crypto/md5"
	"encoding/base64"
	"slices"

	"github.com/google/uuid"

	"merger/internal/value"
	"merger/schema"
)

// placeholder is the values that stand, in one column, for a large one that an update has left unchanged.
type placeholder struct {
	column int
	shapes []string
}

func placeholdersOf(fields schema.Fields, text string) (placeholders []placeholder) {
	for i := range fields {
		if shapes := shapesOf(&fields[i].Type, text); shapes != nil {
			placeholders = append(placeholders, placeholder{i, shapes})
		}
	}
	return placeholders
}

// shapesOf returns Debezium's placeholder as a value of a type.
func shapesOf(t *schema.Type, text string) []string {
	one := value.Text(text)
	switch {
	case t.Kind.IsText():
		// The second is for an hstore that comes as JSON, and the third for bytes that are read as text.
		quoted := string(value.AppendQuoted(nil, text))
		return []string{text, "{" + quoted + ":" + quoted + "}", base64.StdEncoding.EncodeToString([]byte(text))}
	case t.Kind.IsBytes():
		return []string{text}
	case t.Kind == schema.Map:
		return []string{value.Nest([]value.Value{one, one}).S}
	case t.Kind != schema.Array:
		return nil
	case t.Member(0).Kind.IsInteger(), t.Member(0).Kind == schema.Date:
		var codes []value.Value
		for _, c := range []byte(text) {
			codes = append(codes, value.Int(int64(int8(c))))
		}
		return []string{value.Nest(codes).S}
	}
	// An array of UUIDs has the one that Java derives from the text.
	id := md5.Sum([]byte(text))
	id[6], id[8] = id[6]&0x0f|0x30, id[8]&0x3f|0x80
	return []string{value.Nest([]value.Value{one}).S, value.Nest([]value.Value{value.Text(uuid.UUID(id).String())}).S}
}

// markUnchanged replaces a change's placeholders with the old values, or failing those with value.Unchanged.
func markUnchanged(c *Change, placeholders []placeholder) {
	for _, p := range placeholders {
		if c.Before != nil && slices.Contains(p.shapes, c.Before[p.column].S) {
			c.Before[p.column] = value.Unchanged
			c.Unchanged = true
		}
		if !slices.Contains(p.shapes, c.Row[p.column].S) {
			continue
		}
		// An empty old value is a filler, since only a large one is ever left out.
		c.Row[p.column] = value.Unchanged
		if c.Before != nil && len(c.Before[p.column].S) > 1 {
			c.Row[p.column] = c.Before[p.column]
		} else {
			c.Unchanged = true
		}
	}
}
