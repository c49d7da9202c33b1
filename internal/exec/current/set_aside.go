package current

import (
	"crypto/sha256"
	"errors"
	"fmt"

	"merger/internal/catalog"
	"merger/internal/catalog/deadletter"
	"merger/internal/exec/flow"
	"merger/internal/value"
	"merger/schema"
	"merger/sink"
)

// A stateful query, such as a join, can fail on a row that is made of several records. The job then stops, or sets that
// row aside: the query goes on as if the row were absent, and a dead letter names the row. When the row's inputs
// change, the query takes the row back, which removes the dead letter, and tries the new row.

// failedRow is a row on which a query has failed.
type failedRow struct {
	letter deadletter.DeadLetter
	// count is how often the row has been added, minus how often it has been taken back.
	count int
}

// setAside is flow.Options.OnFailure.
func (s *Stage) setAside(failure *flow.Failure) error {
	if !s.SetsRowsAside && !failure.IsWithdrawn {
		return fmt.Errorf("table %s: %w\n  hint: correct the row at its source, or correct the query and --rebuild; "+
			"to set such rows aside and go on, SET 'merger.on-error' = 'dead-letter'", s.Copies.table.Name, failure)
	}
	digest := sha256.Sum256(fmt.Appendf(nil, "%q %q %q", failure.Node, failure.ID, failure.Row))
	letter := deadletter.OfRow(digest[:16], failure.Row, failure.Err)

	s.mu.Lock()
	defer s.mu.Unlock()
	row := s.failedRows[letter.ID]
	if row == nil {
		row = &failedRow{letter: letter}
		s.failedRows[letter.ID] = row
	}
	if failure.IsWithdrawn {
		row.count--
		return nil
	}
	row.count++
	s.failures++
	if s.failures > s.Tolerance.RejectionsMax {
		return errors.Join(sink.ErrTooManyRejections, failure)
	}
	return nil
}

// FailedRows returns the dead letters of the rows that the last call of Run has set aside, and of those that it has
// taken back.
func (s *Stage) FailedRows() (added, withdrawn []deadletter.DeadLetter) {
	for _, row := range s.failedRows {
		if row.count > 0 {
			added = append(added, row.letter)
		} else if row.count < 0 {
			withdrawn = append(withdrawn, row.letter)
		}
	}
	return added, withdrawn
}

// RefuseResults makes the next calls of Run set aside the result rows whose events the table could not merge. It
// returns one of the errors if that cannot help, because all those rows have been set aside already.
func (s *Stage) RefuseResults(failures []sink.EventError) error {
	if s.refused == nil {
		s.refused = map[value.Origin]error{}
	}
	before := len(s.refused)
	for _, failure := range failures {
		s.refused[failure.Origin] = failure.Err
	}
	if len(s.refused) == before {
		return &failures[0]
	}
	return nil
}

// ForgetRefusedResults undoes RefuseResults. Call it if the input of Run changes, since the results then change too.
func (s *Stage) ForgetRefusedResults() { s.refused = nil }

// resultFailure returns the failure of a row of a query's result.
func (q *Query) resultFailure(table *catalog.Table, id []byte, row []value.Value, cause error) *flow.Failure {
	var fields schema.Fields
	for _, column := range q.Columns {
		fields = append(fields, table.Schema.Fields[column])
	}
	return &flow.Failure{Node: q.name, ID: id, Row: string(value.AppendObject(nil, fields, row)), Err: cause}
}
