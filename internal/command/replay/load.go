package replay

import (
	"context"
	"slices"

	"merger/internal/catalog/deadletter"
	"merger/internal/runtime"
)

// A dead letter is a bad record that a job has stored aside instead of applying it. A replay retries the dead letters
// in the order of their ids, in rounds. A round takes as many as fit in memory, makes an entry for each, turns the
// entries into events (changes to the table's rows), and commits the events.

const (
	// valueBytes is the size of a value.Value.
	valueBytes = 32
	// entryBytes estimates the memory that a dead letter needs until its round is committed, not counting its record
	// and its event.
	entryBytes = 4 << 10
)

// load fills the round with the first dead letters whose ids are greater than after. They fit in budgetBytes, unless
// the first alone is larger. The scan is unordered, so whenever load has gathered twice the budget, it keeps only the
// lowest ids that fit in the budget.
func (r *round) load(ctx context.Context, after deadletter.ID, budgetBytes int64) error {
	stored := r.writer.DeadLetters()
	// Once a dead letter is left for a later round, all with greater ids must be left too. From then on, last is the
	// greatest id that this round may take.
	var last *deadletter.ID
	err := runtime.ScanDeadLetters(ctx, stored.Table, stored.State(), func(deadLetter deadletter.DeadLetter) {
		if deadLetter.Compare(after) <= 0 || (last != nil && deadLetter.Compare(*last) > 0) {
			return
		}
		r.entries = append(r.entries, entry{DeadLetter: deadLetter})
		r.loadedBytes += r.bytesOf(&deadLetter)
		if r.loadedBytes <= 2*budgetBytes {
			return
		}
		r.keepFirst(budgetBytes)
		if r.hasMore {
			last = new(r.entries[len(r.entries)-1].ID)
		}
	})
	r.keepFirst(budgetBytes)
	return err
}

// keepFirst sorts the entries, and drops the last ones until the rest fit in budgetBytes.
func (r *round) keepFirst(budgetBytes int64) {
	slices.SortFunc(r.entries, func(a, b entry) int { return a.Compare(b.ID) })
	for r.loadedBytes > budgetBytes && len(r.entries) > 1 {
		last := len(r.entries) - 1
		r.loadedBytes -= r.bytesOf(&r.entries[last].DeadLetter)
		r.entries = r.entries[:last]
		r.hasMore = true
	}
}

// bytesOf estimates the memory of an entry, whose event has a value for each column.
func (r *round) bytesOf(deadLetter *deadletter.DeadLetter) int64 {
	return deadLetter.Bytes() + entryBytes + valueBytes*int64(len(r.table.Schema.Fields))
}
