package command

import (
	"context"
	"errors"
	"fmt"
	"os"

	"merger/config"
	"merger/internal/command/output"
	"merger/internal/decode"
	"merger/internal/exec"
	"merger/internal/exec/batch"
	"merger/internal/expr"
	"merger/internal/paimon"
	"merger/internal/plan"
	"merger/internal/source"
	"merger/internal/source/connector"
	"merger/internal/value"
	"merger/sink"
	"merger/sink/changes"
)

// query prints the rows of a query.
func (r *Runner) query(ctx context.Context, q *config.Query) error {
	printer := output.NewPrinter(r.Out, r.Format, q.Root.Fields())
	if err := r.runQuery(ctx, q.Root, printer.Print); err != nil {
		return err
	}
	return printer.Finish()
}

// runQuery is the exec.QueryFunc for all statements but a streaming query.
func (r *Runner) runQuery(ctx context.Context, query plan.Node, visit exec.Visitor) error {
	if r.StateFolder != "" {
		if err := os.MkdirAll(r.StateFolder, 0o700); err != nil {
			return err
		}
	}
	reader := &queryReader{Runner: r, states: map[tableVersion]*paimon.State{}}
	executor := &batch.Executor{Read: reader.read, SorterBytes: r.Budget().Sorter(), Folder: r.StateFolder}
	return executor.Run(ctx, query, visit)
}

// queryReader reads the tables and files of one query.
type queryReader struct {
	*Runner
	// states makes a query that reads a table twice see one snapshot of it, even while a job writes the table.
	states map[tableVersion]*paimon.State
}

type tableVersion struct {
	location string
	at       paimon.Version
}

func (r *queryReader) load(ctx context.Context, relation *config.TableRelation) (_ *paimon.State, err error) {
	version := tableVersion{relation.Table.Location(), relation.At}
	if r.states[version] == nil {
		r.states[version], err = relation.Table.LoadAt(ctx, relation.At)
	}
	return r.states[version], err
}

// read is a batch.Reader.
func (r *queryReader) read(ctx context.Context, scan *plan.Scan, filter *expr.Expr, visit exec.Visitor) error {
	if files, isSource := scan.Relation.(*config.SourceRelation); isSource {
		return r.readFiles(ctx, files.Files, visit)
	}
	relation := scan.Relation.(*config.TableRelation)
	state, err := r.load(ctx, relation)
	if err != nil {
		return err
	}
	if relation.System != "" {
		return readSystemTable(ctx, relation, state, visit)
	}
	if mustBeMerged := sink.CheckFinished(relation.Table, state.Snapshot) != nil; mustBeMerged {
		visitRow := func(_ value.Kind, row []value.Value) error { return visit(row) }
		return changes.NewReader(relation.Table, nil, r.NewSorter).Rows(ctx, state.Snapshot, visitRow)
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
	return files.Read(ctx, starts, func(fetched *source.Batch) error {
		for i := range fetched.Records {
			record := &fetched.Records[i]
			if err := reader.Read(&fetched.End.Stream, record); err != nil {
				return fmt.Errorf("%s: %w", fetched.End.Place(record.Offset), err)
			}
		}
		return nil
	})
}
