package partialupdate

import (
	"slices"

	"merger/internal/value"
)

// assign is SQL's UPDATE: the given columns take their values with no aggregation, and the other sequences stay.
func (f *Folder) assign(e *value.Event) {
	given := func(column int) bool { return e.Values[column].Given() }
	for _, column := range e.Given {
		if given(int(column)) {
			f.row.Values[column] = e.Values[column].Stored()
		}
	}
	for _, g := range f.rules.groups() {
		if g.stampHidden && slices.ContainsFunc(g.sequence, given) {
			f.set(g.stampSlot, g.order.Stamp(f.row.Values))
		}
		stamp := f.stamp(g)
		for _, m := range g.plain {
			if given(m.column) {
				f.set(m.slot, "")
			}
		}
		for i := range g.folded {
			if m := &g.folded[i]; given(m.column) {
				f.setCell(m, m.function.Assign(f.cell(m), f.row.Values[m.column], stamp))
			}
		}
	}
}

// erase is SQL's DELETE: the row goes, and each group's sequence becomes a floor that only a newer event passes.
func (f *Folder) erase(e *value.Event) {
	groups := f.rules.groups()
	floors := make([]string, len(groups))
	for i, g := range groups {
		floors[i] = f.slots[g.floorSlot]
		if stamp := f.stamp(g); g.order.CompareStamps(stamp, "") > 0 {
			floors[i] = floorClosed + stamp
		}
	}
	f.wipe(e)
	for i, g := range groups {
		f.set(g.floorSlot, floors[i])
	}
}

// expire forgets a key, unless its row has changed in the given columns since it was found to be old.
func (f *Folder) expire(e *value.Event) {
	if f.visible() && !slices.ContainsFunc(e.Given, func(column int32) bool { return f.row.Values[column] != e.Values[column] }) {
		f.wipe(e)
		f.set(f.rules.layout.expired, flagSet)
	}
}
