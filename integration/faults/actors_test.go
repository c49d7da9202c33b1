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
	// statements names the INSERTs of values, as if they were a source.
	statements = "insert"
)

var sources = []string{"a", "b"}

const jobSQL = `CREATE TABLE t (id BIGINT PRIMARY KEY NOT ENFORCED, records BIGINT, weight BIGINT, poison BIGINT) WITH (
	'merge-engine' = 'aggregation', 'fields.records.aggregate-function' = 'sum', 'fields.weight.aggregate-function' = 'sum',
	'fields.poison.aggregate-function' = 'max', 'file.compression' = 'none', 'bucket' = '%d', 'num-sorted-run.compaction-trigger' = '%d',
	'snapshot.num-retained.min' = '%d', 'snapshot.num-retained.max' = '%[3]d', 'merger.orphan-age' = '%d s');
CREATE TABLE a (id BIGINT, weight BIGINT) WITH ('connector' = 'filesystem', 'path' = '/a', 'format' = 'json');
CREATE TABLE b LIKE a;
INSERT INTO t (id, records, weight) SELECT id, 1, weight FROM a UNION ALL SELECT id, 1, weight FROM b`

func itoa(n int64) string { return strconv.FormatInt(n, 10) }

// record is what a source has at an offset. Its weight is random, so that no two mistakes cancel out in a sum.
type record struct {
	deadletter.ID
	key, weight int64
	// fails is where it does. One that fails to decode succeeds when it is replayed, and one that fails to merge never does.
	fails deadletter.Stage
}

func recordAt(name string, offset int64) record {
	hash := xxhash.Sum64String(name + itoa(offset))
	r := record{ID: deadletter.ID{Source: name, Stream: source.Stream{Path: "/" + name}, Offset: offset}, key: int64(hash % keys), weight: int64(hash >> 24)}
	if name != statements {
		r.fails = map[uint64]deadletter.Stage{0: deadletter.Decode, 1: deadletter.Decode, 2: deadletter.Merge}[hash>>8%20]
	}
	return r
}

// recordsOf returns the records that their own buckets have read at a snapshot.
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

// totals returns each key's count and sum if every record of a snapshot was applied once, or is a dead letter.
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

// explained holds a part of each error with which a process may end. Any other is a failure, as is any in a quiet world.
var explained = []string{
	errCrashed.Error(), errFault.Error(), checkpoint.ErrFenced.Error(), "cannot tell whether",
	"rolled back", "has just expired", "changed while they were read",
	// A late retry can bring back an expired snapshot without its files. The audit sees any file that is truly lost.
	"is missing, and snapshot",
}

// act starts a process with a state directory that nobody is using. It may be empty, or behind by any amount.
func (r *run) act(role string, work func(*actor) error) {
	r.world.spawn(role, func(p *process) {
		slot := r.world.random.IntN(3)
		for r.busy[slot] {
			slot++
		}
		r.busy[slot] = true
		defer delete(r.busy, slot)
		a := &actor{process: p, run: r, options: runtime.Options{
			StateFolder: filepath.Join(r.folder, strconv.Itoa(slot)), MemoryBytes: 16 << 20, Log: zap.NewNop(), Clock: p,
		}}
		if p.faultRate > 0 && p.random.IntN(8) == 0 {
			p.count(wipe)
			p.check(os.RemoveAll(a.options.StateFolder))
		}
		like := r.job.Tables[0]
		var err error
		a.plan, err = catalog.NewTable("t", catalog.Place{Store: &store{world: r.world, process: p}, Folder: tableFolder}, like.Schema)
		if err == nil {
			err = work(a)
		}
		p.log("%s ends: %v", p.name, err)
		if err != nil && (r.quiet || !p.mayEndWith(err, explained)) {
			p.fail("%s ends with: %w", p.name, err)
		}
	})
}

func (a *actor) withTable(work func(context.Context, *runtime.Table) error) error {
	t, err := runtime.OpenTable(context.Background(), a.plan, a.options, 1)
	if err != nil {
		return err
	}
	return errors.Join(work(context.Background(), t), t.Close())
}

// commit checks that a commit which is reported is part of the table's history.
func (a *actor) commit(ctx context.Context, t *runtime.Table, cp checkpoint.Checkpoint, records []record) error {
	collector := runtime.NewCollector(a.plan)
	var letters []deadletter.Change
	for _, r := range records {
		e := value.Event{Values: []value.Value{value.Int(r.key), value.Int(1), value.Int(r.weight), {}}, Given: []int32{0, 1, 2, 3}}
		e.Origin.Offset = r.Offset
		switch r.fails {
		case deadletter.Decode:
			line := &source.Record{Value: fmt.Appendf(nil, `{"id":%d,"weight":%d}`, r.key, r.weight)}
			letters = append(letters, deadletter.Change{Letter: deadletter.OfRecord(r.ID, line, r.fails, errFault)})
			continue
		case deadletter.Merge:
			// The first of its two events fits, and must be taken back.
			collector.Add(&e)
			e.Kind = value.Delete
			e.Values[3] = value.Int(1)
		}
		collector.Add(&e)
	}
	cp.Events = &lsm.Buffer{}
	cp.Tolerance = sink.Tolerance{Covers: func(value.Origin) bool { return true }, RejectionsMax: 100}
	defer cp.Events.Release()
	collector.Drain(cp.Events)
	cp.Letters = func(rejected []sink.Rejection) ([]deadletter.Change, error) {
		changes := slices.Clone(letters)
		for _, r := range rejected {
			id := recordAt(records[0].Source, r.Origin.Offset).ID
			changes = append(changes, deadletter.Change{Letter: deadletter.OfEvents(id, a.plan.Schema, r.Events, r.Err)})
		}
		return changes, nil
	}
	err := t.Commit(ctx, cp)
	if s := t.State().Snapshot; err == nil && !a.real[s.UUID] {
		a.fail("%s believes that it has committed snapshot %d, which was never the table's", a.name, s.ID)
	}
	return err
}

// follow is a job on one source, for a number of checkpoints. With buckets it is an instance, whatever others believe to have.
func follow(name string, checkpoints int, buckets []int32) func(*actor) error {
	return func(a *actor) error {
		if buckets != nil {
			a.options.Part = &runtime.Part{Buckets: map[string][]int32{a.plan.Location(): buckets}}
		}
		return a.withTable(func(ctx context.Context, t *runtime.Table) error {
			position := source.Position{Stream: recordAt(name, 0).Stream}
			err := t.ClaimWithKeys(ctx, nil, func(p checkpoint.Progress) (map[string][]source.Position, error) {
				return map[string][]source.Position{name: {{Stream: position.Stream, Offset: offsetOf(p, name)}}}, nil
			})
			claimed := t.Progress()
			furthest := lastOffset(t.Progress().Sources[name].Furthest())
			position.Offset = furthest
			for bucket := range a.buckets() {
				if t.Owns(bucket) {
					position.Offset = min(position.Offset, offsetIn(claimed, name, bucket))
				}
			}
			for i := 0; err == nil && (i < checkpoints || (a.quiet && position.Offset < furthest)); i++ {
				var records []record
				for range 1 + a.random.IntN(4) {
					if r := recordAt(name, position.Offset); t.Owns(a.bucketOf[r.key]) && !a.hasRead(claimed, r) {
						records = append(records, r)
					}
					position.Offset++
				}
				err = a.commit(ctx, t, checkpoint.Checkpoint{Positions: map[string][]source.Position{name: {position}}}, records)
				if err == nil {
					err = t.Maintain(ctx)
				}
				a.yield()
			}
			return err
		})
	}
}

// insert applies one of a few statements, which may have been applied already.
func insert(a *actor) error {
	n := a.random.Int64N(6)
	return a.withTable(func(ctx context.Context, t *runtime.Table) error {
		return a.commit(ctx, t, checkpoint.Checkpoint{Statement: itoa(n)}, []record{recordAt(statements, n)})
	})
}

func maintain(a *actor) error {
	return a.withTable(func(ctx context.Context, t *runtime.Table) error {
		if err := t.Compact(ctx, kind.Full, nil); err != nil {
			return err
		}
		// A stray snapshot may lack its files, and then keeps orphans from being told until it has expired.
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
			return nil // What it was reading has expired.
		}
		return err
	})
}

func replay(a *actor) error {
	plan := &config.Job{Tables: []*catalog.Table{a.plan}}
	for _, s := range a.job.Sources {
		feed := *s.Feeds[0]
		feed.Table = a.plan
		plan.Sources = append(plan.Sources, &config.Source{Connector: s.Connector, Name: s.Name, Feeds: []*config.Feed{&feed}})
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
