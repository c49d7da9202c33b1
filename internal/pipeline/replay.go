package pipeline

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"reflect"
	"slices"

	"merger/checkpoint"
	"merger/engine/lsm"
	"merger/internal/catalog"
	"merger/internal/deadletter"
	"merger/internal/decode"
	"merger/internal/source"
	"merger/internal/value"
	"merger/sink"
)

// replayAttemptsMax bounds how often a replay starts again because the letters changed under it.
const replayAttemptsMax = 50

// Replayed counts what has become of a table's dead letters.
type Replayed struct {
	Applied, Failed int64
	// Skipped letters are of records that were applied in part or that some buckets have yet to meet, or of sources that the job does not read.
	Skipped int64
}

// Replay applies the dead letters of a table that now succeed, and removes them in the same commit. It claims no
// source, so the job may be running.
func (j *Job) Replay(ctx context.Context, plan *catalog.Table) (total Replayed, err error) {
	t, err := OpenTable(ctx, plan, j.options, 1)
	if err != nil {
		return total, err
	}
	defer func() { err = errors.Join(err, t.Close()) }()
	if t.Progress().Outbox() == "" {
		return total, nil
	}
	var after deadletter.ID
	for attempts := 1; ; attempts++ {
		r := &replay{job: j, Table: t, workers: map[string]*worker{}}
		more, err := r.run(ctx, after)
		if (errors.Is(err, checkpoint.ErrChanged) || errors.Is(err, errLettersExpired)) && attempts < replayAttemptsMax {
			continue
		} else if err != nil {
			return total, err
		}
		total = Replayed{total.Applied + r.Applied, total.Failed + r.Failed, total.Skipped + r.Skipped}
		if !more {
			return total, t.Finish(ctx)
		}
		after, attempts = r.letters[len(r.letters)-1].ID, 0
	}
}

var errLettersExpired = errors.New("the dead letters changed while they were read")

// replay is one commit of a Replay.
type replay struct {
	*Table
	Replayed
	job     *Job
	workers map[string]*worker
	letters []deadletter.Letter
	// failed holds the new letter of each that has failed before the merge, or nil for one that is skipped.
	failed map[int]*deadletter.Letter
}

// run takes as many of the letters after one as fit in memory, and reports whether more are left.
func (r *replay) run(ctx context.Context, after deadletter.ID) (more bool, err error) {
	if err := r.Refresh(ctx); err != nil {
		return false, err
	}
	cp := checkpoint.Checkpoint{
		Events: &lsm.Buffer{}, Replay: r.Progress().Replays + 1, Letters: r.changes,
		Tolerance: r.job.options.tolerance(func(value.Origin) bool { return true }),
	}
	defer cp.Events.Release()
	if err := r.Deliver(ctx); err != nil {
		return false, err
	}
	if more, err = r.load(ctx, after); errors.Is(err, fs.ErrNotExist) {
		return false, errors.Join(errLettersExpired, err)
	} else if err != nil {
		return false, err
	}
	// isAhead needs positions that are no older than the letters.
	if err := r.Refresh(ctx); err != nil {
		return false, err
	}
	r.failed = map[int]*deadletter.Letter{}
	for i := range r.letters {
		if err := r.prepare(ctx, i, cp.Events); err != nil {
			return false, fmt.Errorf("%s: %w", r.letters[i].Place(r.letters[i].Offset), err)
		}
	}
	return more, r.Commit(ctx, cp)
}

func (r *replay) load(ctx context.Context, after deadletter.ID) (more bool, err error) {
	var bytes int64
	budget := r.job.options.MemoryBytes / 4
	trim := func() {
		slices.SortFunc(r.letters, func(a, b deadletter.Letter) int { return a.Compare(b.ID) })
		for ; bytes > budget && len(r.letters) > 1; r.letters, more = r.letters[:len(r.letters)-1], true {
			bytes -= r.letters[len(r.letters)-1].Bytes() + rejectionBytes
		}
	}
	// Once some have been left for later, so must all that follow them be.
	var last *deadletter.ID
	table := r.Table.letters
	err = scanLetters(ctx, table.plan, table.State(), func(l deadletter.Letter) {
		if l.Compare(after) <= 0 || (last != nil && l.Compare(*last) > 0) {
			return
		}
		if r.letters, bytes = append(r.letters, l), bytes+l.Bytes()+rejectionBytes; bytes > 2*budget {
			if trim(); more {
				last = new(r.letters[len(r.letters)-1].ID)
			}
		}
	})
	trim()
	return more, err
}

// prepare adds the events of a letter, with its index as their stream.
func (r *replay) prepare(ctx context.Context, i int, events *lsm.Buffer) error {
	letter := &r.letters[i]
	at := slices.IndexFunc(r.job.inputs, func(in *input) bool { return in.plan.Name == letter.Source && in.feeds(r.plan.Location()) })
	if at < 0 || letter.Stage == deadletter.Ignored || !r.job.inputs[at].plan.Source.Reads(letter.Stream) || r.isAhead(letter) {
		r.failed[i] = nil
		return nil
	}
	w := r.workers[letter.Source]
	if w == nil {
		w = r.job.newWorker(r.job.inputs[at], []*catalog.Table{r.plan})
		w.setsAside, r.workers[letter.Source] = true, w
	}
	l := w.lanes[0]
	if letter.Stage == deadletter.Merge {
		written, err := r.plan.SchemaAt(ctx, letter.Detail.SchemaID)
		if err != nil {
			return err
		}
		for _, kept := range letter.Detail.Events {
			e, err := kept.Restore(written.Fields, r.plan.Schema.Fields)
			if err != nil {
				return err
			}
			e.Origin.Stream = i
			l.Add(e)
		}
		l.Drain(events)
		return nil
	}
	record := letter.Record()
	w.stream, w.origin.Stream, w.log = letter.Stream, i, source.LogPoint{}
	if troubled, err := w.read(&record); errors.As(err, new(decode.Fatal)) {
		return err
	} else if !troubled || (l.stage == deadletter.Ignored && !w.input.plan.Lenient) {
		l.Drain(events)
		return nil
	}
	// A lenient format could apply a part, but the letter would then be all that is left of the rest.
	if l.batch.Truncate(0); l.stage == deadletter.Ignored {
		l.stage = deadletter.Decode
	}
	r.failed[i] = new(deadletter.OfRecord(letter.ID, &record, l.stage, l.fault))
	return nil
}

// isAhead reports whether some bucket of a group has yet to meet a letter's record, and would then apply it too.
func (r *replay) isAhead(letter *deadletter.Letter) bool {
	read := r.Progress().Sources[letter.Source]
	return !read.IsEven() && slices.ContainsFunc(read.Positions, func(p source.Position) bool { return p.Stream == letter.Stream && p.Offset <= letter.Offset })
}

// changes removes the letters that were applied, and rewrites those that now fail in another way.
func (r *replay) changes(rejected []sink.Rejection) (changes []deadletter.Change, _ error) {
	merged := map[deadletter.ID]*deadletter.Letter{}
	for _, l := range mergeLetters(r.plan, rejected, func(o value.Origin) deadletter.ID { return r.letters[o.Stream].ID }) {
		merged[l.ID] = &l
	}
	r.Replayed = Replayed{}
	for i, old := range r.letters {
		now, early := r.failed[i]
		if !early {
			now = merged[old.ID]
		}
		switch removal := (deadletter.Change{Letter: old, Removed: true}); {
		case early && now == nil:
			r.Skipped++
		case now == nil:
			r.Applied, changes = r.Applied+1, append(changes, removal)
		case reflect.DeepEqual(*now, old):
			r.Failed++
		default:
			r.Failed, changes = r.Failed+1, append(changes, removal, deadletter.Change{Letter: *now})
		}
	}
	return changes, nil
}
