package partialupdate

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"strings"

	"merger/internal/value"
	"merger/schema"
)

// Folder folds the events of one key at a time: Begin, Fold for each event, End.
type Folder struct {
	rules *Rules
	row   *value.Row
	// blank is set while nothing is known about the key.
	blank bool
	// slots is the hidden state, and stateful says whether any of it may be set.
	slots    []string
	stateful bool
	encoded  []byte
	// met lists the declared groups that the current event has a value for, and touched those that it takes part in.
	met, touched []*group
	tally        Tally
}

// NewFolder returns a Folder.
func (r *Rules) NewFolder() *Folder {
	return &Folder{rules: r, slots: make([]string, len(r.layout.keys)), tally: make(Tally, len(r.declared)+1)}
}

// Begin starts on a key. If it was not found, the row's contents are ignored.
func (f *Folder) Begin(row *value.Row, found bool) error {
	f.row = row
	f.blank = !found
	f.clearSlots()
	if !found {
		clear(row.Values)
		row.Kind = value.Delete
		row.Hidden = ""
	}
	if row.Hidden == "" {
		return nil
	}
	f.stateful = true
	r := f.rules
	if err := r.layout.decode(row.Hidden, f.slots); err != nil {
		return err
	}
	for i, slot := range r.layout.nulls {
		if f.slots[slot] != "" {
			row.Values[r.notNull[i]] = value.Value{}
			f.slots[slot] = ""
		}
	}
	return nil
}

func (f *Folder) clearSlots() {
	if f.stateful {
		clear(f.slots)
		f.stateful = false
	}
}

func (f *Folder) set(slot int, payload string) {
	if payload != "" || f.stateful {
		f.slots[slot] = payload
		f.stateful = true
	}
}

func (f *Folder) show(visible bool) {
	f.row.Kind = value.Delete
	if visible {
		f.row.Kind = value.Insert
	}
}

func (f *Folder) visible() bool { return f.row.Kind != value.Delete }

// wipe forgets all but the key.
func (f *Folder) wipe(e *value.Event) {
	clear(f.row.Values)
	for _, column := range f.rules.key {
		f.row.Values[column] = e.Values[column]
	}
	f.clearSlots()
	f.show(false)
}

// Fold applies an admitted event. The row may then point into the event's strings. After an error, only Begin or Restore make it usable.
func (f *Folder) Fold(e *value.Event) error {
	r := f.rules
	if e.Kind == value.Expire {
		f.expire(e)
		return nil
	} else if e.KeyOnly {
		// One that has a sequence of its own must be remembered, in case the add comes late.
		stamped := slices.ContainsFunc(e.Given, func(column int32) bool { return e.Values[column].Valid && r.IsSequence(int(column)) })
		if !stamped && (f.blank || (!f.visible() && len(r.declared) == 0)) {
			return nil
		}
		if err := r.checkRetraction(e.Kind); err != nil {
			return fmt.Errorf("key %s: %w", r.describeKey(e.Values), err)
		}
		for _, column := range e.Given {
			if e.Values[column] == value.Cleared {
				e.Values[column] = f.row.Values[column]
			}
		}
	}
	if f.blank || (r.NeedsTime() && f.isOutlived(e)) {
		f.wipe(e)
		f.blank = false
	}
	if e.Unchanged {
		if err := f.checkUnchanged(e); err != nil {
			return err
		}
	}
	if err := f.apply(e); err != nil {
		return fmt.Errorf("key %s: %w", r.describeKey(e.Values), err)
	}
	if r.NeedsTime() {
		f.noteTime(e.Millis)
	}
	if len(r.notNull) > len(r.key) && f.visible() && !e.Paired {
		for _, column := range r.notNull {
			if !f.row.Values[column].Valid {
				return fmt.Errorf("key %s: the merge leaves the NOT NULL column %s null; let the column be null",
					r.describeKey(e.Values), r.fields[column].Name)
			}
		}
	}
	return nil
}

// checkUnchanged fails if an event refers to a stored value, but nothing of that value's group is stored.
func (f *Folder) checkUnchanged(e *value.Event) error {
	r := f.rules
	for _, g := range r.groups() {
		members := slices.Concat(g.plain, g.folded)
		at := slices.IndexFunc(members, func(m member) bool { return e.Values[m.column] == value.Unchanged })
		stored := (g == r.rest && f.visible()) || slices.ContainsFunc(members, func(m member) bool { return f.row.Values[m.column].Valid })
		if at >= 0 && (!stored || (r.engine == deduplicate && !f.visible())) && f.isNewest(g, e) && !f.belowFloor(g, e) {
			return fmt.Errorf("key %s: the record leaves the large value of %s unchanged, but the table has none; have the capture tool "+
				"send it (for PostgreSQL, REPLICA IDENTITY FULL), or begin with a snapshot", r.describeKey(e.Values), r.fields[members[at].column].Name)
		}
	}
	return nil
}

// Saved is a key as it was between two events.
type Saved struct {
	values          []value.Value
	slots           []string
	kind            value.Kind
	blank, stateful bool
}

// Save notes the current key's state.
func (f *Folder) Save(s *Saved) {
	*s = Saved{append(s.values[:0], f.row.Values...), append(s.slots[:0], f.slots...), f.row.Kind, f.blank, f.stateful}
}

// Restore undoes the events since Save, even one that has failed.
func (f *Folder) Restore(s *Saved) {
	copy(f.row.Values, s.values)
	copy(f.slots, s.slots)
	f.row.Kind = s.kind
	f.blank = s.blank
	f.stateful = s.stateful
}

// End finishes the row's hidden state, which is good until the next End. It reports false if the key is still unknown.
func (f *Folder) End() bool {
	if r := f.rules; !f.visible() {
		for i, column := range r.notNull {
			if !f.row.Values[column].Valid {
				f.set(r.layout.nulls[i], flagSet)
			}
		}
	}
	f.row.Hidden = ""
	if f.stateful {
		f.encoded = f.rules.layout.encode(f.encoded[:0], f.slots)
		f.row.Hidden = value.View(f.encoded)
	}
	return !f.blank
}

func (f *Folder) storedTime() int64 {
	if millis, n := binary.Varint(value.Bytes(f.slots[f.rules.layout.time])); n > 0 {
		return millis
	}
	return math.MinInt64
}

// isOutlived reports whether the row is a tombstone that has expired by an event's time.
func (f *Folder) isOutlived(e *value.Event) bool { return !f.visible() && f.expired(e.Millis) }

func (f *Folder) expired(millis int64) bool {
	stored := f.storedTime()
	return stored != math.MinInt64 && millis-stored > f.rules.tombstoneTTL.Milliseconds()
}

func (f *Folder) noteTime(millis int64) {
	payload := ""
	if !f.visible() {
		payload = string(binary.AppendVarint(nil, max(millis, f.storedTime())))
	}
	f.set(f.rules.layout.time, payload)
}

// Forgettable reports whether an invisible row can have no effect on events with a timestamp from horizonMillis on.
// It ends the work on the current key.
func (f *Folder) Forgettable(row *value.Row, horizonMillis int64) bool {
	r := f.rules
	if (len(r.declared) == 0 && r.rest.order.IsArrival()) || strings.HasPrefix(row.Hidden, expiredState) {
		return true
	}
	f.clearSlots()
	if !r.NeedsTime() || row.Hidden == "" || horizonMillis == math.MinInt64 {
		return false
	}
	f.stateful = true
	return r.layout.decode(row.Hidden, f.slots) == nil && f.expired(horizonMillis)
}

func (r *Rules) describeKey(row []value.Value) string {
	var fields []schema.Field
	var values []value.Value
	for _, column := range slices.Sorted(slices.Values(r.key)) {
		fields = append(fields, r.fields[column])
		values = append(values, row[column])
	}
	return string(value.AppendObject(nil, fields, values))
}
