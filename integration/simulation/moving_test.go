package simulation

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"go.uber.org/zap"

	"merger/checkpoint"
	"merger/integration/internal/scenario"
	"merger/integration/internal/scratch"
	"merger/internal/catalog"
	"merger/internal/paimon"
	"merger/internal/runtime"
	"merger/internal/value"
	"merger/sink"
)

// Each seed's table is partitioned by a column outside its key, so that its rows move between partitions. It must have
// the rows of the model, which knows no partitions, and each row must be in the partition that its values name.
func TestMovingRowsAgainstModel(t *testing.T) {
	folder := filepath.Join(scratch.Folder(t), "run")
	for seed := *firstSeed; seed < *firstSeed+(*seeds+1)/2; seed++ {
		if err := simulateMoves(t.Context(), folder, seed); err != nil {
			t.Fatalf("seed %d (repeat it with: make sim SEED=%[1]d SEEDS=1): %v", seed, err)
		}
	}
}

// movingRun is a table under test whose rows move.
type movingRun struct {
	run
	model model
	// arrived holds the committed events, without those of the keys whose partition has been dropped since.
	arrived []event
}

func simulateMoves(ctx context.Context, folder string, seed uint64) (err error) {
	s := scenario.New(seed, scenario.Any)
	if !s.PartitionOutsideKey() {
		return nil
	}
	r := &movingRun{run: run{ctx: ctx, random: rand.New(rand.NewPCG(seed, 98))}, model: model{s}}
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

	for events := s.Events; len(events) > 0; {
		count := min(len(events), 1+r.random.IntN(6))
		r.commit(events[:count])
		r.arrived = append(r.arrived, events[:count]...)
		events = events[count:]
		switch r.random.IntN(10) {
		case 0:
			r.rescale()
		case 1:
			r.dropPartition()
		default:
			r.disturb()
		}
		r.expect(r.model.table(r.arrived))
		// A lookup brings local state up to date, which the next commit must also be able to do.
		if len(events) == 0 || r.random.IntN(4) == 0 {
			r.expectPlaces()
		}
	}
	return nil
}

// rescale gives the table one more bucket.
func (r *movingRun) rescale() {
	r.trace = append(r.trace, "rescale")
	must(r.table.Close())
	definition := new(*r.plan.Schema)
	definition.ID++
	definition.Options["bucket"] = strconv.Itoa(r.plan.Options.Buckets + 1)
	must(paimon.WriteSchema(r.ctx, r.plan.Store, r.plan.Folder, definition))
	var err error
	r.plan, err = catalog.NewTable(r.plan.Name, r.plan.Place(), definition)
	must(err)
	r.open()
}

// dropPartition drops the partition of a random row. The keys of that partition then start afresh. It does nothing if
// some key has events and no visible row, since the model does not know in which partition such a key's tombstone is.
func (r *movingRun) dropPartition() {
	rows := r.model.table(r.arrived)
	hasNoRow := func(e event) bool {
		return !slices.ContainsFunc(rows, func(visible row) bool { return visible["id"] == e.Values["id"] })
	}
	if len(rows) == 0 || slices.ContainsFunc(r.arrived, hasNoRow) {
		return
	}
	slices.SortFunc(rows, func(a, b row) int { return compareValues(a["id"], b["id"]) })
	chosen := rows[r.random.IntN(len(rows))]
	r.trace = append(r.trace, fmt.Sprint("drop the partition of ", chosen["id"]))
	var dropped string
	r.eachRow(func(id paimon.BucketID, values []value.Value) {
		if string(value.AppendPlain(nil, &r.plan.Schema.Fields[0].Type, values[0])) == fmt.Sprint(chosen["id"]) {
			dropped = id.Partition
		}
	})
	must(r.table.Drop(r.ctx, checkpoint.Checkpoint{}, func(*paimon.State) (func(paimon.BucketID) bool, error) {
		return func(id paimon.BucketID) bool { return id.Partition == dropped }, nil
	}))
	for _, other := range rows {
		if other["part"] == chosen["part"] && other[r.model.MovesBy] == chosen[r.model.MovesBy] {
			r.arrived = slices.DeleteFunc(r.arrived, func(e event) bool { return e.Values["id"] == other["id"] })
		}
	}
}

// eachRow visits each visible row of the table's latest snapshot, with the bucket that stores it.
func (r *movingRun) eachRow(visit func(paimon.BucketID, []value.Value)) {
	state, err := r.plan.LoadLatest(r.ctx)
	must(err)
	for _, bucket := range state.Buckets() {
		isInBucket := func(id paimon.BucketID, _ *paimon.DataFile) bool { return id == bucket.ID }
		must(r.plan.ScanFiles(r.ctx, state, nil, isInBucket, func(values []value.Value) error {
			visit(bucket.ID, values)
			return nil
		}))
	}
}

// expectPlaces checks that each row is in the right bucket, and that both kinds of lookup find it by its key alone.
func (r *movingRun) expectPlaces() {
	r.trace = append(r.trace, "look up")
	router := r.plan.NewRouter()
	reader, err := sink.OpenReader(r.ctx, r.plan.Table, r.table.State())
	must(err)
	r.eachRow(func(id paimon.BucketID, values []value.Value) {
		if id != (paimon.BucketID{Partition: router.Partition(values), Bucket: router.Number(values)}) {
			panic(fmt.Sprintf("the row %v is in the wrong bucket", values))
		}
		keyValues := make([]value.Value, len(values))
		for _, column := range r.plan.Schema.Fields.Indexes(r.plan.Key) {
			keyValues[column] = values[column]
		}
		key := sink.NewKey(r.plan, keyValues)
		local, _, err := r.table.FindLocal(r.ctx, key)
		must(err)
		stored, err := reader.Find(r.ctx, key)
		must(err)
		if !slices.Equal(local, values) || !slices.Equal(stored, values) {
			panic(fmt.Sprintf("the row %v is found as %v in local state, and as %v in files", values, local, stored))
		}
	})
}
