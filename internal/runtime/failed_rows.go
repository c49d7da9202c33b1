package runtime

import (
	"merger/internal/catalog/deadletter"
	"merger/internal/exec/current"
)

// A stateful query, such as a join, may fail on a row. The row is then set aside: a dead letter names it, until the
// query takes the row back.

// FailedRowChanges returns the changes to a table's dead letters for the rows that a stage has last set aside or taken
// back.
func FailedRowChanges(stage *current.Stage) (changes []deadletter.OutboxEntry) {
	added, withdrawn := stage.FailedRows()
	for _, row := range withdrawn {
		changes = append(changes, deadletter.OutboxEntry{DeadLetter: row, Removed: true})
	}
	for _, row := range added {
		changes = append(changes, deadletter.OutboxEntry{DeadLetter: row})
	}
	return changes
}
