package command

import (
	"context"
	"errors"
	"fmt"

	"merger/config"
	"merger/internal/command/output"
	"merger/internal/decode"
	"merger/internal/exec"
	"merger/internal/expr"
	"merger/internal/paimon"
	"merger/internal/plan"
	"merger/internal/source"
	"merger/internal/source/connector"
	"merger/internal/value"
	"merger/sink"
)

// query prints the rows of a query.
func (r *Runner) query(ctx context.Context, q *config.Query) error {
	printer := output.NewPrinter(r.Out, r.Format, q.Root.Fields())
	if err := exec.Run(ctx, q.Root, r.read, printer.Print); err != nil {
		return err
	}
	return printer.Finish()
}

// read is the exec.Reader for all statements but a streaming query.
func (r *Runner) read(ctx context.Context, scan *plan.Scan, filter *expr.Expr, visit exec.Visitor) error {
	if files, isSource := scan.Relation.(*config.SourceRelation); isSource {
		return r.readFiles(ctx, files.Files, visit)
	}
	relation := scan.Relation.(*config.TableRelation)
	state, err := relation.Table.LoadAt(ctx, relation.At)
	if err != nil {
		return err
	}
	if relation.System != "" {
		return readSystemTable(ctx, relation, state, visit)
	}
	if err := sink.CheckFinished(relation.Table, state.Snapshot); err != nil {
		return err
	}
	table, err := sink.OpenReader(ctx, relation.Table, state)
	if err != nil {
		return err
	}
	// The stored rows may end in Paimon's row-tracking columns, such as the row id, which scan.Wanted may not cover.
	wanted := make([]bool, table.Width())
	copy(wanted, scan.Wanted)
	return table.Scan(ctx, wanted, filter, visit)
}

func readSystemTable(ctx context.Context, r *config.TableRelation, state *paimon.State, visit exec.Visitor) error {
	rows, err := paimon.SystemTables[r.System].Rows(ctx, r.Table, state)
	if err != nil {
		return err
	}
	for _, row := range rows {
		if err := visit(row); err != nil {
			return err
		}
	}
	return nil
}

// readFiles visits the rows of all files that a filesystem source has now.
func (r *Runner) readFiles(ctx context.Context, c *connector.Connector, visit exec.Visitor) error {
	files, err := c.Source.Open(source.Runtime{Log: r.Log})
	if err != nil {
		return err
	}
	defer files.Close()
	starts, err := files.Resolve(ctx, nil, true)
	if err != nil {
		return err
	}
	visitInsert := func(change *decode.Change) error {
		if change.Kind != value.Insert {
			return errors.New("the record is an update or a delete, and a statement reads only rows; " +
				"apply such a file to a table with a primary key")
		}
		return visit(change.Row)
	}
	reader := c.NewReader(visitInsert, decode.Hooks{Ignored: func(error) {}, Control: func() {}})
	return files.Read(ctx, starts, func(batch *source.Batch) error {
		for i := range batch.Records {
			record := &batch.Records[i]
			if err := reader.Read(&batch.End.Stream, record); err != nil {
				return fmt.Errorf("%s: %w", batch.End.Place(record.Offset), err)
			}
		}
		return nil
	})
}
