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
	"merger/sink/keyless"
)

// Key is one key of a table.
type Key struct {
	table *catalog.Table
	// row has only these columns.
	row     []value.Value
	columns []int
	bucket  paimon.BucketID
	sorted  []byte
}

// ParseKey takes a text for each of a table's key columns, spelt as jsonl spells it, without the quotes. Its errors are status.ErrBadKey.
func ParseKey(table *catalog.Table, texts []string) (*Key, error) {
	fields := table.Schema.Fields
	k := &Key{table: table, row: make([]value.Value, len(fields)), columns: fields.Indexes(table.Key)}
	if len(table.Key) == 0 {
		return nil, fmt.Errorf("%w: %s has none; query it with merger sql", status.ErrBadKey, table.Name)
	} else if len(texts) != len(table.Key) {
		return nil, fmt.Errorf("%w: give one value for each of %s", status.ErrBadKey, strings.Join(table.Key, ", "))
	}
	for i, column := range k.columns {
		f := fields[column]
		text := texts[i]
		if f.Type.Kind.IsTimestamp() {
			text = strings.Replace(text, " ", "T", 1)
		}
		options := option.NewReader(map[string]string{"format": "json", "json.timestamp-format.standard": "ISO-8601"})
		format := decode.NewFormat(options, "format", "", decode.Spec{Fields: schema.Fields{{Name: "key", Type: f.Type}}})
		err := format.NewDecoder(decode.Hooks{}).Decode(append(value.AppendQuoted([]byte(`{"key":`), text), '}'), func(c *decode.Change) error {
			k.row[column] = c.Row[0].Clone()
			return nil
		})
		if err != nil || !k.row[column].Valid || (f.Type.Kind == schema.Boolean && text != "true" && text != "false") {
			return nil, fmt.Errorf("%w: %s is %s, and %s is not", status.ErrBadKey, f.Name, f.Type.Nullable(), value.Excerpt(text))
		}
	}
	k.bucket = table.NewRouter().Route(k.row)
	k.sorted = value.AppendKey(nil, fields, table.EventKey, k.row)
	return k, nil
}

// Matches reports whether a row has the key.
func (k *Key) Matches(row []value.Value) bool {
	return !slices.ContainsFunc(k.columns, func(column int) bool {
		return value.Compare(&k.table.Schema.Fields[column].Type, row[column], k.row[column]) != 0
	})
}

// FindIn returns the key's visible row from the files of a table, or nil.
func (k *Key) FindIn(ctx context.Context, table *paimon.Table, state *paimon.State) ([]value.Value, error) {
	if table.HasKey() {
		return table.Find(ctx, state, k.bucket, k.sorted)
	}
	view, err := keyless.Load(ctx, table, state)
	if err != nil {
		return nil, err
	}
	return view.Find(ctx, k.bucket, k.columns, k.Matches)
}

// Table returns the table whose key it is.
func (k *Key) Table() *catalog.Table { return k.table }

// Row returns a row of the table in which only the key's columns are set.
func (k *Key) Row() []value.Value { return k.row }
