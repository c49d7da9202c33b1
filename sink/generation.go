package sink

import (
	"strconv"

	"merger/internal/paimon"
	"merger/internal/state"
)

// A generation numbers a commit, and rises from each commit to the next. Rows and durable states store generations to
// order their inputs. A commit's generation is the id of its snapshot, plus an offset. The offset is 0 unless the table
// has been rebuilt from a table whose generations were higher.

// generationState names the durable state whose description is the offset. It has no entries.
const generationState = "generation"

// Generation returns the generation of the commit that follows a snapshot, given the snapshot's durable states. The
// snapshot may be nil.
func Generation(after *paimon.Snapshot, states *state.Draft) int64 {
	id, _ := after.Next()
	offset, _ := strconv.ParseInt(string(states.Description(generationState)), 10, 64)
	return id + offset
}

// RaiseGeneration changes a snapshot's durable states, so that the commit that follows the snapshot has at least a
// given generation.
func RaiseGeneration(after *paimon.Snapshot, states *state.Draft, least int64) {
	states.Drop(generationState)
	if offset := least - Generation(after, states); offset > 0 {
		states.Describe(generationState, strconv.AppendInt(nil, offset, 10))
	}
}
