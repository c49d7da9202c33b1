package partialupdate

import (
	"fmt"
	"sync"

	"merger/engine/aggregate"
	"merger/engine/seqgroup"
	"merger/internal/value"
	"merger/schema"
)

// A row's hidden state is what the merge stores beside the columns, as a list of entries. Many entries hold stamps. A
// stamp is the encoded values of the sequence fields by which an event, a row on its way to the table, is ordered among
// the events of its key.

// Upgrade converts rows that were stored under one version of a table's schema to a later version. Apply Columns to a
// row's values, and then call UpgradeHidden. An Upgrade is immutable, so goroutines may share it.
type Upgrade struct {
	Columns *value.ColumnMap
	// fields are those of the later version.
	fields schema.Fields
	// steps has a step for each change of the schema. Hidden state goes through every step in turn, so the result does
	// not depend on whether a compaction has rewritten the row in between.
	steps []upgradeStep
}

// upgradeStep has a converter for each entry of the hidden state that keeps its meaning in the next version.
type upgradeStep map[entryKey]func(payload string) string

// NewUpgrade takes all versions of a schema in order, from the version of the stored rows to the wanted version.
func NewUpgrade(versions []*schema.Table) (*Upgrade, error) {
	upgrade := &Upgrade{fields: versions[len(versions)-1].Fields}
	var previous *Rules
	for _, version := range versions {
		rules, err := New(version)
		if err != nil {
			return nil, fmt.Errorf("version %d of the table's definition: %w", version.ID, err)
		}
		if previous != nil {
			if _, widens := value.NewColumnMap(previous.fields, rules.fields); !widens {
				return nil, fmt.Errorf("version %d of the table's definition changes a type in a way that could "+
					"lose data", version.ID)
			}
			upgrade.steps = append(upgrade.steps, newUpgradeStep(previous, rules))
		}
		previous = rules
	}
	// Each step only widens types, so the whole change does too.
	upgrade.Columns, _ = value.NewColumnMap(versions[0].Fields, upgrade.fields)
	return upgrade, nil
}

// entryMeaning is what it takes to interpret an entry of the hidden state. It is zero for an entry that holds no stamp.
type entryMeaning struct {
	// order has the sequence fields whose values the entry's stamps encode.
	order seqgroup.Order
	// function is set for an entry about a column whose values are aggregated.
	function *aggregate.Column
	// field is set for an entry about one column's value, with or without a function.
	field *schema.Field
}

func (r *Rules) entryMeanings() map[entryKey]entryMeaning {
	keys := r.layout.keys
	meanings := map[entryKey]entryMeaning{}
	for _, key := range keys {
		meanings[key] = entryMeaning{}
	}
	for _, group := range r.allGroups() {
		meanings[keys[group.stampSlot]] = entryMeaning{order: group.order}
		meanings[keys[group.deleteStampSlot]] = entryMeaning{order: group.order}
		for _, member := range group.members() {
			field := &r.fields[member.column]
			meaning := entryMeaning{order: group.order, function: member.function, field: field}
			meanings[keys[member.slot]] = meaning
			if member.function != nil {
				meanings[keys[member.provenanceSlot]] = meaning
				meanings[keys[member.baseSlot]] = meaning
			}
		}
	}
	return meanings
}

func newUpgradeStep(from, to *Rules) upgradeStep {
	step := upgradeStep{}
	oldMeanings := from.entryMeanings()
	convertMirror := mirrorConverter(from, to)
	for key, meaning := range to.entryMeanings() {
		oldMeaning, existed := oldMeanings[key]
		convertStamp, sameOrder := meaning.order.StampConverter(oldMeaning.order)
		switch {
		case !existed:
		case key.tag == tagProvenance || key.tag == tagBase:
			step[key] = revocableConverter(key.tag, oldMeaning, meaning)
		case key.tag == tagMirror:
			step[key] = convertMirror
		case key.tag == tagFunction:
			step[key] = functionConverter(oldMeaning, meaning)
		case !sameOrder:
		case key.tag == tagDeleteStamp:
			step[key] = func(payload string) string { return payload[:1] + convertStamp(payload[1:]) }
		default:
			step[key] = convertStamp // The converter of an order without fields leaves any payload as it is.
		}
	}
	return step
}

// functionConverter converts the hidden state of an aggregate function. It returns nil if that state loses its meaning.
func functionConverter(from, to entryMeaning) func(payload string) string {
	convertStamp, sameOrder := to.order.StampConverter(from.order)
	if !sameOrder {
		return nil
	}
	convertInput, _ := value.Converter(&from.field.Type, &to.field.Type)
	return to.function.HiddenConverter(from.function, convertStamp, convertInput)
}

// revocableConverter converts an entry with tagProvenance or tagBase. Both hold for as long as the column keeps its
// function, and its option ignore-retract. Otherwise it returns nil.
func revocableConverter(tag entryTag, from, to entryMeaning) func(payload string) string {
	if from.function.Name() != to.function.Name() || from.function.KeepsInputs() != to.function.KeepsInputs() {
		return nil
	}
	if tag == tagProvenance {
		return func(payload string) string { return payload }
	}
	convertValue, _ := value.Converter(&from.field.Type, &to.field.Type)
	convertHidden := functionConverter(from, to)
	return func(payload string) string {
		old := decodeCell(payload)
		base := aggregate.Cell{Value: convertValue.Apply(old.Value)}
		if convertHidden != nil && old.Hidden != "" {
			base.Hidden = convertHidden(old.Hidden)
		}
		return encodeCell(base)
	}
}

// UpgradeHidden converts the hidden state of a row whose values have been converted already. It drops the entries that
// mean nothing under the later schema, as when their sequence fields or aggregate function have changed. Later events
// are then merged with the row's values alone, which stand for all earlier events.
func (u *Upgrade) UpgradeHidden(row *value.Row) error {
	var upgraded []byte
	err := forEachEntry(row.Hidden, func(key entryKey, payload string) {
		if key.tag == tagNull {
			u.restoreNull(row, int(key.fieldID))
		}
		for _, step := range u.steps {
			convert := step[key]
			if convert == nil {
				return
			}
			payload = convert(payload)
			if payload == "" {
				return
			}
		}
		upgraded = appendEntry(upgraded, key, payload)
	})
	row.Hidden = value.View(upgraded)
	return err
}

// restoreNull replaces the zero that stood for a null in a NOT NULL column, if the column has since become nullable. A
// deleted row that is still stored can have such nulls, which a data file cannot hold.
func (u *Upgrade) restoreNull(row *value.Row, fieldID int) {
	column := u.fields.IndexOfID(fieldID)
	if column >= 0 && !u.fields[column].Type.NotNull {
		row.Values[column] = value.Value{}
	}
}

// Upgrades caches the upgrades from older versions of a schema to one later version. The zero value is an empty cache.
// It is safe for concurrent use.
type Upgrades struct {
	bySchemaID sync.Map
}

// From returns the upgrade from an older version. If that upgrade is not cached, From calls loadVersions for the
// argument of NewUpgrade.
func (u *Upgrades) From(schemaID int64, loadVersions func() ([]*schema.Table, error)) (*Upgrade, error) {
	if cached, found := u.bySchemaID.Load(schemaID); found {
		return cached.(*Upgrade), nil
	}
	versions, err := loadVersions()
	if err != nil {
		return nil, err
	}
	upgrade, err := NewUpgrade(versions)
	if err != nil {
		return nil, err
	}
	u.bySchemaID.Store(schemaID, upgrade)
	return upgrade, nil
}
