package runtime

import (
	"context"
	"fmt"
	"slices"

	"merger/internal/catalog"
	"merger/internal/paimon"
	"merger/internal/runtime/status"
	"merger/internal/value"
)

// lookup asks a writer for the row of a key. The writer answers between two commits, since only the writer's goroutine
// may touch the table's local state: the cache of its rows on the local disk.
type lookup struct {
	ctx   context.Context
	key   *Key
	reply chan lookupReply
}

type lookupReply struct {
	// row is nil if the key has no row.
	row []value.Value
	// state is the table's newest snapshot with its files. It is set in place of the row if the local state cannot
	// answer for the key. The caller must then search those files.
	state *paimon.State
	err   error
}

func (l lookup) answer(w *writer) {
	if l.key.table.Schema.ID != w.table.Schema.ID {
		l.reply <- lookupReply{err: status.ErrNotRunning} // The request is left over from before a schema change.
		return
	}
	var reply lookupReply
	// The lookup is not cancelled, because the next commit needs any local state that the lookup has begun to load.
	reply.err = w.watched(context.WithoutCancel(l.ctx), func(ctx context.Context) error {
		if err := w.sink.Follow(ctx); err != nil {
			return err
		}
		row, answered, err := w.sink.FindLocal(ctx, l.key.stored)
		reply.row = row
		if !answered {
			reply.state = w.sink.State()
		}
		return err
	})
	l.reply <- reply
}

// finder returns the function that serves the HTTP route for lookups, until passEnded is closed. A pass is one stretch
// of reading, which ends when the job stops or must open a table again, as after a schema change.
func (j *Job) finder(passEnded <-chan struct{}) status.Finder {
	// A request can outlast the pass, so it must not read what the next pass changes.
	tables := j.plan.Tables
	lookups := map[string]chan<- lookup{}
	for _, w := range j.writers {
		lookups[w.table.Name] = w.lookups
	}
	return func(ctx context.Context, name string, keyTexts []string) ([]byte, error) {
		at := slices.IndexFunc(tables, func(table *catalog.Table) bool {
			return table.Name == name || table.Name == catalog.DefaultDatabase+"."+name
		})
		if at < 0 {
			return nil, fmt.Errorf("%w in this job; /v1/status lists them", status.ErrNoTable)
		}
		table := tables[at]
		key, err := ParseKey(table, keyTexts)
		if err != nil {
			return nil, err
		}
		row, err := findRow(ctx, key, lookups[table.Name], passEnded)
		if err != nil {
			return nil, err
		}
		if row == nil {
			return nil, ctx.Err()
		}
		return value.AppendObject(nil, table.Schema.Fields, row), nil
	}
}

// findRow returns the row of a key, or nil. The channel to the table's writer is nil if this process writes no bucket
// of the table, because other processes that share the job write them all.
func findRow(ctx context.Context, key *Key, writer chan<- lookup, passEnded <-chan struct{}) ([]value.Value, error) {
	var reply lookupReply
	if writer != nil {
		reply = ask(ctx, key, writer, passEnded)
	} else {
		reply.state, reply.err = key.table.LoadLatest(ctx)
	}
	if reply.err != nil || reply.state == nil {
		return reply.row, reply.err
	}
	// A BLOB value could be larger than the job's memory, so the lookup returns only a descriptor of where it is.
	table, err := key.table.WithOverrides(map[string]string{"blob-as-descriptor": "true"})
	if err != nil {
		return nil, err
	}
	return key.FindIn(ctx, table.Table, reply.state)
}

func ask(ctx context.Context, key *Key, writer chan<- lookup, passEnded <-chan struct{}) lookupReply {
	request := lookup{ctx: ctx, key: key, reply: make(chan lookupReply, 1)}
	for {
		select {
		case writer <- request:
			writer = nil // It is sent only once.
		case reply := <-request.reply:
			return reply
		case <-passEnded:
			return lookupReply{err: status.ErrNotRunning}
		case <-ctx.Done():
			return lookupReply{err: ctx.Err()}
		}
	}
}
