package pipeline

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/cespare/xxhash/v2"
	"go.uber.org/zap"

	"merger/checkpoint"
	"merger/engine/lsm"
	"merger/internal/catalog"
	"merger/sink"
)

const (
	// slotsMax bounds the processes that write one table with one state folder.
	slotsMax = 16
	// locationFile, in a table's state, says which table it is.
	locationFile = "table"
)

// Table is a table that is open for writing.
type Table struct {
	*checkpoint.Committer
	plan *catalog.Table
	sink *sink.Sink
	log  *zap.Logger
}

// OpenTable opens one of a number of tables that share the options' memory.
func OpenTable(ctx context.Context, plan *catalog.Table, o Options, tables int) (*Table, error) {
	t := &Table{plan: plan, log: o.Log.With(zap.String("table", plan.Name))}
	// A run that is about to be fenced may still hold its state, so a new one takes the next folder.
	err := lsm.ErrLocked
	for slot := 0; slot < slotsMax && errors.Is(err, lsm.ErrLocked); slot++ {
		folder := filepath.Join(o.StateFolder, fmt.Sprintf("%016x-%d", xxhash.Sum64String(plan.Location()), slot))
		t.sink, err = sink.Open(plan.Table, plan.Rules, sink.Options{
			StateFolder: folder, StateBytes: o.share(stateShare, tables), WriterBytes: o.share(writerShare, tables), Log: t.log,
		})
		if err == nil {
			_ = os.WriteFile(filepath.Join(folder, locationFile), []byte(plan.Location()), 0o600) // It only serves PruneState.
		}
	}
	if err != nil {
		return nil, err
	}
	if t.Committer, err = checkpoint.Open(ctx, plan.Table, t.sink, t.log); err != nil {
		return nil, errors.Join(err, t.Close())
	}
	return t, nil
}

// Close releases the local state.
func (t *Table) Close() error { return t.sink.Close() }

// PruneState removes the local state of tables that no longer exist.
func PruneState(folder string) {
	markers, _ := filepath.Glob(filepath.Join(folder, "*-*", locationFile))
	for _, marker := range markers {
		location, _ := os.ReadFile(marker)
		if _, err := os.Stat(string(location)); filepath.IsAbs(string(location)) && errors.Is(err, fs.ErrNotExist) {
			_ = os.RemoveAll(filepath.Dir(marker)) // What is left costs only space.
		}
	}
}
