package current

import (
	"slices"
	"strings"

	"merger/engine/lsm"
	"merger/internal/exec/flow"
	"merger/internal/value"
)

// A copy holds the current rows of one source, and is stored with the table that the source fills. Changes (inserts,
// updates and deletes) wait in a buffer until a commit applies them to the copy. This file answers the questions that
// arise when such a change is set aside as a dead letter, or is applied late.

// Keeps reports whether the table has begun a copy of a source.
func (c *Copies) Keeps(sourceName string) bool {
	copied := c.find(sourceName)
	return copied != nil && copied.hasRows.Load() && !copied.isObsolete.Load()
}

// EachRow calls visit for each source row that has changes in a buffer, with the origins of those changes in the order
// of their arrival. The slice is valid only during the call.
func (c *Copies) EachRow(buffer *lsm.Buffer, visit func(changes []value.Origin)) error {
	var shapes []*shape
	c.mu.Lock()
	for _, copied := range c.sources {
		shapes = slices.Concat(shapes, copied.shapes)
	}
	c.mu.Unlock()
	var origins []value.Origin
	for _, s := range shapes {
		changes := buffer.Sorted(s.input, s.layout.Width+extraCells)
		for changes.NextKey() != nil {
			origins = origins[:0]
			for change := changes.Next(); change != nil; change = changes.Next() {
				origins = append(origins, change.Origin)
			}
			visit(origins)
		}
		if err := changes.Err(); err != nil {
			return err
		}
	}
	return nil
}

// StageOf names the stage that keeps a durable state, for people: "source NAME" for the rows of a source, "result" for
// the stored result of a stateful query, or an operator's kind and the start of its hash, as in "join 3fa2c1". It
// returns "" for a state that only describes something.
func StageOf(stateName string) string {
	const shownDigits = 6
	_, rest, _ := strings.Cut(stateName, "/")
	switch {
	case strings.HasPrefix(stateName, flow.StatePrefix):
		kind, hash, _ := strings.Cut(rest, "-")
		return kind + " " + hash[:min(len(hash), shownDigits)]
	case strings.HasPrefix(stateName, queryPrefix), rest == "":
		return ""
	case strings.HasPrefix(rest, queryPrefix):
		return "result"
	}
	return "source " + rest
}
