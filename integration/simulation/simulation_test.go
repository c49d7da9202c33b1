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
	"merger/sink/keyless"
	"merger/sink/kind"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first seed")
	seeds     = flag.Uint64("seeds", 300, "how many seeds to run")
)

// Odd seeds allow anything, and check that timing leaves no trace. Even ones give every event its own sequences, and
// shuffle their arrival as well. Each seed's streams go into a key table, and into one with a 'merger.key'.
func TestAgainstModel(t *testing.T) {
	const failuresMax = 5
	defer debug.SetGCPercent(debug.SetGCPercent(400))
	var next, failures atomic.Uint64
	var workers sync.WaitGroup
	for range goruntime.GOMAXPROCS(0) {
		folder := filepath.Join(scratch.Folder(t), "run")
		workers.Go(func() {
			for i := next.Add(1) - 1; i < *seeds && failures.Load() < failuresMax; i = next.Add(1) - 1 {
				if err := errors.Join(simulate(t.Context(), folder, *firstSeed+i, false), simulate(t.Context(), folder, *firstSeed+i, true)); err != nil {
					failures.Add(1)
					t.Errorf("seed %d (repeat it with: make sim SEED=%[1]d SEEDS=1): %v", *firstSeed+i, err)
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
	table   *runtime.Table
	trace   []string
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
		return nil // It cannot have deletion vectors.
	}
	r := &run{ctx: ctx, random: rand.New(rand.NewPCG(seed, 99))}
	r.options = runtime.Options{StateFolder: filepath.Join(folder, "state"), MemoryBytes: 32 << 20, Log: zap.NewNop()}
	defer func() {
		if caught := recover(); caught != nil {
			err = fmt.Errorf("%v\nafter %s\n%s", caught, strings.Join(r.trace, ", "), s)
		}
	}()
	must(os.RemoveAll(folder))
	r.create(folder, s, patched)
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

func (r *run) create(folder string, s *scenario.Scenario, patched bool) {
	create := s.Create("t")
	if patched {
		r.trace = append(r.trace, "with a 'merger.key'")
		create = s.CreatePatched("t")
	}
	text := fmt.Sprintf(`%s CREATE TABLE events (%s) WITH ('connector' = 'filesystem', 'path' = 'unread', 'format' = 'json',
		'merger.absent-field' = '%s'); INSERT INTO t SELECT * FROM events`,
		create, s.ColumnList(), map[bool]string{false: "null", true: "keep"}[s.Sparse])
	statements, err := sql.Parse("job.sql", text, nil)
	must(err)
	session, err := config.NewSession(filepath.Join(folder, "warehouse"), nil)
	must(err)
	plan, err := session.Plan(r.ctx, statements)
	must(err)
	must(plan.Before[0].(*config.Change).Apply(r.ctx))
	r.plan = plan.Job.Tables[0]
	r.source = plan.Job.Sources[0]
}

func (r *run) open() {
	var err error
	r.table, err = runtime.OpenTable(r.ctx, r.plan, r.options, 1)
	must(err)
}

func (r *run) commit(events []event) {
	r.trace = append(r.trace, fmt.Sprint("commit ", len(events)))
	collector := runtime.NewCollector(r.plan)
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
			collector.Add(&e)
		}
		return err
	}, decode.Hooks{})
	for _, next := range events {
		e.Kind = value.Kind(slices.Index([]string{"+I", "-U", "+U", "-D"}, next.Kind))
		must(reader.Read(&source.Stream{}, &source.Record{Value: next.JSON()}))
		if r.random.IntN(16) == 0 {
			collector.Drain(buffer)
			must(buffer.Detach()(r.options.StateFolder))
		}
	}
	collector.Drain(buffer)
	must(r.table.Commit(r.ctx, checkpoint.Checkpoint{Events: buffer}))
}

// disturb does something that must change no row.
func (r *run) disturb() {
	action := []string{"nothing", "background", "background", "minor", "full", "restart", "rebuild", "other writer"}[r.random.IntN(8)]
	if r.plan.IsPatched() {
		action = cmp.Or(map[string]string{"minor": "materialise", "full": "join and renumber"}[action], action)
	}
	everywhere := func(paimon.BucketID) bool { return true }
	r.trace = append(r.trace, action)
	switch action {
	case "materialise":
		must(r.table.Keyless.Run(r.ctx, checkpoint.Checkpoint{}, func(d *keyless.Draft) error { return d.Materialise(r.ctx, everywhere) }))
	case "join and renumber":
		must(r.table.Keyless.Run(r.ctx, checkpoint.Checkpoint{}, func(d *keyless.Draft) error { return d.Compact(r.ctx, everywhere, true) }))
		_, err := r.table.Keyless.Renumber(r.ctx, everywhere)
		must(err)
	case "background":
		// What this starts is published by a later call, after more rows have been replaced.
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
			// The two folders take turns, so each falls behind and must catch up.
			r.options.StateFolder = filepath.Join(filepath.Dir(r.options.StateFolder),
				map[string]string{"state": "other", "other": "state"}[filepath.Base(r.options.StateFolder)])
		}
		r.open()
	}
}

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
	visit := func(values []value.Value) error {
		got = append(got, canonical(value.AppendObject(nil, r.plan.Schema.Fields, values[:len(r.plan.Schema.Fields)])))
		return nil
	}
	if r.plan.IsPatched() {
		view, err := keyless.Load(r.ctx, r.plan.Table, state)
		must(err)
		must(view.Scan(r.ctx, view.Groups(), slices.Repeat([]bool{true}, view.Width()), nil, visit))
	} else {
		must(r.plan.Scan(r.ctx, state, nil, visit))
	}
	slices.Sort(got)
	slices.Sort(want)
	if !slices.Equal(got, want) {
		panic(fmt.Sprintf("the table has\n%s\nand the model\n%s", strings.Join(got, "\n"), strings.Join(want, "\n")))
	}
}
