package partialupdate

import (
	"fmt"
	"slices"
	"sync"

	"merger/engine/aggregate"
	"merger/engine/seqgroup"
	"merger/internal/value"
	"merger/schema"
)

// Upgrade brings rows that were stored under one version of a table's definition to a later one. It may be shared.
type Upgrade struct {
	Columns *value.ColumnMap
	fields  schema.Fields
	// steps has one for each change. A row goes through them all, so it does not matter when it was last rewritten.
	steps []step
}

// step holds the entries of hidden state that keep their meaning, each with what converts its payload.
type step map[slotKey]func(payload string) string

// NewUpgrade takes the versions of a definition, from a row's to the wanted one.
func NewUpgrade(versions []*schema.Table) (*Upgrade, error) {
	u := &Upgrade{fields: versions[len(versions)-1].Fields}
	var before *Rules
	for _, version := range versions {
		r, err := New(version)
		if err != nil {
			return nil, fmt.Errorf("version %d of the table's definition: %w", version.ID, err)
		}
		if before != nil {
			if _, widens := value.NewColumnMap(before.fields, r.fields); !widens {
				return nil, fmt.Errorf("version %d of the table's definition changes a type in a way that could lose data", version.ID)
			}
			u.steps = append(u.steps, newStep(before, r))
		}
		before = r
	}
	u.Columns, _ = value.NewColumnMap(versions[0].Fields, u.fields) // Widenings add up to one.
	return u, nil
}

// meaning is what an entry of hidden state is about.
type meaning struct {
	order    seqgroup.Order
	function *aggregate.Column
	field    *schema.Field
}

func (r *Rules) meanings() map[slotKey]meaning {
	meanings := map[slotKey]meaning{}
	for _, key := range r.layout.keys {
		meanings[key] = meaning{}
	}
	for _, g := range r.groups() {
		for _, slot := range []int{g.stampSlot, g.floorSlot} {
			meanings[r.layout.keys[slot]] = meaning{order: g.order}
		}
		for _, m := range slices.Concat(g.plain, g.folded) {
			meanings[r.layout.keys[m.slot]] = meaning{g.order, m.function, &r.fields[m.column]}
		}
	}
	return meanings
}

func newStep(from, to *Rules) step {
	s := step{}
	before := from.meanings()
	for key, now := range to.meanings() {
		was, existed := before[key]
		stamp, same := now.order.StampConverter(was.order)
		switch {
		case !existed, !same:
		case key.tag == tagFunction:
			input, _ := value.Converter(&was.field.Type, &now.field.Type)
			s[key] = now.function.StateConverter(was.function, stamp, input)
		case key.tag == tagFloor:
			s[key] = func(payload string) string { return payload[:1] + stamp(payload[1:]) }
		default:
			s[key] = stamp
		}
	}
	return s
}

// Hidden upgrades the hidden state of a row whose values have been. What has lost its meaning is dropped, and the
// visible values then stand for all that came before.
func (u *Upgrade) Hidden(row *value.Row) error {
	var upgraded []byte
	err := eachEntry(row.Hidden, func(key slotKey, payload string) {
		if key.tag == tagNull {
			if column := u.fields.IndexOfID(int(key.id)); column >= 0 && !u.fields[column].Type.NotNull {
				row.Values[column] = value.Value{}
			}
		}
		for _, s := range u.steps {
			if s[key] == nil {
				return
			}
			payload = s[key](payload)
		}
		upgraded = appendEntry(upgraded, key, payload)
	})
	row.Hidden = value.View(upgraded)
	return err
}

// Upgrades remembers the Upgrade from each older version of one definition. The zero value is ready, and goroutines may share it.
type Upgrades struct{ known sync.Map }

// From returns the one from a version. The first time, it calls load for what NewUpgrade takes.
func (u *Upgrades) From(id int64, load func() ([]*schema.Table, error)) (*Upgrade, error) {
	if known, found := u.known.Load(id); found {
		return known.(*Upgrade), nil
	}
	versions, err := load()
	if err != nil {
		return nil, err
	}
	upgrade, err := NewUpgrade(versions)
	if err == nil {
		u.known.Store(id, upgrade)
	}
	return upgrade, err
}
