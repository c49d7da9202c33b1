package runtime

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"merger/internal/base/option"
	"merger/internal/catalog"
	"merger/internal/decode"
	"merger/internal/paimon"
	"merger/internal/runtime/status"
	"merger/internal/value"
	"merger/schema"
	"merger/sink"
)

// Key is the values of a table's key columns that identify one row, as a user has given it to merger explain or in an
// HTTP request.
type Key struct {
	table *catalog.Table
	// columns are the table's key columns.
	columns []int
	// row is a row of the table in which only those columns are set.
	row []value.Value
	// stored is the key in the encoded form that package sink searches by.
	stored sink.Key
}

// ParseKey takes one text for each of a table's key columns. A text has the form that the output format jsonl prints,
// without quotes. All errors wrap status.ErrBadKey.
func ParseKey(table *catalog.Table, texts []string) (*Key, error) {
	if len(table.Key) == 0 {
		return nil, fmt.Errorf("%w: %s has none; query it with merger sql", status.ErrBadKey, table.Name)
	}
	if len(texts) != len(table.Key) {
		return nil, fmt.Errorf("%w: give one value for each of %s", status.ErrBadKey, strings.Join(table.Key, ", "))
	}
	fields := table.Schema.Fields
	k := &Key{table: table, columns: fields.Indexes(table.Key), row: make([]value.Value, len(fields))}
	for i, column := range k.columns {
		field := fields[column]
		k.row[column] = parseKeyValue(field.Type, texts[i])
		if !k.row[column].Valid {
			return nil, fmt.Errorf("%w: %s is %s, and %s is not",
				status.ErrBadKey, field.Name, field.Type.Nullable(), value.Excerpt(texts[i]))
		}
	}
	k.stored = sink.NewKey(table, k.row)
	return k, nil
}

// parseKeyValue parses a text with the JSON decoder. It returns NULL if the text is no value of the type.
func parseKeyValue(keyType schema.Type, text string) (parsed value.Value) {
	// The decoder would read any text other than these two as false, instead of failing.
	if keyType.Kind == schema.Boolean && text != "true" && text != "false" {
		return value.Value{}
	}
	if keyType.Kind.IsTimestamp() {
		text = strings.Replace(text, " ", "T", 1)
	}
	options := option.NewReader(map[string]string{"format": "json", "json.timestamp-format.standard": "ISO-8601"})
	format := decode.NewFormat(options, "format", "", decode.Spec{Fields: schema.Fields{{Name: "key", Type: keyType}}})
	message := append(value.AppendQuoted([]byte(`{"key":`), text), '}')
	err := format.NewDecoder(decode.Hooks{}).Decode(message, func(change *decode.Change) error {
		parsed = change.Row[0].Clone()
		return nil
	})
	if err != nil {
		return value.Value{}
	}
	return parsed
}

// Table returns the table that the key belongs to.
func (k *Key) Table() *catalog.Table { return k.table }

// Row returns a row of the table in which only the key columns are set.
func (k *Key) Row() []value.Value { return k.row }

// Matches reports whether a row has the key.
func (k *Key) Matches(row []value.Value) bool {
	return !slices.ContainsFunc(k.columns, func(column int) bool {
		return value.Compare(&k.table.Schema.Fields[column].Type, row[column], k.row[column]) != 0
	})
}

// FindIn searches the files of one snapshot of the table, given as state, for the row that a query would see for the
// key. It returns nil if there is none.
func (k *Key) FindIn(ctx context.Context, table *paimon.Table, state *paimon.State) ([]value.Value, error) {
	reader, err := sink.OpenReader(ctx, table, state)
	if err != nil {
		return nil, err
	}
	return reader.Find(ctx, k.stored)
}
