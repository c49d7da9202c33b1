package faults

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/cespare/xxhash/v2"
	"go.uber.org/zap"

	"merger/checkpoint"
	"merger/config"
	"merger/engine/lsm"
	"merger/integration/internal/faulty"
	"merger/internal/catalog"
	"merger/internal/catalog/deadletter"
	replaycommand "merger/internal/command/replay"
	"merger/internal/paimon"
	"merger/internal/runtime"
	"merger/internal/source"
	"merger/internal/value"
	"merger/sink"
	"merger/sink/kind"
)

const (
	tableFolder = "default.db/t"
	keys        = 7
	// statements is the source name under which the simulation numbers its INSERT statements.
	statements = "insert"
)

var sources = []string{"a", "b"}

// jobSQL counts the records of each key, and sums their weights. A maximum cannot be retracted, so a delete with a
// value in the column "poison" is an event that cannot be merged.
const jobSQL = `
CREATE TABLE t (id BIGINT PRIMARY KEY NOT ENFORCED, records BIGINT, weight BIGINT, poison BIGINT) WITH (
	'merge-engine' = 'aggregation',
	'fields.records.aggregate-function' = 'sum',
	'fields.weight.aggregate-function' = 'sum',
	'fields.poison.aggregate-function' = 'max',
	'file.compression' = 'none',
	'bucket' = '%d',
	'num-sorted-run.compaction-trigger' = '%d',
	'snapshot.num-retained.min' = '%d',
	'snapshot.num-retained.max' = '%[3]d',
	'merger.orphan-age' = '%d s');
CREATE TABLE a (id BIGINT, weight BIGINT) WITH ('connector' = 'filesystem', 'path' = '/a', 'format' = 'json');
CREATE TABLE b LIKE a;
INSERT INTO t (id, records, weight) SELECT id, 1, weight FROM a UNION ALL SELECT id, 1, weight FROM b`

func itoa(n int64) string { return strconv.FormatInt(n, 10) }

// record is what a source has at an offset. Its weight is random, so that no two mistakes cancel out in a sum.
type record struct {
	deadletter.ID
	key, weight int64
	// fails is the stage at which the record fails, or "". A record that fails to decode succeeds when it is replayed.
	// A record that fails to merge never succeeds.
	fails deadletter.Stage
}

func recordAt(name string, offset int64) record {
	hash := xxhash.Sum64String(name + itoa(offset))
	id := deadletter.ID{Source: name, Stream: source.Stream{Path: "/" + name}, Offset: offset}
	r := record{ID: id, key: int64(hash % keys), weight: int64(hash >> 24)}
	if name != statements {
		// Two records in twenty fail to decode, and one fails to merge.
		stages := [20]deadletter.Stage{deadletter.Decode, deadletter.Decode, deadletter.Merge}
		r.fails = stages[hash>>8%20]
	}
	return r
}

// recordsOf returns the records that a snapshot has read, and the statements that it has taken. A record counts as read
// once the bucket of its key has read it.
func (l *ledger) recordsOf(c *commit) (records []record) {
	for _, name := range sources {
		for offset := range lastOffset(c.progress.Sources[name].Furthest()) {
			if r := recordAt(name, offset); l.hasRead(c.progress, r) {
				records = append(records, r)
			}
		}
	}
	for _, statement := range c.progress.Statements {
		n, _ := strconv.ParseInt(statement, 10, 64)
		records = append(records, recordAt(statements, n))
	}
	return records
}

// totals returns the count and the sum that each key must have at a snapshot. Each record counts once, unless it is
// still a dead letter.
func (l *ledger) totals(c *commit) map[int64][2]int64 {
	want := map[int64][2]int64{}
	for _, r := range l.recordsOf(c) {
		if r.fails == "" || c.replayed[r.ID] {
			want[r.key] = [2]int64{want[r.key][0] + 1, want[r.key][1] + r.weight}
		}
	}
	return want
}

// actor is a process with the table open.
type actor struct {
	*process
	*run
	plan    *catalog.Table
	options runtime.Options
}

// explained holds a phrase of each error with which a process may end. Any other error is a failure of the simulation.
// Once the faults have ended, every error is.
var explained = []string{
	faulty.ErrCrashed.Error(), faulty.ErrFailed.Error(), checkpoint.ErrFenced.Error(), "cannot tell whether",
	"rolled back", "has just expired", "changed while they were read",
	// A late retry can bring back an expired snapshot without its files. The audit sees any file that is truly lost.
	"is missing, and snapshot",
}

// act starts a process. The process gets a state folder that no other process is using, whose local state may be
// empty, or behind the table by any amount.
func (r *run) act(role string, work func(*actor) error) {
	r.world.spawn(role, func(p *process) {
		slot := r.world.random.IntN(3)
		for r.busy[slot] {
			slot++
		}
		r.busy[slot] = true
		defer delete(r.busy, slot)
		a := &actor{process: p, run: r, options: runtime.Options{
			StateFolder: filepath.Join(r.folder, strconv.Itoa(slot)),
			MemoryBytes: 16 << 20,
			Log:         zap.NewNop(),
			Clock:       p,
		}}
		if p.faultRate > 0 && p.random.IntN(8) == 0 {
			p.files.Count(faulty.Wipe)
			p.check(os.RemoveAll(a.options.StateFolder))
		}
		place := catalog.Place{Store: p.store, Folder: tableFolder}
		var err error
		a.plan, err = catalog.NewTable("t", place, r.job.Tables[0].Schema)
		if err == nil {
			err = work(a)
		}
		p.log("%s ends: %v", p.name, err)
		if err != nil && (r.quiet || !p.mayEndWith(err, explained)) {
			p.fail("%s ends with: %w", p.name, err)
		}
	})
}

func (a *actor) withTable(work func(context.Context, *sink.Sink) error) error {
	t, err := runtime.OpenTable(context.Background(), a.plan, a.options)
	if err != nil {
		return err
	}
	err = work(context.Background(), t.Sink)
	return errors.Join(err, t.Close())
}

// bufferOf returns a buffer with some events for a table. The caller must release it.
func bufferOf(table *catalog.Table, events []value.Event) *lsm.Buffer {
	var batch lsm.Batch
	for i := range events {
		key := sink.NewKey(table, events[i].Values)
		batch.Add(key.Bucket, key.Bytes, &events[i])
	}
	buffer := &lsm.Buffer{}
	buffer.Add(&batch)
	return buffer
}

// commit commits some records of one source. It checks that a commit which reports success is in the table's history.
func (a *actor) commit(ctx context.Context, t *sink.Sink, cp checkpoint.Checkpoint, records []record) error {
	var events []value.Event
	var undecodable []deadletter.OutboxEntry
	for _, r := range records {
		if r.fails == deadletter.Decode {
			line := &source.Record{Value: fmt.Appendf(nil, `{"id":%d,"weight":%d}`, r.key, r.weight)}
			deadLetter := deadletter.OfRecord(r.ID, line, r.fails, faulty.ErrFailed)
			undecodable = append(undecodable, deadletter.OutboxEntry{DeadLetter: deadLetter})
			continue
		}
		event := value.Event{
			Values: []value.Value{value.Int(r.key), value.Int(1), value.Int(r.weight), {}},
			Given:  []int32{0, 1, 2, 3},
			Origin: value.Origin{Offset: r.Offset},
		}
		events = append(events, event)
		if r.fails == deadletter.Merge {
			// The record's second event cannot be merged, so its first event must be undone.
			event.Kind = value.Delete
			event.Values = slices.Clone(event.Values)
			event.Values[3] = value.Int(1)
			events = append(events, event)
		}
	}
	batch := sink.Batch{
		Checkpoint: cp,
		Events:     bufferOf(a.plan, events),
		Tolerance:  sink.Tolerance{Covers: func(value.Origin) bool { return true }, RejectionsMax: 100},
	}
	defer batch.Events.Release()
	batch.DeadLetters = func(rejected []sink.Rejection) ([]deadletter.OutboxEntry, error) {
		changes := slices.Clone(undecodable)
		for _, r := range rejected {
			id := recordAt(records[0].Source, r.Origin.Offset).ID
			deadLetter := deadletter.OfEvents(id, a.plan.Schema, r.Events, r.Err)
			changes = append(changes, deadletter.OutboxEntry{DeadLetter: deadLetter})
		}
		return changes, nil
	}
	err := t.Write(ctx, batch)
	if snapshot := t.State().Snapshot; err == nil && !a.real[snapshot.UUID] {
		a.fail("%s believes that it has committed snapshot %d, which was never the table's", a.name, snapshot.ID)
	}
	return err
}

// follow is a job that reads one source for a number of checkpoints. If it is given buckets, it is an instance with
// that assignment. Half of the jobs claim lazily.
func follow(name string, checkpoints int, buckets []int32) func(*actor) error {
	return func(a *actor) error {
		if buckets != nil {
			a.options.Assignment = &runtime.Assignment{Buckets: map[string][]int32{a.plan.Location(): buckets}}
		}
		resume := func(progress checkpoint.Progress) (map[string][]source.Position, error) {
			return positionAt(name, offsetOf(progress, name)), nil
		}
		claim := checkpoint.Claim{Resolve: resume, Lazy: a.random.IntN(2) == 0}
		return a.withTable(func(ctx context.Context, t *sink.Sink) error {
			for {
				if err := t.Claim(ctx, claim); err != nil {
					return err
				}
				a.yield()
				if err := a.readSource(ctx, t, name, checkpoints); !errors.Is(err, checkpoint.ErrMoved) {
					return err
				}
			}
		})
	}
}

func positionAt(name string, offset int64) map[string][]source.Position {
	return map[string][]source.Position{name: {{Stream: recordAt(name, 0).Stream, Offset: offset}}}
}

// readSource commits a source's records from the lowest position of the actor's buckets. Each bucket skips the records
// that it already has. Once the faults have ended, it goes on until it has reached the furthest bucket.
func (a *actor) readSource(ctx context.Context, t *sink.Sink, name string, checkpoints int) error {
	claimed := t.Progress()
	furthest := lastOffset(claimed.Sources[name].Furthest())
	offset := furthest
	for bucket := range a.buckets() {
		if t.Owns(bucket) {
			offset = min(offset, offsetIn(claimed, name, bucket))
		}
	}
	for i := 0; i < checkpoints || (a.quiet && offset < furthest); i++ {
		var records []record
		for range 1 + a.random.IntN(4) {
			if r := recordAt(name, offset); t.Owns(a.bucketOf[r.key]) && !a.hasRead(claimed, r) {
				records = append(records, r)
			}
			offset++
		}
		if err := a.commit(ctx, t, checkpoint.Checkpoint{Positions: positionAt(name, offset)}, records); err != nil {
			return err
		}
		if err := t.Maintain(ctx); err != nil {
			return err
		}
		a.yield()
	}
	return nil
}

// insert applies one of a few statements, which may have been applied already.
func insert(a *actor) error {
	n := a.random.Int64N(6)
	return a.withTable(func(ctx context.Context, t *sink.Sink) error {
		return a.commit(ctx, t, checkpoint.Checkpoint{Statement: itoa(n)}, []record{recordAt(statements, n)})
	})
}

// maintain compacts the table, removes orphan files, and expires snapshots.
func maintain(a *actor) error {
	return a.withTable(func(ctx context.Context, t *sink.Sink) error {
		if err := t.Compact(ctx, kind.Full, nil); err != nil {
			return err
		}
		// A stray snapshot may lack its manifests. No file can then be shown to be an orphan until it has expired.
		if a.quiet {
			if _, err := t.Expire(ctx, paimon.Retention{Min: 1, Max: 1}); err != nil {
				return err
			}
		}
		orphans, err := a.plan.Orphans(ctx, a.Now())
		if err == nil {
			err = t.RemoveOrphans(ctx, orphans)
		}
		if err == nil {
			_, err = t.Expire(ctx, paimon.Retention{Min: 1, Max: 1 + a.random.Int64N(6)})
		}
		if errors.Is(err, fs.ErrNotExist) && !a.quiet {
			return nil // Another process has expired what was being read.
		}
		return err
	})
}

// replay applies the dead letters. It copies the job, so that the job writes through this actor's store.
func replay(a *actor) error {
	plan := &config.Job{Tables: []*catalog.Table{a.plan}}
	for _, s := range a.job.Sources {
		feed := *s.Feeds[0]
		feed.Table = a.plan
		copied := *s
		copied.Feeds = []*config.Feed{&feed}
		plan.Sources = append(plan.Sources, &copied)
	}
	_, err := replaycommand.Run(context.Background(), a.options, plan, a.plan, replaycommand.InPlace)
	return err
}

func rollBack(a *actor) error {
	history := a.histories[tableFolder]
	if len(history) == 0 {
		return nil
	}
	// Most older snapshots have expired, and a rollback to one of those is only refused.
	recent := history[max(0, len(history)-6):]
	id := recent[a.random.IntN(len(recent))].ID
	return runtime.Rollback(context.Background(), a.plan, paimon.Version{ID: id}, a.options)
}
