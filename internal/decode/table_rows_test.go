package decode

import (
	"slices"
	"testing"

	"merger/internal/value"
	"merger/schema"
)

// A record that decodes must be encoded to an equal row again, and no record may cause a panic.
func FuzzTableRows(f *testing.F) {
	fields := schema.Fields{{Name: "id", Type: schema.Type{Kind: schema.BigInt}}, {Name: "v", Type: value.StringType}}
	rows := NewTableRows(fields)
	f.Add(rows.AppendChange(nil, value.UpdateAfter, []value.Value{value.Int(-7), value.Text("a")}))
	f.Add(rows.AppendChange(nil, value.Delete, []value.Value{value.Int(1), {}}))
	f.Add(rows.AppendTruncate(nil))
	f.Add(NewTableRows(fields[:1]).AppendTruncate(nil))
	format := NewTableFormat(fields)
	f.Fuzz(func(t *testing.T, record []byte) {
		_ = format.NewDecoder(Hooks{}).Decode(record, func(first *Change) error {
			again := rows.AppendChange(nil, first.Kind, first.Row)
			err := format.NewDecoder(Hooks{}).Decode(again, func(second *Change) error {
				isSame := func(a, b value.Value) bool { return a.Stored() == b.Stored() }
				if second.Kind != first.Kind || !slices.EqualFunc(first.Row, second.Row, isSame) {
					t.Errorf("%v has become %v", first, second)
				}
				return nil
			})
			if err != nil {
				t.Error(err)
			}
			return nil
		})
	})
}
