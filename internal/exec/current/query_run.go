package current

import (
	"context"
	"encoding/json"
	"sync"
	"sync/atomic"

	"merger/engine/lsm"
	"merger/internal/exec"
	"merger/internal/exec/flow"
	"merger/internal/value"
)

// A stateful query is a SELECT into a table that has an operator, such as a join. In each commit, one flow runs the
// operators of all of a table's queries. Its scans get the changes of the sources' rows, and its results become events:
// rows on their way to the table.

// queryRun is one run of a table's stateful queries.
type queryRun struct {
	ctx   context.Context
	stage *Stage
	run   *exec.StageRun
	flow  *flow.Flow
	scans []flow.Scan
	// generation is value.Lineage.Generation for the rows of this commit.
	generation int64
	// times covers the records that have reached a scan. The mutex guards it while the sources run.
	mu    sync.Mutex
	times timeSpan
	// millis is times.latest.
	millis atomic.Int64
	// removals takes the deletes that must precede the commit's other events, or is nil.
	removals *lsm.Sorter
	// results are the results that are stored.
	results []*storedResult
}

func (s *Stage) newQueryRun(ctx context.Context, run *exec.StageRun) (*queryRun, error) {
	q := &queryRun{ctx: ctx, stage: s, run: run, generation: generationOf(run)}
	queries := s.Copies.boundQueries()
	q.flow = flow.New(flow.Options{
		States:    run.States,
		Expires:   anyExpires(queries),
		NewSorter: run.NewSorter,
		ForEach:   run.ForEach,
		OnFailure: s.setAside,
		Lookups:   s.Lookups,
	})
	for number := range queries {
		query := &queries[number]
		isNew := query.isNew(run.States)
		if isNew {
			description, err := json.Marshal(query.describe(s.Copies.table, number))
			if err != nil {
				return nil, err
			}
			run.States.Describe(query.name, description)
		}
		origin := value.Origin{Stream: value.FirstResultStream + number}
		if query.Role == value.Plain {
			q.addPlain(query, isNew, origin)
			continue
		}
		result := &storedResult{queryRun: q, query: query, origin: origin}
		q.results = append(q.results, result)
		q.flow.AddNet(query.Root, query.Key, isNew, func() flow.Receiver { return q.admitting(query, result) })
	}
	q.scans = q.flow.Scans()
	return q, nil
}

func (q *queryRun) addPlain(query *Query, isNew bool, origin value.Origin) {
	if query.Key != nil {
		q.removals = q.run.NewSorter()
		q.removals.BytesMax /= 4
		q.removals.ComeAfter(q.run.Input)
		q.run.Output.ComeAfter(&q.removals.Buffer)
		q.run.Hold(&q.removals.Buffer)
	}
	open := func() flow.Receiver { return q.admitting(query, q.newPlainResult(query, origin)) }
	if query.NeedsOrder {
		q.flow.AddNet(query.Root, nil, isNew, open)
		return
	}
	q.flow.Add(query.Root, isNew, open)
}

// openScans returns a receiver for the changes of a source's rows, or nil if no query reads the source.
func (q *queryRun) openScans(sourceName string) flow.Receiver {
	var openers []func() flow.Receiver
	for _, scan := range q.scans {
		if scan.Relation.(ScannedSource).SourceName() == sourceName {
			openers = append(openers, scan.Open)
		}
	}
	if len(openers) == 0 {
		return nil
	}
	return flow.OpenAll(openers)
}

// noteTimes adds the timestamps of one source's records.
func (q *queryRun) noteTimes(times timeSpan) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.times.include(times.earliest)
	q.times.include(times.latest)
	q.millis.Store(q.times.latest)
}

// finish runs the operators, once all sources have fed the scans.
func (q *queryRun) finish() error {
	q.flow.SetClock(q.times.earliest, q.times.latest)
	return q.flow.Finish(q.ctx)
}

func (q *queryRun) release() {
	q.flow.Release()
	for _, result := range q.results {
		result.release()
	}
}
