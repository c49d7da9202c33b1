package aggregate

import (
	"slices"
	"sort"

	"merger/internal/value"
)

// entry is one input of a history. A history is ordered by stamp, and then by arrival.
type entry struct {
	stamp   string
	retract bool
	input   value.Value
}

// A stored history is a nested value with three members to an entry.
const entryMembers = 3

func encodeHistory(history []entry) string {
	members := make([]value.Value, 0, entryMembers*len(history))
	for _, e := range history {
		members = append(members, value.Text(e.stamp), value.Bool(e.retract), e.input)
	}
	return value.Nest(members).S
}

func (c *Column) history(cell Cell) []entry {
	if cell.Hidden == "" && cell.Value.Valid {
		// The value was stored before the column had this function. It counts as the oldest input.
		return []entry{{input: cell.Value}}
	}
	members := value.Text(cell.Hidden).Members(nil)
	history := make([]entry, 0, len(members)/entryMembers+1)
	for ; len(members) >= entryMembers; members = members[entryMembers:] {
		history = append(history, entry{members[0].S, members[1].True(), members[2]})
	}
	return history
}

func (c *Column) countUpTo(history []entry, stamp string) int {
	return sort.Search(len(history), func(i int) bool { return c.order.CompareStamps(history[i].stamp, stamp) > 0 })
}

func (c *Column) record(cell Cell, e entry) (Cell, error) {
	history := c.history(cell)
	at := c.countUpTo(history, e.stamp)
	history = slices.Insert(history, at, e)
	if c.prune != nil {
		history = c.prune(history)
	} else if at == len(history)-1 && c.pick == nil {
		total, err := c.next(cell.Value, e.input, e.retract)
		return Cell{total, encodeHistory(history)}, err
	}
	return c.replay(history)
}

func (c *Column) replay(history []entry) (Cell, error) {
	if len(history) == 0 {
		return Cell{}, nil
	}
	if c.pick != nil {
		return Cell{history[0].input, encodeHistory(history)}, nil
	}
	var total value.Value
	for _, e := range history {
		var err error
		total, err = c.next(total, e.input, e.retract)
		if err != nil {
			return Cell{}, err
		}
	}
	return Cell{total, encodeHistory(history)}, nil
}

// item is one element of an array input, or one entry of a map input.
type item struct {
	key     string
	members []value.Value
	retract bool
}

// pruneItems returns a prune for a function whose inputs are lists of keyed items, each width members long. An item
// goes if the newer ones of its key have made it dead. The oldest add stays whole, since it is what makes the result
// an empty list rather than null.
func pruneItems(width int, key func([]value.Value) string, dead func(old item, newer []item) bool) func([]entry) []entry {
	return func(history []entry) []entry {
		oldestAdd := slices.IndexFunc(history, func(e entry) bool { return !e.retract })
		newer := map[string][]item{}
		for i := len(history) - 1; i >= 0; i-- {
			if i == oldestAdd {
				continue
			}
			e := &history[i]
			members := e.input.Members(nil)
			for at := len(members) - width; at >= 0; at -= width {
				it := item{key(members[at:]), slices.Clone(members[at : at+width]), e.retract}
				if dead(it, newer[it.key]) {
					members = slices.Delete(members, at, at+width)
				} else {
					newer[it.key] = append(newer[it.key], it)
				}
			}
			e.input = value.Nest(members)
			if len(members) == 0 {
				history = slices.Delete(history, i, i+1)
			}
		}
		return history
	}
}

// identity returns a string that is equal for equal values.
func identity(values ...value.Value) string { return value.Nest(values).S }

// StateConverter returns what turns the hidden state of a column under an earlier definition into this one's, given the
// conversions of its stamps and its inputs. It returns nil if the function has changed.
func (c *Column) StateConverter(earlier *Column, stamp func(string) string, input value.Conversion) func(string) string {
	switch {
	case earlier == nil, earlier.name != c.name, earlier.tuning != c.tuning, earlier.keepsHistory != c.keepsHistory:
		return nil
	case !c.keepsHistory:
		return stamp
	}
	return func(hidden string) string {
		history := c.history(Cell{Hidden: hidden})
		for i, e := range history {
			history[i] = entry{stamp(e.stamp), e.retract, input.Apply(e.input)}
		}
		return encodeHistory(history)
	}
}
