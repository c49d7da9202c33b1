package command

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"merger/config"
	"merger/engine/lsm"
	"merger/internal/catalog"
	"merger/internal/expr"
	"merger/internal/runtime"
	"merger/internal/value"
	"merger/sink"
)

// A job file gives a table each row of VALUES once, also when rows are added to a statement that has run. The snapshot
// records only the statement. A receipt beside it lists a fingerprint for each row that the statement has inserted.

func (r *Runner) insert(ctx context.Context, s *config.Values) error {
	plan := s.Rows[0].Table
	cp := r.checkpointOf(s.Identity)
	cp.Events = &lsm.Buffer{}
	defer cp.Events.Release()
	return r.write(ctx, plan, func(table *runtime.Table) error {
		isNew := func(*config.Feed) bool { return true }
		var rows *valueRows
		if cp.Statement != "" {
			var err error
			rows, err = loadValueRows(ctx, s, table.Progress().Statements)
			if err != nil || r.hasRun(table, cp, s.Pos) {
				return err
			}
			isNew = rows.isNew
		}
		collector := runtime.NewCollector(plan)
		for i, row := range s.Rows {
			if !isNew(row) {
				continue
			}
			if err := collector.AddRow(row, value.Origin{Offset: int64(i)}, time.Now().UnixMilli()); err != nil {
				return fmt.Errorf("row %d: %w", i+1, err)
			}
		}
		collector.Drain(cp.Events)
		if rows != nil {
			if err := writeFingerprints(ctx, plan, s.Identity, rows.inserted); err != nil {
				return err
			}
		}
		err := table.Commit(ctx, cp)
		if fault, is := errors.AsType[*sink.EventError](err); is {
			return fmt.Errorf("row %d: %w", fault.Origin.Offset+1, err)
		}
		return err
	})
}

// valueRows tells which rows of one statement are new to its table.
type valueRows struct {
	// spare counts, by fingerprint, the rows that the table has from statements that the job file no longer holds.
	spare map[string]int
	// inserted lists the fingerprints of the rows that isNew has accepted.
	inserted []string
}

// loadValueRows reads the receipts of the statements that the table has recorded.
func loadValueRows(ctx context.Context, s *config.Values, recorded []string) (*valueRows, error) {
	table := s.Rows[0].Table
	if slices.Contains(recorded, s.Identity) {
		// The first release wrote no receipts.
		exists, err := catalog.TableReceipt(table.Place(), s.Identity).Exists(ctx)
		if exists || err != nil {
			return nil, err
		}
		return nil, writeFingerprints(ctx, table, s.Identity, fingerprints(s))
	}
	rows := &valueRows{spare: map[string]int{}}
	for _, identity := range recorded {
		listed, _, err := catalog.TableReceipt(table.Place(), identity).Read(ctx)
		if err != nil {
			return nil, err
		}
		for row := range strings.FieldsSeq(string(listed)) {
			rows.spare[row]++
		}
	}
	for _, other := range s.AllOfTable {
		if slices.Contains(recorded, other.Identity) {
			for _, row := range fingerprints(other) {
				rows.spare[row]--
			}
		}
	}
	return rows, nil
}

func (v *valueRows) isNew(row *config.Feed) bool {
	print := fingerprint(row)
	if v.spare[print] > 0 {
		v.spare[print]--
		return false
	}
	v.inserted = append(v.inserted, print)
	return true
}

func writeFingerprints(ctx context.Context, table *catalog.Table, identity string, rows []string) error {
	return catalog.TableReceipt(table.Place(), identity).Replace(ctx, []byte(strings.Join(rows, "\n")+"\n"))
}

func fingerprints(s *config.Values) (rows []string) {
	for _, row := range s.Rows {
		rows = append(rows, fingerprint(row))
	}
	return rows
}

// fingerprint is the same for two rows with the same values, however they are spelt. It leaves out the values that come
// from the clock or from chance.
func fingerprint(row *config.Feed) string {
	var env expr.Env
	var text []byte
	if row.Filter != nil && !row.Filter.Eval(&env).True() {
		text = append(text, "filtered out;"...)
	}
	for _, o := range row.Outputs {
		field := &row.Table.Schema.Fields[o.Column]
		text = fmt.Appendf(text, "%d=", field.ID)
		if !o.Volatile {
			text = value.AppendJSON(text, &field.Type, o.Eval(&env))
		}
		text = append(text, ';')
	}
	return fmt.Sprintf("%.12x", sha256.Sum256(text))
}
