package aggregate

import (
	"slices"
	"sort"

	"merger/internal/value"
)

// A history is the inputs of one column in one row, stored beside the column's value as its hidden state. When an input
// arrives out of order, the value is computed again from the history. An input's stamp is the encoded values of the
// sequence fields that order the inputs. A retraction is an input that takes an earlier input back, and any other input
// is an add.

// historyEntry is one input in a history. A history is sorted by stamp, and entries with equal stamps by arrival.
type historyEntry struct {
	stamp   string
	retract bool
	input   value.Value
}

// A history is stored as one nested value, which has the three fields of each entry as its members.
const membersPerEntry = 3

func encodeHistory(history []historyEntry) string {
	members := make([]value.Value, 0, membersPerEntry*len(history))
	for _, entry := range history {
		members = append(members, value.Text(entry.stamp), value.Bool(entry.retract), entry.input)
	}
	return value.Nest(members).S
}

func historyOf(cell Cell) []historyEntry {
	if cell.Hidden == "" && cell.Value.Valid {
		// The value was stored before the column had this function. It counts as the oldest input.
		return []historyEntry{{input: cell.Value}}
	}
	members := value.Text(cell.Hidden).Members(nil)
	history := make([]historyEntry, 0, len(members)/membersPerEntry+1)
	for len(members) >= membersPerEntry {
		history = append(history, historyEntry{stamp: members[0].S, retract: members[1].True(), input: members[2]})
		members = members[membersPerEntry:]
	}
	return history
}

// countUpTo returns the number of entries whose stamps are at most the given stamp.
func (c *Column) countUpTo(history []historyEntry, stamp string) int {
	return sort.Search(len(history), func(i int) bool { return c.order.CompareStamps(history[i].stamp, stamp) > 0 })
}

// insert puts an entry at its place in a cell's history, and returns the resulting cell.
func (c *Column) insert(cell Cell, entry historyEntry) (Cell, error) {
	history := historyOf(cell)
	index := c.countUpTo(history, entry.stamp)
	isNewest := index == len(history)
	history = slices.Insert(history, index, entry)
	if c.prune != nil {
		return c.recompute(c.prune(history))
	}
	if !isNewest || c.pick != nil {
		return c.recompute(history)
	}
	// The entry is the last of the history, so applying it to the cell's value gives the result.
	total, err := c.next(cell.Value, entry.input, entry.retract)
	return Cell{Value: total, Hidden: encodeHistory(history)}, err
}

// recompute runs the function over all inputs of a history, and returns a cell with the result and that history.
func (c *Column) recompute(history []historyEntry) (Cell, error) {
	if len(history) == 0 {
		return Cell{}, nil
	}
	if c.pick != nil {
		// The function's result is one of its inputs. Those that pick the newest input, as last_value does, never keep
		// a history, so this one picks the oldest.
		return Cell{Value: history[0].input, Hidden: encodeHistory(history)}, nil
	}
	var total value.Value
	for _, entry := range history {
		var err error
		total, err = c.next(total, entry.input, entry.retract)
		if err != nil {
			return Cell{}, err
		}
	}
	return Cell{Value: total, Hidden: encodeHistory(history)}, nil
}

// item is one element of an input that is an ARRAY, or one entry of an input that is a MAP.
type item struct {
	// members holds the element, or the entry's key and value.
	members []value.Value
	// key is equal for items that can replace each other.
	key string
	// retract is set if the item's input is a retraction.
	retract bool
}

// itemPruner prunes the history of a function whose inputs are lists of items with keys.
type itemPruner struct {
	// membersPerItem is 1 for an ARRAY and 2 for a MAP.
	membersPerItem int
	keyOf          func(members []value.Value) string
	// isObsolete reports whether an item cannot affect the result, given the newer items of its key, newest first.
	isObsolete func(older item, newer []item) bool
}

// prune drops the obsolete items, and the entries that have no item left. It leaves the oldest add as it is, since that
// add makes the result an empty list and not null when all items have been retracted.
func (p itemPruner) prune(history []historyEntry) []historyEntry {
	oldestAdd := slices.IndexFunc(history, func(entry historyEntry) bool { return !entry.retract })
	newerByKey := map[string][]item{}
	for i := len(history) - 1; i >= 0; i-- {
		if i == oldestAdd {
			continue
		}
		members := p.keptMembers(history[i], newerByKey)
		history[i].input = value.Nest(members)
		if len(members) == 0 {
			history = slices.Delete(history, i, i+1)
		}
	}
	return history
}

// keptMembers returns the members of an entry's items that are not obsolete, and adds those items to newerByKey.
func (p itemPruner) keptMembers(entry historyEntry, newerByKey map[string][]item) []value.Value {
	members := entry.input.Members(nil)
	// Within one input, a later item is the newer.
	for start := len(members) - p.membersPerItem; start >= 0; start -= p.membersPerItem {
		end := start + p.membersPerItem
		current := item{members: slices.Clone(members[start:end]), retract: entry.retract}
		current.key = p.keyOf(current.members)
		if p.isObsolete(current, newerByKey[current.key]) {
			members = slices.Delete(members, start, end)
		} else {
			newerByKey[current.key] = append(newerByKey[current.key], current)
		}
	}
	return members
}

// firstMemberAsKey identifies an ARRAY's element by its whole value, and a MAP's entry by its key.
func firstMemberAsKey(members []value.Value) string { return value.Nest(members[:1]).S }

// hasNewerItem is the isObsolete of a function in which the newest item of each key wins.
func hasNewerItem(_ item, newer []item) bool { return len(newer) > 0 }

// HiddenConverter returns a function that converts the hidden state of a column in an earlier schema to that of c.
// It returns nil if the earlier state means nothing to c, because the function or its options have changed. Earlier is
// nil if the column had no function.
func (c *Column) HiddenConverter(
	earlier *Column, convertStamp func(string) string, convertInput value.Conversion,
) func(hidden string) string {
	if earlier == nil || earlier.name != c.name {
		return nil
	}
	if earlier.historyOptions != c.historyOptions || earlier.keepsHistory != c.keepsHistory {
		return nil
	}
	if !c.keepsHistory {
		return convertStamp
	}
	return func(hidden string) string {
		history := historyOf(Cell{Hidden: hidden})
		for i := range history {
			history[i].stamp = convertStamp(history[i].stamp)
			history[i].input = convertInput.Apply(history[i].input)
		}
		return encodeHistory(history)
	}
}
