package partialupdate

import (
	"fmt"

	"merger/engine/aggregate"
	"merger/internal/value"
)

// The flags of a floor: whether an event with the floor's own stamp gets through.
const (
	floorOpen   = "\x00"
	floorClosed = "\x01"
)

func (f *Folder) belowFloor(g *group, e *value.Event) bool {
	floor := f.slots[g.floorSlot]
	if floor == "" {
		return false
	}
	order := g.order.CompareStamps(g.order.Stamp(e.Values), floor[1:])
	return order < 0 || (order == 0 && floor[:1] == floorClosed)
}

// isNewest reports whether the event is not older than any that the group has seen.
func (f *Folder) isNewest(g *group, e *value.Event) bool {
	if g.stampHidden {
		return g.order.CompareStamps(g.order.Stamp(e.Values), f.stamp(g)) >= 0
	}
	return g.order.Compare(e.Values, f.row.Values) >= 0
}

// stamp returns the stamp of the group's newest event.
func (f *Folder) stamp(g *group) string {
	if stamp := f.slots[g.stampSlot]; stamp != "" {
		return stamp
	}
	return g.order.Stamp(f.row.Values)
}

// advance makes the event the group's newest.
func (f *Folder) advance(g *group, e *value.Event) {
	for _, column := range g.sequence {
		f.row.Values[column] = e.Values[column].Stored()
	}
	if g.stampHidden {
		f.set(g.stampSlot, g.order.Stamp(e.Values))
	}
}

// foldGroup applies an event to one group, and reports whether it is the newest.
func (f *Folder) foldGroup(g *group, e *value.Event) (bool, error) {
	newest := f.isNewest(g, e)
	counts := &f.tally[g.number]
	counts.Events++
	if newest {
		previous := ""
		if e.Sparse && !g.order.IsArrival() {
			previous = f.stamp(g)
		}
		f.advance(g, e)
		f.writePlain(g, e, previous)
	} else if counts.Late++; f.stateful {
		f.writeLagging(g, e)
	}
	stamp := ""
	if g.stamped {
		stamp = g.order.Stamp(e.Values)
	}
	for i := range g.folded {
		if err := f.foldMember(&g.folded[i], e, stamp); err != nil {
			return false, err
		}
	}
	return newest, nil
}

// written returns what an event puts in a plain member, and false if it leaves the member out.
func written(e *value.Event, column int) (value.Value, bool) {
	v := e.Values[column]
	if !v.Valid && v == value.Unchanged {
		return v, false
	} else if e.Kind.Retracts() {
		return value.Value{}, true
	}
	return v.Stored(), !e.Sparse || v.Given()
}

// writePlain applies the group's newest event. A member that it leaves out stays at the previous stamp.
func (f *Folder) writePlain(g *group, e *value.Event, previous string) {
	for _, m := range g.plain {
		if v, writes := written(e, m.column); writes {
			f.row.Values[m.column] = v
			f.set(m.slot, "")
		} else if f.slots[m.slot] == "" {
			f.set(m.slot, previous)
		}
	}
}

// writeLagging lets a late event fill the members that newer ones left out.
func (f *Folder) writeLagging(g *group, e *value.Event) {
	stamp := ""
	for _, m := range g.plain {
		v, writes := written(e, m.column)
		if !writes || f.slots[m.slot] == "" {
			continue
		}
		if stamp == "" {
			stamp = g.order.Stamp(e.Values)
		}
		if g.order.CompareStamps(stamp, f.slots[m.slot]) >= 0 {
			f.row.Values[m.column] = v
			f.set(m.slot, stamp)
		}
	}
}

// foldRest applies an event to the aggregated columns of no declared group.
func (f *Folder) foldRest(e *value.Event) error {
	r, g := f.rules, f.rules.rest
	if r.engine == aggregation {
		_, err := f.foldGroup(g, e)
		return err
	}
	if g.stampHidden && f.isNewest(g, e) {
		f.advance(g, e)
	}
	if len(g.folded) == 0 {
		return nil
	}
	stamp := ""
	if g.stamped {
		stamp = g.order.Stamp(e.Values)
	}
	// Under partial-update a null changes nothing here, so a narrow event costs only its own columns.
	for _, column := range e.Given {
		if m := r.restMember[column]; m != nil {
			if err := f.foldMember(m, e, stamp); err != nil {
				return err
			}
		}
	}
	return nil
}

func (f *Folder) foldMember(m *member, e *value.Event, stamp string) error {
	v := e.Values[m.column]
	if !v.Valid && v == value.Unchanged {
		return nil
	}
	cell, err := m.function.Apply(f.cell(m), aggregate.Input{
		Value: v, Retract: e.Kind.Retracts(), Absent: e.Sparse && !v.Given(), Stamp: stamp,
	})
	if err != nil {
		return f.blame(m, err)
	}
	f.setCell(m, cell)
	return nil
}

func (f *Folder) blame(m *member, err error) error {
	return fmt.Errorf("column %s: %w", f.rules.fields[m.column].Name, err)
}

func (f *Folder) cell(m *member) aggregate.Cell {
	return aggregate.Cell{Value: f.row.Values[m.column], Hidden: f.slots[m.slot]}
}

func (f *Folder) setCell(m *member, cell aggregate.Cell) {
	f.row.Values[m.column] = cell.Value
	f.set(m.slot, cell.Hidden)
}
