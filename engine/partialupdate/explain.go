package partialupdate

import (
	"fmt"
	"slices"
	"strings"

	"merger/internal/value"
)

// Effect is what an event has done to a group, or to the row as a whole.
type Effect struct {
	Group string
	// Why is a verdict, a colon and the reason.
	Why string
	// Changes has an entry such as "paid: 5 → 7" for each column that has changed.
	Changes []string
}

// Explain is Fold that says what it has done. After an error, the row is as it was.
func (f *Folder) Explain(e *value.Event) (effects []Effect, err error) {
	var before, after Saved
	f.Save(&before)
	if err := f.Fold(e); err != nil {
		f.Restore(&before)
		return nil, err
	}
	// The reasons lie in the old row. Fold comes first, since it completes an event that has only its key.
	f.Save(&after)
	f.Restore(&before)
	defer f.Restore(&after)
	r := f.rules
	if r.NeedsTime() && f.isOutlived(e) {
		f.wipe(e)
	}
	for number, described := range r.Groups() {
		effect := Effect{Group: described.Name}
		g := r.groups()[number]
		for _, column := range described.Columns {
			if was, is, t := before.values[column], after.values[column], &r.fields[column].Type; was != is {
				effect.Changes = append(effect.Changes, fmt.Sprintf("%s: %s → %s", r.fields[column].Name, value.AppendJSON(nil, t, was), value.AppendJSON(nil, t, is)))
			}
		}
		effect.Why = f.judge(g, e, effect.Changes != nil)
		if effect.Why != "" {
			effects = append(effects, effect)
		}
	}
	switch wasVisible, visible := before.kind != value.Delete, after.kind != value.Delete; {
	case wasVisible && !visible:
		effects = append(effects, Effect{Group: "the row", Why: "removed: " + r.whyHidden()})
	case !visible && !e.Kind.Retracts():
		effects = append(effects, Effect{Group: "the row", Why: "still hidden: " + r.whyHidden()})
	case effects == nil:
		effects = append(effects, Effect{Group: "the row", Why: "no change: the event has nothing but the key"})
	}
	return effects, nil
}

func (r *Rules) whyHidden() string {
	if r.hasOwners {
		return "no group of '" + rowOwnerKey + "' is present"
	}
	return "a delete is the newest word on it"
}

// judge returns "" for a group that the event has nothing to do with.
func (f *Folder) judge(g *group, e *value.Event, changes bool) string {
	r := f.rules
	isSet := func(column int) bool { return e.Values[column].Valid }
	brings := slices.ContainsFunc(g.columns(), isSet)
	takesPart := slices.ContainsFunc(g.sequence, isSet)
	if g == r.rest {
		takesPart = len(r.declared) == 0 || (brings && !e.Kind.Retracts())
	}
	verb := "applied"
	stamp := strings.TrimSpace(r.names(g.order.Columns()) + " " + g.order.Spell(g.order.Stamp(e.Values)))
	if e.Kind.Retracts() {
		verb = "retracted"
	}
	switch stored := f.stamp(g); {
	case !takesPart && changes:
		return "cleared: the whole row is forgotten"
	case !takesPart && brings && g != r.rest:
		return "ignored: " + r.names(g.sequence) + " is null"
	case !takesPart:
		return ""
	case f.belowFloor(g, e):
		return fmt.Sprintf("ignored: %s is not newer than a delete at %s", stamp, g.order.Spell(f.slots[g.floorSlot][1:]))
	case r.engine == firstRow && f.visible():
		return "ignored: the first row stands"
	case g.order.IsArrival() && r.engine == partialUpdate && !e.Kind.Retracts():
		return verb + ": without a sequence, the last value that is not null stands"
	case g.order.IsArrival():
		return verb + ": without a sequence, events count as they arrive"
	case !f.isNewest(g, e) && changes:
		return fmt.Sprintf("late: %s is older than %s, but aggregates and gaps still take it", stamp, g.order.Spell(stored))
	case !f.isNewest(g, e):
		return fmt.Sprintf("ignored: %s is older than %s", stamp, g.order.Spell(stored))
	case g.order.CompareStamps(stored, "") == 0:
		return fmt.Sprintf("%s: %s is the first", verb, stamp)
	case g.order.CompareStamps(g.order.Stamp(e.Values), stored) == 0:
		return fmt.Sprintf("%s: %s is a tie, which the later arrival wins", verb, stamp)
	default:
		return fmt.Sprintf("%s: %s is newer than %s", verb, stamp, g.order.Spell(stored))
	}
}
