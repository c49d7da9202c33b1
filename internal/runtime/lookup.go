package runtime

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"merger/internal/catalog"
	"merger/internal/paimon"
	"merger/internal/runtime/status"
	"merger/internal/value"
)

// lookup asks a writer for a row, between two of its commits.
type lookup struct {
	ctx   context.Context
	key   *Key
	reply chan found
}

// found has a state in place of the row if the writer has no local state of the key. The asker then reads the files itself.
type found struct {
	row   []value.Value
	state *paimon.State
	err   error
}

func (l lookup) answer(w *writer) {
	// What a lookup has begun to load, the next checkpoint needs anyway.
	ctx := w.monitor.Watch(context.WithoutCancel(l.ctx))
	f := found{err: w.Follow(ctx)}
	if w.sink == nil || !w.Owns(l.key.bucket.Bucket) {
		f.state = w.State()
	} else if f.err == nil {
		f.row, f.err = w.sink.Find(ctx, w.State().Bucket(l.key.bucket), l.key.sorted)
	}
	l.reply <- f
}

// finder serves lookups until ended is closed.
func (j *Job) finder(writers []*writer, ended <-chan struct{}) status.Finder {
	return func(ctx context.Context, name string, texts []string) ([]byte, error) {
		at := slices.IndexFunc(j.plan.Tables, func(t *catalog.Table) bool { return t.Name == name || t.Name == catalog.DefaultDatabase+"."+name })
		if at < 0 {
			return nil, fmt.Errorf("%w in this job; /v1/status lists them", status.ErrNoTable)
		}
		table := j.plan.Tables[at]
		key, err := ParseKey(table, texts)
		if err != nil {
			return nil, err
		}
		var f found
		if at := slices.IndexFunc(writers, func(w *writer) bool { return w.plan == table }); at >= 0 {
			f = writers[at].ask(lookup{ctx, key, make(chan found, 1)}, ended)
		} else {
			f.state, f.err = table.LoadLatest(ctx)
		}
		if f.state != nil && f.err == nil {
			// A blob could be larger than the job's memory.
			table, f.err = table.Tuned(map[string]string{"blob-as-descriptor": "true"})
			if f.err == nil {
				f.row, f.err = key.FindIn(ctx, table.Table, f.state)
			}
		}
		if f.row == nil {
			return nil, cmp.Or(f.err, ctx.Err())
		}
		return value.AppendObject(nil, key.table.Schema.Fields, f.row), nil
	}
}

func (w *writer) ask(l lookup, ended <-chan struct{}) found {
	for lookups := w.lookups; ; lookups = nil {
		select {
		case lookups <- l:
		case f := <-l.reply:
			return f
		case <-ended:
			return found{err: status.ErrNotNow}
		case <-l.ctx.Done():
			return found{err: l.ctx.Err()}
		}
	}
}
