package runtime

import (
	"context"
	"errors"

	"merger/internal/catalog"
	"merger/internal/paimon"
	"merger/sink"
)

// TableWriter is a table that a statement or a command has opened for writing, outside a job. It has all of the
// process's resources to itself.
type TableWriter struct {
	*sink.Sink
	resources *resources
}

// OpenTable opens a table for writing. The table must be closed.
func OpenTable(ctx context.Context, table *catalog.Table, options Options) (*TableWriter, error) {
	resources, err := openResources(options, []*catalog.Table{table})
	if err != nil {
		return nil, err
	}
	opened, err := sink.Open(ctx, table, resources.sinks, options.sinkOptions(table))
	if err != nil {
		return nil, errors.Join(err, resources.close())
	}
	return &TableWriter{Sink: opened, resources: resources}, nil
}

// Close closes the table and then its resources.
func (t *TableWriter) Close() error {
	err := t.Sink.Close()
	return errors.Join(err, t.resources.close())
}

// Rollback gives a table the rows, and the read positions in its sources, that it had at a snapshot.
func Rollback(ctx context.Context, table *catalog.Table, to paimon.Version, options Options) error {
	resources, err := openResources(options, []*catalog.Table{table})
	if err != nil {
		return err
	}
	err = sink.Rollback(ctx, table, to, resources.sinks)
	return errors.Join(err, resources.close())
}
