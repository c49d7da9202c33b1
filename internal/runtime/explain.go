package runtime

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"go.uber.org/zap"

	"merger/checkpoint"
	"merger/engine/partialupdate"
	"merger/internal/catalog"
	"merger/internal/catalog/deadletter"
	"merger/internal/decode"
	"merger/internal/source"
	"merger/internal/value"
)

// stepBytes is about what a step takes beside its event.
const stepBytes = 1 << 10

// Step is one event of a key, or a record that would have given one.
type Step struct {
	deadletter.ID
	Millis    int64
	Kind      value.Kind
	Committed bool
	Effects   []partialupdate.Effect

	// event is nil if there is nothing to fold.
	event *deadletter.Event
	// order is the highest timestamp of the key in its stream so far, so that sorting keeps each stream's order.
	order int64
}

// Timeline is all that has happened to a key. A row is nil if it is not visible.
type Timeline struct {
	Steps []Step
	// Snapshot is the table's newest, or 0. It has the row Stored, and the committed steps give Recomputed.
	Snapshot           int64
	Stored, Recomputed []value.Value
	// Notes are what can make those two differ.
	Notes []string
}

// Explain reads all that the job's sources hold of a key, and folds it. The job must end when it has caught up.
func (j *Job) Explain(ctx context.Context, key *Key) (*Timeline, error) {
	state, err := key.table.LoadLatest(ctx)
	if err != nil {
		return nil, err
	}
	x := &explanation{job: j, key: key, orders: map[streamKey]int64{}}
	x.progress, err = checkpoint.ProgressAt(ctx, key.table.Table, state.Snapshot)
	if err != nil {
		return nil, err
	}
	x.Stored, err = key.findIn(ctx, key.table.Table, state)
	if err != nil {
		return nil, err
	}
	for _, in := range j.inputs {
		if !in.feeds(key.table.Location()) {
			continue
		} else if err := x.read(ctx, in); err != nil {
			return nil, blame(in.plan, err)
		}
	}
	next, _ := state.Snapshot.Next()
	x.Snapshot = next - 1
	x.Notes = slices.Concat(x.Notes, Caveats(key.table, x.progress))
	for name := range x.progress.Sources {
		if !slices.ContainsFunc(j.inputs, func(in *input) bool { return in.plan.Name == name }) {
			x.Notes = append(x.Notes, "it has also read the source "+name+", which this job lacks")
		}
	}
	x.fold()
	return &x.Timeline, nil
}

// Caveats lists what can make a table differ from its sources, merged afresh.
func Caveats(table *catalog.Table, p checkpoint.Progress) (notes []string) {
	for _, cause := range []struct {
		times int64
		text  string
	}{
		{p.Edits, "SQL has changed its rows, in %d statements"},
		{int64(len(p.Resets)), "its positions have been reset %d times"},
		{p.Expiries, "rows or partitions have expired %d times, and a key that came back has begun anew"},
		{p.Replays, "%d replays have applied records out of their order"},
	} {
		if cause.times > 0 {
			notes = append(notes, fmt.Sprintf(cause.text, cause.times))
		}
	}
	for _, note := range table.Rules.OrderNotes() {
		notes = append(notes, "the order between partitions can show in "+note)
	}
	return notes
}

type explanation struct {
	Timeline
	job      *Job
	key      *Key
	progress checkpoint.Progress

	mu     sync.Mutex
	orders map[streamKey]int64
	bytes  int64
}

// starts returns where the table began to read a source, or failing that the earliest that is left.
func (x *explanation) starts(ctx context.Context, in *input) (starts []source.Position, err error) {
	stored, known := x.progress.Sources[in.plan.Name]
	log, isLog := in.Source.(source.Log)
	if !known || !isLog {
		return in.Resolve(ctx, nil, true)
	}
	for _, p := range stored.Positions {
		if in.plan.Source.Reads(p.Stream) {
			starts = append(starts, p.AtStart())
		}
	}
	available, _ := source.ParseTarget("available")
	left, err := log.Move(ctx, starts, available)
	if err != nil {
		return nil, err
	}
	for _, p := range left {
		if !slices.ContainsFunc(starts, func(q source.Position) bool { return q.SameStream(p) && q.Offset == p.Offset && q.TopicID == p.TopicID }) {
			x.job.options.Log.Warn("the timeline lacks what retention has removed", zap.Stringer("stream", p.Stream), zap.Int64("below", p.Offset))
			x.Notes = append(x.Notes, fmt.Sprintf("%s no longer holds its records below offset %d", p.Stream, p.Offset))
		}
	}
	return in.Resolve(ctx, left, false)
}

func (x *explanation) read(ctx context.Context, in *input) error {
	starts, err := x.starts(ctx, in)
	if err != nil {
		return err
	}
	sieves := sync.Pool{New: func() any { return x.newSieve(in) }}
	return in.Read(ctx, starts, func(batch *source.Batch) error {
		s := sieves.Get().(*sieve)
		defer sieves.Put(s)
		for i := range batch.Records {
			if err := s.sift(batch.End, &batch.Records[i]); err != nil {
				return fmt.Errorf("%s: %w", batch.End.Place(batch.Records[i].Offset), err)
			}
		}
		return nil
	})
}

func (x *explanation) add(in *input, step Step) error {
	x.mu.Lock()
	defer x.mu.Unlock()
	stream := streamKey{in, step.Stream}
	x.orders[stream] = max(x.orders[stream], step.Millis)
	step.order = x.orders[stream]
	step.Committed = slices.ContainsFunc(x.progress.Sources[in.plan.Name].Of(x.key.bucket.Bucket).Positions, func(p source.Position) bool {
		return p.Continues(step.Stream) && p.TopicID == step.TopicID && step.Offset < p.Offset
	})
	x.Steps = append(x.Steps, step)
	x.bytes += stepBytes
	if step.event != nil {
		x.bytes += 2 * int64(len(step.event.Cells))
	}
	if x.bytes > x.job.options.MemoryBytes/2 {
		return decode.Fatal{Err: errors.New("the key has more events than fit in half of --memory; raise it")}
	}
	return nil
}

// fold takes the committed steps first. Across partitions the job's own order is not on record, so timestamps stand for it.
func (x *explanation) fold() {
	pending := func(s Step) int64 { return value.Bool(!s.Committed).N }
	slices.SortStableFunc(x.Steps, func(a, b Step) int {
		return cmp.Or(cmp.Compare(pending(a), pending(b)), cmp.Compare(a.order, b.order), a.Compare(b.ID))
	})
	fields := x.key.table.Schema.Fields
	folder := x.key.table.Rules.NewFolder()
	row := value.Row{Values: make([]value.Value, len(fields))}
	_ = folder.Begin(&row, false) // Only a stored row can be damaged.
	var saved partialupdate.Saved
	for i := range x.Steps {
		step := &x.Steps[i]
		first := i
		for first > 0 && x.Steps[first-1].ID == step.ID {
			first--
		}
		if first == i {
			folder.Save(&saved)
		}
		if step.event != nil {
			e, err := step.event.Restore(fields, fields)
			if err == nil {
				step.Effects, err = folder.Explain(e)
			}
			// A record is set aside whole.
			for at := first; err != nil && at < len(x.Steps) && x.Steps[at].ID == step.ID; at++ {
				x.Steps[at].event, x.Steps[at].Effects = nil, because("failed: ", err)
				folder.Restore(&saved)
			}
		}
		if step.Committed {
			x.Recomputed = nil
			if row.Kind != value.Delete {
				x.Recomputed = value.CloneAll(row.Values)
			}
		}
	}
}

func because(parts ...any) []partialupdate.Effect {
	return []partialupdate.Effect{{Why: fmt.Sprint(parts...)}}
}
