package runtime

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"reflect"
	"slices"

	"go.uber.org/zap"

	"merger/checkpoint"
	"merger/engine/lsm"
	"merger/internal/catalog"
	"merger/internal/catalog/deadletter"
	"merger/internal/decode"
	"merger/internal/source"
	"merger/internal/value"
	"merger/sink"
)

// replayAttemptsMax bounds how often a replay starts again because the table or its letters changed under it.
const replayAttemptsMax = 50

// valueBytes is the size of a value.Value.
const valueBytes = 32

// ReplayOptions say how dead letters are applied.
type ReplayOptions struct {
	// AsNewest applies each as if its record had only now arrived, and not in the place where it was read.
	AsNewest bool
}

// Replayed counts what has become of a table's dead letters.
type Replayed struct {
	Applied, Failed int64
	// Skipped letters are of records that were applied in part, that some buckets have yet to meet, whose effect in their
	// place cannot be known, or of sources that the job does not read.
	Skipped int64
}

// Replay applies the dead letters of a table that now succeed, and removes them in the same commit. It claims no
// source, so the job may be running.
func (j *Job) Replay(ctx context.Context, plan *catalog.Table, o ReplayOptions) (total Replayed, err error) {
	t, err := OpenTable(ctx, plan, j.options, 1)
	if err != nil {
		return total, err
	}
	defer func() { err = errors.Join(err, t.Close()) }()
	if t.Progress().Outbox() == "" {
		return total, nil
	}
	defer t.EndTurn(ctx)
	var after deadletter.ID
	budget := j.options.MemoryBytes / 4
	for attempts := 1; ; attempts++ {
		r := &replay{job: j, Table: t, ReplayOptions: o, budgetBytes: budget, workers: map[string]*worker{}}
		more, err := r.run(ctx, after)
		switch {
		case errors.Is(err, errHistoryTooLarge):
			budget = min(budget, r.loadedBytes) / 2
			continue
		case errors.Is(err, errLettersChanged) && attempts < replayAttemptsMax:
			continue
		case err != nil:
			return total, err
		}
		r.warnOfKept()
		total = Replayed{total.Applied + r.Applied, total.Failed + r.Failed, total.Skipped + r.Skipped}
		if !more {
			return total, t.Finish(ctx)
		}
		after = r.letters[len(r.letters)-1].ID
		attempts = 0
		budget = min(2*budget+1, j.options.MemoryBytes/4)
	}
}

var errLettersChanged = errors.New("the dead letters changed while they were read")

// replay is one commit of a Replay.
type replay struct {
	*Table
	ReplayOptions
	Replayed
	job     *Job
	workers map[string]*worker
	// letters take loadedBytes, which passes budgetBytes only if there is just one.
	letters                  []deadletter.Letter
	budgetBytes, loadedBytes int64
	// events holds those of each letter that now succeeds. They have the letter's index as their stream.
	events [][]*value.Event
	// failed holds the new letter of each that has failed before the merge, or nil for one that is skipped.
	failed map[int]*deadletter.Letter
	// kept says why a letter that succeeds is not applied.
	kept map[int]error
	// history is nil until a key needs it.
	history *history
}

// run takes as many of the letters after one as fit in memory, and reports whether more are left.
func (r *replay) run(ctx context.Context, after deadletter.ID) (more bool, err error) {
	if err := r.Refresh(ctx); err != nil {
		return false, err
	}
	number := r.Progress().Replays + 1
	if err := r.Deliver(ctx); err != nil {
		return false, err
	}
	more, err = r.load(ctx, after)
	if errors.Is(err, fs.ErrNotExist) {
		return false, errors.Join(errLettersChanged, err)
	} else if err != nil {
		return false, err
	}
	// isAhead needs positions that are no older than the letters.
	if err := r.Refresh(ctx); err != nil {
		return false, err
	}
	r.failed = map[int]*deadletter.Letter{}
	r.events = make([][]*value.Event, len(r.letters))
	for i := range r.letters {
		if err := r.prepare(ctx, i); err != nil {
			return false, fmt.Errorf("%s: %w", r.letters[i].Place(r.letters[i].Offset), err)
		}
	}
	for range replayAttemptsMax {
		if err := r.commit(ctx, number); !errors.Is(err, checkpoint.ErrChanged) {
			return more, err
		}
		if r.Progress().Replays+1 != number {
			return false, errLettersChanged
		}
	}
	return false, errors.New("a job keeps changing the table, and the replay has not finished; stop the job, or try again")
}

// commit applies the letters to the table as it is now. It fails with checkpoint.ErrChanged if that is no longer so.
func (r *replay) commit(ctx context.Context, number int64) error {
	events := slices.Concat(r.events...)
	placing := !r.AsNewest && !r.plan.Rules.IsOrderFree() && len(events) > 0
	seen := r.Progress()
	state := r.State()
	if placing {
		var err error
		events, err = r.place(ctx)
		if errors.Is(err, fs.ErrNotExist) && r.Refresh(ctx) == nil && r.State() != state {
			return checkpoint.ErrChanged // Another writer has expired what was being read.
		} else if err != nil {
			return err
		}
	}
	collector := NewCollector(r.plan)
	buffer := &lsm.Buffer{}
	defer buffer.Release()
	for _, e := range events {
		collector.Add(e)
		collector.Drain(buffer)
	}
	return r.Commit(ctx, checkpoint.Checkpoint{
		Events: buffer, Replay: number,
		Tolerance: r.job.options.tolerance(func(value.Origin) bool { return true }),
		Letters: func(rejected []sink.Rejection) ([]deadletter.Change, error) {
			now := r.Progress()
			if placing && (!reflect.DeepEqual(now.Sources, seen.Sources) || statementCount(now) != statementCount(seen)) {
				return nil, checkpoint.ErrChanged
			}
			return r.changes(rejected), nil
		},
	})
}

func (r *replay) load(ctx context.Context, after deadletter.ID) (more bool, err error) {
	// A letter's event has a value for each column.
	size := func(l *deadletter.Letter) int64 {
		return l.Bytes() + rejectionBytes + valueBytes*int64(len(r.plan.Schema.Fields))
	}
	trim := func() {
		slices.SortFunc(r.letters, func(a, b deadletter.Letter) int { return a.Compare(b.ID) })
		for r.loadedBytes > r.budgetBytes && len(r.letters) > 1 {
			r.loadedBytes -= size(&r.letters[len(r.letters)-1])
			r.letters = r.letters[:len(r.letters)-1]
			more = true
		}
	}
	// Once some have been left for later, so must all that follow them be.
	var last *deadletter.ID
	table := r.Table.letters
	err = scanLetters(ctx, table.plan, table.State(), func(l deadletter.Letter) {
		if l.Compare(after) <= 0 || (last != nil && l.Compare(*last) > 0) {
			return
		}
		r.letters = append(r.letters, l)
		r.loadedBytes += size(&l)
		if r.loadedBytes <= 2*r.budgetBytes {
			return
		}
		trim()
		if more {
			last = new(r.letters[len(r.letters)-1].ID)
		}
	})
	trim()
	return more, err
}

// prepare finds the events of a letter, or notes why it has none.
func (r *replay) prepare(ctx context.Context, i int) error {
	letter := &r.letters[i]
	at := slices.IndexFunc(r.job.inputs, func(in *input) bool {
		return in.plan.Name == letter.Source && in.feeds(r.plan.Location()) && in.plan.Source.Reads(letter.Stream)
	})
	if at < 0 || letter.Stage == deadletter.Ignored || r.isAhead(letter) {
		r.failed[i] = nil
		return nil
	}
	events, err := mergeEvents(ctx, r.plan, letter)
	if err != nil {
		return err
	}
	if letter.Stage != deadletter.Merge {
		decoded, err := r.decode(r.job.inputs[at], i)
		if err != nil || r.failed[i] != nil {
			return err
		}
		events = append(events, decoded...)
	}
	for _, e := range events {
		e.Origin = value.Origin{Stream: i}
	}
	r.events[i] = events
	return nil
}

// decode sends a letter's record through the job. It returns the events for the buckets that have set the record aside.
func (r *replay) decode(in *input, i int) (events []*value.Event, err error) {
	letter := &r.letters[i]
	w := r.workers[letter.Source]
	if w == nil {
		w = r.job.newWorker(in, []*catalog.Table{r.plan})
		w.setsAside = true
		r.workers[letter.Source] = w
	}
	isOthers, err := inOtherBuckets(r.plan, letter)
	if err != nil {
		return nil, err
	}
	l := w.lanes[0]
	l.intercept = func(e *value.Event) bool {
		if isOthers == nil || !isOthers(e) {
			events = append(events, cloneEvent(e))
		}
		return true
	}
	record := letter.Record()
	w.stream = letter.Stream
	w.log = source.LogPoint{}
	troubled, err := w.read(&record)
	if errors.As(err, new(decode.Fatal)) {
		return nil, err
	}
	if !troubled || (l.stage == deadletter.Ignored && !in.plan.Lenient) {
		return events, nil
	}
	// A lenient format could apply a part, but the letter would then be all that is left of the rest.
	if l.stage == deadletter.Ignored {
		l.stage = deadletter.Decode
	}
	r.failed[i] = new(letter.FailedAgain(l.stage, l.fault))
	return nil, nil
}

func cloneEvent(e *value.Event) *value.Event {
	clone := *e
	clone.Values = value.CloneAll(e.Values)
	return &clone
}

// isAhead reports whether some bucket of a group has yet to meet a letter's record, and would then apply it too.
func (r *replay) isAhead(letter *deadletter.Letter) bool {
	read := r.Progress().Sources[letter.Source]
	return !read.IsEven() && slices.ContainsFunc(read.Positions, func(p source.Position) bool {
		return p.Stream == letter.Stream && p.Offset <= letter.Offset
	})
}

// changes removes the letters that were applied, and rewrites those that now fail in another way.
func (r *replay) changes(rejected []sink.Rejection) (changes []deadletter.Change) {
	merged := map[deadletter.ID]*deadletter.Letter{}
	identify := func(o value.Origin) deadletter.ID { return r.letters[o.Stream].ID }
	for _, l := range mergeLetters(r.plan, rejected, identify) {
		merged[l.ID] = &l
	}
	r.Replayed = Replayed{}
	for i, old := range r.letters {
		now, early := r.failed[i]
		switch why := r.kept[i]; {
		case early && now == nil:
			r.Skipped++
			continue
		case early:
			r.Failed++
		case why != nil:
			now = new(old.FailedAgain(old.Stage, why))
			if errors.Is(why, errUnplaced) {
				r.Skipped++
			} else {
				r.Failed++
			}
		case merged[old.ID] != nil:
			r.Failed++
			now = merged[old.ID]
			now.Millis = old.Millis
			now.Detail.SetAsideMillis = old.Detail.SetAsideMillis
			now.Detail.Edits = old.Detail.Edits
		default:
			r.Applied++
		}
		removal := deadletter.Change{Letter: old, Removed: true}
		if now == nil {
			changes = append(changes, removal)
		} else if !reflect.DeepEqual(*now, old) {
			changes = append(changes, removal, deadletter.Change{Letter: *now})
		}
	}
	return changes
}

// warnOfKept logs the first letter whose place is unknown. Each has its own reason in the table of dead letters.
func (r *replay) warnOfKept() {
	hasFailed := func(i int) bool { return !errors.Is(r.kept[i], errUnplaced) }
	unplaced := slices.DeleteFunc(slices.Sorted(maps.Keys(r.kept)), hasFailed)
	if len(unplaced) > 0 {
		first := &r.letters[unplaced[0]]
		r.log.Warn("kept dead letters", zap.Int("count", len(unplaced)), zap.String("first", first.Place(first.Offset)),
			zap.Error(r.kept[unplaced[0]]))
	}
}
