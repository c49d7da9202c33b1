package partialupdate

import (
	"slices"

	"merger/internal/value"
)

func (f *Folder) apply(e *value.Event) error {
	r := f.rules
	switch {
	case e.Kind == value.Assign:
		f.assign(e)
	case e.Kind == value.Erase:
		f.erase(e)
	case e.Kind == value.Adopt:
		return f.adopt(e)
	case len(r.declared) > 0:
		return f.applyGroups(e)
	case f.belowFloor(r.rest, e):
	case r.engine == deduplicate:
		newest, err := f.foldGroup(r.rest, e)
		if newest {
			f.show(!e.Kind.Retracts())
		}
		return err
	case r.engine == firstRow:
		if !f.visible() {
			f.writePlain(r.rest, e, "")
			f.show(true)
		}
	case r.removeOnDelete && e.Kind == value.Delete:
		return f.removeUpTo(e)
	case r.engine == aggregation || !e.Kind.Retracts():
		f.show(true)
		return f.foldRest(e)
	}
	return nil
}

// applyGroups is partial-update with sequence groups.
func (f *Folder) applyGroups(e *value.Event) error {
	r := f.rules
	adds := !e.Kind.Retracts()
	if !f.findGroups(e) {
		return nil
	}
	if e.Kind == value.Delete && f.removeByGroup(e) {
		return nil
	}
	for _, g := range f.touched {
		newest, err := f.foldGroup(g, e)
		if err != nil {
			return err
		}
		if newest && g.owns {
			f.set(g.presentSlot, flag(adds))
		}
		if newest && g.removes && adds {
			f.set(r.layout.removed, "")
		}
	}
	if r.hasOwners {
		f.show(slices.ContainsFunc(r.declared, func(g *group) bool { return f.slots[g.presentSlot] != "" }))
	} else if adds {
		f.show(f.slots[r.layout.removed] == "")
	}
	if !adds {
		return nil
	}
	return f.foldRest(e)
}

func flag(set bool) string {
	if set {
		return flagSet
	}
	return ""
}

// findGroups lists the groups for which the event has a sequence, and counts it for those that it has only values for.
// It reports false if a DELETE voids all of the listed groups.
func (f *Folder) findGroups(e *value.Event) bool {
	f.touched = f.touched[:0]
	f.met = f.met[:0]
	void := false
	var previous *group
	for _, column := range e.Given {
		// The columns of a group mostly lie side by side, so nearly all of them are passed over here.
		g := f.rules.groupOf[column]
		if g == previous || g == nil || !e.Values[column].Valid {
			continue
		}
		previous = g
		if slices.Contains(f.met, g) {
			continue
		}
		f.met = append(f.met, g)
		switch {
		case !g.hasSequence(e):
			f.tally[g.number].Unsequenced++
		case f.belowFloor(g, e):
			void = true
		default:
			f.touched = append(f.touched, g)
		}
	}
	return len(f.touched) > 0 || !void
}

// hasSequence reports whether an event takes part in a declared group.
func (g *group) hasSequence(e *value.Event) bool {
	for _, column := range g.sequence {
		if e.Values[column].Valid {
			return true
		}
	}
	return false
}

// removeByGroup wipes the row if a removing group takes the -D. Only that group's sequence is remembered.
func (f *Folder) removeByGroup(e *value.Event) bool {
	removes := func(g *group) bool { return g.removes && f.isNewest(g, e) }
	if !slices.ContainsFunc(f.touched, removes) {
		return false
	}
	removing := slices.DeleteFunc(f.touched, func(g *group) bool { return !removes(g) })
	f.wipe(e)
	for _, g := range removing {
		f.advance(g, e)
	}
	f.set(f.rules.layout.removed, flagSet)
	return true
}

// removeUpTo is remove-record-on-delete. Under a sequence.field it spares what came later in sequence.
func (f *Folder) removeUpTo(e *value.Event) error {
	g := f.rules.rest
	stamp := g.order.Stamp(e.Values)
	if f.isNewest(g, e) {
		f.wipe(e)
	}
	if g.order.IsArrival() {
		return nil
	}
	f.set(g.floorSlot, floorOpen+stamp)
	for i := range g.folded {
		m := &g.folded[i]
		cell, err := m.function.Erase(f.cell(m), stamp)
		if err != nil {
			return f.blame(m, err)
		}
		f.setCell(m, cell)
	}
	return nil
}
