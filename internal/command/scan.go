package command

import (
	"context"
	"errors"
	"fmt"

	"merger/checkpoint"
	"merger/config"
	"merger/internal/decode"
	"merger/internal/expr"
	"merger/internal/paimon"
	"merger/internal/source"
	"merger/internal/source/connector"
	"merger/internal/value"
	"merger/sink/keyless"
)

// scan calls visit with each row of a branch's input.
func (r *Runner) scan(ctx context.Context, b config.Branch, visit visitor) error {
	if b.Files != nil {
		return r.scanFiles(ctx, b.Files, visit)
	} else if b.Scan == nil {
		return visit(nil)
	}
	table := b.Scan.Table
	reads := append([]*expr.Expr{b.Filter}, b.Columns...)
	state, err := table.LoadAt(ctx, b.Scan.At)
	switch {
	case err != nil:
		return err
	case b.Scan.System != "":
		rows, err := paimon.SystemTables[b.Scan.System].Rows(ctx, table, state)
		for i := 0; err == nil && i < len(rows); i++ {
			err = visit(rows[i])
		}
		return err
	}
	if err := checkFinished(table, state.Snapshot); err != nil {
		return err
	}
	return scanState(ctx, table, state, b.Filter, reads, visit)
}

// checkFinished refuses a snapshot, which may be nil, whose files need not hold finished rows.
func checkFinished(table *paimon.Table, s *paimon.Snapshot) error {
	if !table.HasKey() || s == nil || checkpoint.IsOurs(s) {
		return nil
	}
	return fmt.Errorf("another engine wrote snapshot %d of %s, and its rows may still need merging; read it with that engine", s.ID, table.Location())
}

// scanState calls visit with at least the rows that a filter holds for, and with the columns that some expressions read.
func scanState(ctx context.Context, table *paimon.Table, state *paimon.State, filter *expr.Expr, reads []*expr.Expr, visit visitor) error {
	if table.HasKey() {
		return table.Scan(ctx, state, keyless.Wanted(len(table.Schema.Fields), reads...), visit)
	}
	view, err := keyless.Load(ctx, table, state)
	if err != nil {
		return err
	}
	return view.Scan(ctx, view.Groups(), keyless.Wanted(view.Width(), reads...), filter, visit)
}

func (r *Runner) scanFiles(ctx context.Context, c *connector.Connector, visit visitor) error {
	files, err := c.Source.Open(source.Runtime{Log: r.Log})
	if err != nil {
		return err
	}
	defer files.Close()
	starts, err := files.Resolve(ctx, nil, true)
	if err != nil {
		return err
	}
	reader := c.NewReader(func(change *decode.Change) error {
		if change.Kind != value.Insert {
			return errors.New("the record is an update or a delete, and a statement reads only rows; apply such a file to a table with a primary key")
		}
		return visit(change.Row)
	}, decode.Hooks{Ignored: func(error) {}, Control: func() {}})
	return files.Read(ctx, starts, func(batch *source.Batch) error {
		for i := range batch.Records {
			if err := reader.Read(&batch.End.Stream, &batch.Records[i]); err != nil {
				return fmt.Errorf("%s: %w", batch.End.Place(batch.Records[i].Offset), err)
			}
		}
		return nil
	})
}
