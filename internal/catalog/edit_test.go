package catalog

import (
	"maps"
	"strings"
	"testing"

	"merger/internal/value"
	"merger/schema"
)

const sequenceGroupKey = "fields.paid_at.sequence-group"

// newEdit edits a primary-key table in which paid_at orders the sequence group of amount and day.
func newEdit() *Edit {
	address := schema.Type{Kind: schema.Row, Fields: schema.Fields{{Name: "city", Type: value.StringType}}}
	d := withColumn(primaryKeyTable(sequenceGroupKey+"=amount,day"), "address", address)
	return NewEdit([]*schema.Table{d})
}

func pathOf(dotted string) []string { return strings.Split(dotted, ".") }

func TestEdits(t *testing.T) {
	add := func(path string, t schema.Type) func(*Edit) error {
		return func(e *Edit) error { return e.Add(pathOf(path), t) }
	}
	retype := func(path string, t schema.Type) func(*Edit) error {
		return func(e *Edit) error { return e.Retype(pathOf(path), t) }
	}
	drop := func(path string) func(*Edit) error {
		return func(e *Edit) error { return e.Drop(pathOf(path)) }
	}
	rename := func(path, name string) func(*Edit) error {
		return func(e *Edit) error { return e.Rename(pathOf(path), name) }
	}
	for _, c := range []struct {
		name    string
		edit    func(*Edit) error
		refusal string
		// option is the table's only option afterwards. It is "" if the edit changes no option.
		option string
	}{
		{name: "add a field to a ROW", edit: add("address.zip", intType)},
		{name: "add an existing column", edit: add("day", intType), refusal: "already has a column day"},
		{
			name: "add a NOT NULL column", edit: add("n", schema.Type{Kind: schema.Int, NotNull: true}),
			refusal: "cannot be NOT NULL",
		},
		{name: "widen", edit: retype("amount", bigIntType)},
		{name: "narrow", edit: retype("paid_at", intType), refusal: "could lose data"},
		{name: "widen the key", edit: retype("id", bigIntType), refusal: "the key column id cannot change"},
		{name: "drop the key", edit: drop("id"), refusal: "the key column id cannot be dropped"},
		{name: "drop a ROW's last field", edit: drop("address.city"), refusal: "last field of its ROW"},
		{name: "drop a sequence field", edit: drop("paid_at"), refusal: "decides how others merge"},
		{name: "drop a group's member", edit: drop("day"), option: sequenceGroupKey + "=amount"},
		{name: "rename a group's member", edit: rename("day", "dt"), option: sequenceGroupKey + "=amount,dt"},
		{name: "rename a sequence field", edit: rename("paid_at", "at"), option: "fields.at.sequence-group=amount,day"},
		{name: "rename to an existing name", edit: rename("day", "amount"), refusal: "already has a column amount"},
	} {
		t.Run(c.name, func(t *testing.T) {
			e := newEdit()
			want := maps.Clone(e.Options)
			if c.option != "" {
				want = optionMap(c.option)
			}
			expectRefusal(t, c.edit(e), c.refusal)
			if !maps.Equal(e.Options, want) {
				t.Errorf("the options are %v, want %v", e.Options, want)
			}
		})
	}
}

func TestTheIDOfADroppedColumnIsNotReused(t *testing.T) {
	withExtra := withColumn(appendTable(), "extra", intType)
	e := NewEdit([]*schema.Table{withExtra, appendTable()})
	if err := e.Add(pathOf("extra"), intType); err != nil {
		t.Fatal(err)
	}
	dropped := withExtra.Fields[4].ID
	if added := e.Fields[4].ID; added != dropped+1 {
		t.Errorf("the dropped column had the id %d, and the new one has %d", dropped, added)
	}
}

func TestOptionChangesOfAWrittenTable(t *testing.T) {
	const vectorsOn = "deletion-vectors.enabled=true"
	for _, c := range []struct {
		name          string
		before, after []string
		refusal       string
	}{
		{"tuning", nil, []string{"target-file-size=64 mb"}, ""},
		{"the merge engine", []string{vectorsOn}, []string{"merge-engine=first-row"}, "'merge-engine'"},
		{"deletion vectors off", []string{vectorsOn}, nil, "cannot be turned off"},
		{"deletion vectors on", nil, []string{vectorsOn}, "deletion-vectors.modifiable"},
		{"deletion vectors on, if modifiable", nil, []string{vectorsOn, "deletion-vectors.modifiable=true"}, ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			expectRefusal(t, CheckOptionChange(optionMap(c.before...), optionMap(c.after...)), c.refusal)
		})
	}
}
