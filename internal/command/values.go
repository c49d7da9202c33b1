package command

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"merger/config"
	"merger/internal/catalog"
	"merger/internal/exec"
	"merger/internal/expr"
	"merger/internal/plan"
	"merger/internal/value"
	"merger/schema"
	"merger/sink"
)

// A job file is a script that is run again at every restart. So that each statement takes effect once, a table's
// snapshot records the identity (a hash of the text) of each statement that has changed the table.
//
// That is not enough for INSERT … VALUES. If the user adds rows to a statement that has already run, the statement gets
// a new identity, and yet its old rows must not be inserted again. Each such INSERT therefore also writes a receipt: a
// small file that lists a fingerprint (a hash) of each row that the statement has inserted.
//
// A row is spare if the receipt of a recorded statement lists it, but no recorded statement that is still in the job
// file has it. So a spare row is in the table already, and comes from a statement that has since been edited or
// removed. A new statement skips each of its rows that equals a spare row, and uses that spare row up.

// insertValues runs an INSERT INTO … VALUES.
func (r *Runner) insertValues(ctx context.Context, s *config.DataChange) error {
	cp := r.checkpointOf(s.Identity)
	return r.write(ctx, s.Table, func(table *sink.Sink) error {
		if r.hasRun(table, cp, s.Pos) {
			return r.writeMissingReceipt(ctx, s)
		}
		isNew := func(int) bool { return true }
		var receipt []string
		if r.Restartable {
			spare, err := r.countSpareRows(ctx, s, table.Progress().Statements)
			if err != nil {
				return err
			}
			var newRows []bool
			newRows, receipt = findNewRows(fingerprints(s), spare)
			isNew = func(row int) bool { return newRows[row] }
		}

		events := table.NewSorter()
		defer events.Release()
		if err := exec.InsertValues(s.Table, s.Root.(*plan.Insert), isNew, events); err != nil {
			return err
		}
		// The receipt is written before the commit. A crash between the two is harmless, because only the receipts of
		// recorded statements are read.
		if r.Restartable {
			if err := r.writeReceipt(ctx, s, receipt); err != nil {
				return err
			}
		}
		err := exec.Commit(ctx, table, sink.Batch{Checkpoint: cp, Events: &events.Buffer})
		if eventErr, isAboutRow := errors.AsType[*sink.EventError](err); isAboutRow {
			return fmt.Errorf("row %d: %w", eventErr.Origin.Offset+1, err)
		}
		return err
	})
}

// findNewRows marks the rows for which there is no spare row, and returns their fingerprints. It uses up the spare rows
// that it matches.
func findNewRows(rows []string, spare map[string]int) (isNew []bool, newRows []string) {
	isNew = make([]bool, len(rows))
	for i, row := range rows {
		if spare[row] > 0 {
			spare[row]--
			continue
		}
		isNew[i] = true
		newRows = append(newRows, row)
	}
	return isNew, newRows
}

// countSpareRows counts the spare rows of a statement's table by fingerprint. Recorded lists the identities of the
// statements that the table has recorded.
func (r *Runner) countSpareRows(ctx context.Context, s *config.DataChange, recorded []string) (map[string]int, error) {
	if r.spareRows == nil {
		r.spareRows = map[string]map[string]int{}
	}
	total := map[string]int{}
	for _, identity := range recorded {
		// Without the cache, a job file with n statements would read n * n / 2 receipts.
		key := spareRowsKey(s.Table, identity)
		if r.spareRows[key] == nil {
			spare, err := readSpareRows(ctx, s, identity)
			if err != nil {
				return nil, err
			}
			r.spareRows[key] = spare
		}
		for row, count := range r.spareRows[key] {
			total[row] += count
		}
	}
	return total, nil
}

func spareRowsKey(table *catalog.Table, identity string) string {
	return identity + " in " + table.Location()
}

// readSpareRows returns what one recorded statement adds to the spare rows of the table of s: the rows in its receipt,
// less the rows that it has in the job file. A count is negative for a row that the statement did not insert because it
// used up a spare row.
func readSpareRows(ctx context.Context, s *config.DataChange, identity string) (map[string]int, error) {
	receipt, _, err := receiptOf(s.Table, identity).Read(ctx)
	if err != nil {
		return nil, err
	}
	spare := map[string]int{}
	for row := range strings.FieldsSeq(string(receipt)) {
		spare[row]++
	}
	inFile := slices.IndexFunc(s.Siblings, func(other *config.DataChange) bool { return other.Identity == identity })
	if inFile >= 0 {
		for _, row := range fingerprints(s.Siblings[inFile]) {
			spare[row]--
		}
	}
	maps.DeleteFunc(spare, func(_ string, count int) bool { return count == 0 })
	return spare, nil
}

func receiptOf(table *catalog.Table, identity string) catalog.Receipt {
	return catalog.TableReceipt(table.Place(), identity)
}

func (r *Runner) writeReceipt(ctx context.Context, s *config.DataChange, rows []string) error {
	delete(r.spareRows, spareRowsKey(s.Table, s.Identity))
	return receiptOf(s.Table, s.Identity).Replace(ctx, []byte(strings.Join(rows, "\n")+"\n"))
}

// writeMissingReceipt gives a statement that has run its receipt, if it has none. Merger's first release wrote no
// receipts.
func (r *Runner) writeMissingReceipt(ctx context.Context, s *config.DataChange) error {
	exists, err := receiptOf(s.Table, s.Identity).Exists(ctx)
	if exists || err != nil {
		return err
	}
	return r.writeReceipt(ctx, s, fingerprints(s))
}

func fingerprints(s *config.DataChange) (rows []string) {
	for _, row := range plan.Branches(s.Root.(*plan.Insert).Input) {
		rows = append(rows, fingerprint(s.Table.Schema.Fields, row))
	}
	return rows
}

// fingerprint is the same for two rows with the same values, however the SQL writes them. It leaves out the values that
// depend on the clock or on random numbers. Receipts store fingerprints, so their bytes must never change.
func fingerprint(fields schema.Fields, row plan.Branch) string {
	var env expr.Env
	var text []byte
	if row.Filter != nil && !row.Filter.Eval(&env).True() {
		text = append(text, "filtered out;"...)
	}
	for _, output := range plan.Outputs(row.Columns) {
		field := &fields[output.Column]
		text = fmt.Appendf(text, "%d=", field.ID)
		if !output.Volatile {
			text = value.AppendJSON(text, &field.Type, output.Eval(&env))
		}
		text = append(text, ';')
	}
	return fmt.Sprintf("%.12x", sha256.Sum256(text))
}
