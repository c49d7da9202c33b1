// Package simulation compares the real write path, from the buffer to Parquet and back, with a naive model.
package simulation

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	goruntime "runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"go.uber.org/zap"

	"merger/checkpoint"
	"merger/config"
	"merger/engine/lsm"
	"merger/integration/internal/scenario"
	"merger/integration/internal/scratch"
	"merger/internal/catalog"
	"merger/internal/decode"
	"merger/internal/paimon"
	"merger/internal/runtime"
	"merger/internal/source"
	"merger/internal/sql"
	"merger/internal/value"
	"merger/sink"
	"merger/sink/keyless"
	"merger/sink/kind"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first seed")
	seeds     = flag.Uint64("seeds", 300, "how many seeds to run")
)

// Each seed draws a table and events. The events go into a table with a primary key, and into one with a 'merger.key',
// under random checkpoints, compactions and restarts. None of those may change the rows.
//
// With an even seed, no two events have the same sequence values, so the order of their arrival must not matter either.
// Those events are shuffled.
func TestAgainstModel(t *testing.T) {
	const failuresMax = 5
	defer debug.SetGCPercent(debug.SetGCPercent(400))
	var next, failures atomic.Uint64
	var workers sync.WaitGroup
	for range goruntime.GOMAXPROCS(0) {
		folder := filepath.Join(scratch.Folder(t), "run")
		workers.Go(func() {
			for failures.Load() < failuresMax {
				seed := *firstSeed + next.Add(1) - 1
				if seed >= *firstSeed+*seeds {
					return
				}
				primaryKeyErr := simulate(t.Context(), folder, seed, false)
				patchedErr := simulate(t.Context(), folder, seed, true)
				if err := errors.Join(primaryKeyErr, patchedErr); err != nil {
					failures.Add(1)
					t.Errorf("seed %d (repeat it with: make sim SEED=%[1]d SEEDS=1): %v", seed, err)
				}
			}
		})
	}
	workers.Wait()
	t.Logf("ran %d seeds from %d", min(next.Load(), *seeds), *firstSeed)
}

// run is one table under test.
type run struct {
	ctx     context.Context
	random  *rand.Rand
	options runtime.Options
	plan    *catalog.Table
	source  *config.Source
	table   *runtime.TableWriter
	// patched is set if the table has a 'merger.key'.
	patched bool
	// trace lists what has been done to the table, for the report of a failure.
	trace []string
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}

func simulate(ctx context.Context, folder string, seed uint64, patched bool) (err error) {
	mode := []scenario.Mode{scenario.Ordered, scenario.Any}[seed%2]
	s := scenario.New(seed, mode)
	if patched && s.Engine == "first-row" {
		return nil // A 'merger.key' needs deletion vectors, which a first-row table cannot have.
	}
	r := &run{ctx: ctx, random: rand.New(rand.NewPCG(seed, 99)), patched: patched}
	r.options = runtime.Options{StateFolder: filepath.Join(folder, "state"), MemoryBytes: 32 << 20, Log: zap.NewNop()}
	defer func() {
		if caught := recover(); caught != nil {
			err = fmt.Errorf("%v\nafter %s\n%s", caught, strings.Join(r.trace, ", "), s)
		}
	}()
	must(os.RemoveAll(folder))
	r.create(folder, s)
	r.open()
	defer func() { must(r.table.Close()) }()

	arrivals := slices.Clone(s.Events)
	if mode == scenario.Ordered {
		r.random.Shuffle(len(arrivals), func(i, j int) { arrivals[i], arrivals[j] = arrivals[j], arrivals[i] })
	}
	for done := 0; done < len(arrivals); {
		end := min(len(arrivals), done+1+r.random.IntN(1+len(arrivals)/2))
		r.commit(arrivals[done:end])
		r.disturb()
		done = end
		if done < len(arrivals) && r.random.IntN(4) == 0 {
			r.expect(model{s}.table(arrivals[:done]))
		}
	}
	r.expect(model{s}.table(s.Events))
	return nil
}

func (r *run) create(folder string, s *scenario.Scenario) {
	create := s.Create("t")
	if r.patched {
		r.trace = append(r.trace, "with a 'merger.key'")
		create = s.CreatePatched("t")
	}
	absentField := "null"
	if s.Sparse {
		absentField = "keep"
	}
	text := fmt.Sprintf(`%s
		CREATE TABLE events (%s) WITH (
			'connector' = 'filesystem', 'path' = 'unread', 'format' = 'json', 'merger.absent-field' = '%s');
		INSERT INTO t SELECT * FROM events`, create, s.ColumnList(), absentField)
	statements, err := sql.Parse("job.sql", text, nil)
	must(err)
	session, err := config.NewSession(filepath.Join(folder, "warehouse"), nil)
	must(err)
	plan, err := session.Plan(r.ctx, statements)
	must(err)
	must(plan.Before[0].(*config.CatalogChange).Apply(r.ctx))
	r.plan = plan.Job.Tables[0]
	r.source = plan.Job.Sources[0]
}

func (r *run) open() {
	var err error
	r.table, err = runtime.OpenTable(r.ctx, r.plan, r.options)
	must(err)
}

func (r *run) commit(events []event) {
	r.trace = append(r.trace, fmt.Sprint("commit ", len(events)))
	var batch lsm.Batch
	buffer := &lsm.Buffer{}
	defer buffer.Release()
	e := value.Event{Sparse: r.source.Sparse}
	for column := range r.plan.Schema.Fields {
		e.Given = append(e.Given, int32(column))
	}
	reader := r.source.NewReader(func(c *decode.Change) error {
		e.Values = c.Row
		admitted, err := r.plan.Rules.Admit(&e)
		if admitted {
			key := sink.NewKey(r.plan, e.Values)
			batch.Add(key.Bucket, key.Bytes, &e)
		}
		return err
	}, decode.Hooks{})
	for _, next := range events {
		e.Kind = value.Kind(slices.Index([]string{"+I", "-U", "+U", "-D"}, next.Kind))
		must(reader.Read(&source.Stream{}, &source.Record{Value: next.JSON()}))
		if r.random.IntN(16) == 0 {
			// Spill the buffer to a sorted file.
			buffer.Add(&batch)
			batch.Truncate(0)
			must(buffer.Detach()(r.options.StateFolder))
		}
	}
	buffer.Add(&batch)
	must(r.table.Write(r.ctx, sink.Batch{Events: buffer}))
}

// disturb does something that must change no row.
func (r *run) disturb() {
	actions := []string{"nothing", "background", "background", "minor", "full", "restart", "rebuild", "other writer"}
	action := actions[r.random.IntN(len(actions))]
	if r.patched {
		action = cmp.Or(map[string]string{"minor": "materialise", "full": "join and renumber"}[action], action)
	}
	everywhere := func(paimon.BucketID) bool { return true }
	r.trace = append(r.trace, action)
	switch action {
	case "materialise":
		materialise := func(d *keyless.Draft) error { return d.Materialise(r.ctx, everywhere) }
		must(r.table.Draft(r.ctx, checkpoint.Checkpoint{}, materialise))
	case "join and renumber":
		must(r.table.Compact(r.ctx, kind.Full, nil))
		rowRanges, err := r.table.RowRanges()
		must(err)
		_, err = rowRanges.Renumber(r.ctx, everywhere)
		must(err)
	case "background":
		// A later call commits the compactions that this call starts, after more rows have been replaced.
		must(r.table.Maintain(r.ctx))
	case "minor":
		must(r.table.Compact(r.ctx, kind.Minor, nil))
	case "full":
		must(r.table.Compact(r.ctx, kind.Full, nil))
		must(r.table.Finish(r.ctx))
	case "restart", "rebuild", "other writer":
		must(r.table.Close())
		if action == "rebuild" {
			must(os.RemoveAll(r.options.StateFolder))
		}
		if action == "other writer" {
			// Two state folders alternate, so each falls behind the table and must catch up.
			r.options.StateFolder = filepath.Join(filepath.Dir(r.options.StateFolder),
				map[string]string{"state": "other", "other": "state"}[filepath.Base(r.options.StateFolder)])
		}
		r.open()
	}
}

// canonical formats JSON in one way, so that equal values have equal text.
func canonical(data []byte) string {
	var parsed any
	must(json.Unmarshal(data, &parsed))
	data, err := json.Marshal(parsed)
	must(err)
	return string(data)
}

func (r *run) expect(rows []row) {
	var got, want []string
	for _, expected := range rows {
		data, err := json.Marshal(expected)
		must(err)
		want = append(want, canonical(data))
	}
	state, err := r.plan.LoadLatest(r.ctx)
	must(err)
	reader, err := sink.OpenReader(r.ctx, r.plan.Table, state)
	must(err)
	fields := r.plan.Schema.Fields
	must(reader.Scan(r.ctx, slices.Repeat([]bool{true}, reader.Width()), nil, func(values []value.Value) error {
		got = append(got, canonical(value.AppendObject(nil, fields, values[:len(fields)])))
		return nil
	}))
	slices.Sort(got)
	slices.Sort(want)
	if !slices.Equal(got, want) {
		panic(fmt.Sprintf("the table has\n%s\nand the model\n%s", strings.Join(got, "\n"), strings.Join(want, "\n")))
	}
}
