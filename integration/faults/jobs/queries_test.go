package jobs

import (
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"merger/integration/internal/faulty"
	"merger/integration/internal/peer"
	"merger/integration/internal/randomquery"
)

// This file has the workload whose job is drawn at random, with joins, groups and ranks. SQLite says what each snapshot
// must hold.

var (
	querySeeds   = flag.Int("query-seeds", 100, "the number of seeds of random queries")
	operatorsMax = flag.Int("operators", 5, "the most joins, groups and ranks in a random query")
)

// oracle is a SQLite process. It is safe for concurrent use.
type oracle struct {
	mu   sync.Mutex
	tool *peer.Tool
}

func startOracle(t *testing.T) *oracle {
	tool, err := peer.SQLite(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(tool.Close)
	return &oracle{tool: tool}
}

// ask returns the sorted rows of a query, as merger's CSV has them. The sources have been read up to some offsets.
func (o *oracle) ask(query string, sources []*randomquery.Source, read map[string]offsets) (rows []string, err error) {
	script := ""
	for _, source := range sources {
		script += source.InSQLite(read[source.Name])
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	lines, err := o.tool.Ask(script + query)
	if err != nil {
		return nil, fmt.Errorf("SQLite cannot run %w", err)
	}
	for _, line := range lines {
		var values []*string
		if err := json.Unmarshal([]byte(line), &values); err != nil {
			return nil, err
		}
		rows = append(rows, asCSV(values))
	}
	slices.Sort(rows)
	return rows, nil
}

func asCSV(values []*string) string {
	cells := make([]string, len(values))
	for i, v := range values {
		switch {
		case v == nil:
		case *v == "" || strings.ContainsAny(*v, `,"`):
			cells[i] = `"` + strings.ReplaceAll(*v, `"`, `""`) + `"`
		default:
			cells[i] = *v
		}
	}
	return strings.Join(cells, ",")
}

// queries is a workload for a random job.
type queries struct {
	*world
	*randomquery.Job
	oracle *oracle
	// choices serves only the goroutine of the test. Unlike the world's, its numbers do not depend on the processes.
	choices *rand.Rand
	// checked holds, for each table, the offsets at which it has been compared, up to the seed's first failure.
	checked map[string][]map[string]offsets
	// wrongTable is the table that has differed from SQLite, if that is the seed's first failure.
	wrongTable *randomquery.Table
}

func newQueries(w *world, job *randomquery.Job, o *oracle) *queries {
	q := &queries{world: w, Job: job, oracle: o, choices: rand.New(rand.NewPCG(w.seed, 6))}
	q.checked = map[string][]map[string]offsets{}
	if q.choices.IntN(5) == 0 {
		// Every buffer and every sorter then spills.
		w.memoryBytes = 256 << 10
	}
	for _, source := range job.Sources {
		recordAt := func(partition int32, offset int64) *kgo.Record {
			record := source.Records[partition][offset]
			return &kgo.Record{
				Topic: source.Name, Partition: partition, Offset: offset, Timestamp: time.Now(),
				Key: bytesOrNil(record.Key), Value: bytesOrNil(record.Value),
			}
		}
		w.topics[source.Name] = &topic{name: source.Name, partitions: int32(len(source.Records)), recordAt: recordAt}
	}
	return q
}

func bytesOrNil(text string) []byte {
	if text == "" {
		return nil
	}
	return []byte(text)
}

// scenario returns a scenario that runs the job, and also audits the changelogs of its tables.
func (q *queries) scenario() *scenario {
	s := newScenario(q.world, func(_ *world, options string) (workload, string) {
		return q, "SET 'execution.checkpointing.interval' = '1 s';\n" + q.SQL(options, (*randomquery.Source).AsTopic)
	})
	q.files.Auditor = &changelogAudit{audit: s.audit, rows: map[string][]string{}}
	return s
}

func (q *queries) tables() (tables []table) {
	var topics []string
	for _, source := range q.Sources {
		topics = append(topics, source.Name)
	}
	for _, t := range q.Tables {
		checkRows := func(read func(string) offsets, got []string) error { return q.check(t, read, got) }
		tables = append(tables, table{name: t.Name, topics: topics, query: t.Query, checkRows: checkRows})
	}
	return tables
}

func (q *queries) check(t *randomquery.Table, readOf func(string) offsets, got []string) error {
	if q.firstFailure() != nil {
		return nil //nolint:nilerr // That failure is reported by itself.
	}
	read := map[string]offsets{}
	hasRead := false
	for _, source := range q.Sources {
		read[source.Name] = readOf(source.Name)
		hasRead = hasRead || read[source.Name] != offsets{}
	}
	// The snapshot that claims the sources comes before any query has run, even one that gives a row for no input.
	if !hasRead && len(got) == 0 {
		return nil
	}
	q.checked[t.Name] = append(q.checked[t.Name], read)
	want, err := q.oracle.ask(t.Expected, q.Sources, read)
	if err != nil {
		return err
	}
	q.totals.rows += len(want)
	if !slices.Equal(got, want) {
		q.wrongTable = t
		return fmt.Errorf("%s differs from SQLite\n got: %v\nwant: %v", t.Name, got, want)
	}
	return nil
}

// produce lets the job see a few more records of one partition.
func (q *queries) produce() {
	source := q.Sources[q.choices.IntN(len(q.Sources))]
	partition := q.choices.IntN(len(source.Records))
	end := &q.topics[source.Name].ends[partition]
	end.Store(min(end.Load()+1+q.choices.Int64N(4), source.Ends()[partition]))
}

func (q *queries) flush() {
	for _, source := range q.Sources {
		for partition, end := range source.Ends() {
			q.topics[source.Name].ends[partition].Store(end)
		}
	}
}

// playInstalments gives the job its records in a few instalments, each of which becomes a checkpoint. The store has no
// faults, but the job is stopped and killed, and its local state is wiped.
func (q *queries) playInstalments() {
	const instalments = 5
	s := q.scenario()
	defer s.killAll()
	for instalment := 1; instalment <= instalments && q.firstFailure() == nil; instalment++ {
		for range len(q.Sources) * (1 + q.choices.IntN(4)) {
			q.produce()
		}
		if instalment == instalments {
			q.flush()
		}
		if len(q.runningJobs()) == 0 {
			s.startJob()
		}
		if instalment == instalments {
			time.Sleep(5 * time.Second)
			break
		}
		// The job is often in the middle of a commit after this time.
		time.Sleep(time.Second + time.Duration(q.choices.IntN(300))*time.Millisecond)
		q.disturb(s, q.choices.IntN(16))
	}
	s.killAll()
	s.checkCaughtUp()
}

// disturb ends the job for the lowest few choices, and does nothing for any other.
func (q *queries) disturb(s *scenario, choice int) {
	switch choice {
	case 0:
		for _, job := range q.runningJobs() {
			job.interrupt()
			<-job.ended
		}
	case 1:
		s.killAll()
		q.files.Count(faulty.CrashBefore)
	case 2:
		s.killAll()
		q.files.Count(faulty.Wipe)
		if err := os.RemoveAll(q.folder); err != nil {
			q.fail("cannot wipe local state: %w", err)
		}
	}
}

func TestRandomQueries(t *testing.T) {
	o := startOracle(t)
	size := randomquery.Size{Tables: 1, OperatorsMax: *operatorsMax, Changes: 24}
	runSeeds(t, func(seeds int, _ *totals) bool { return seeds >= *querySeeds }, func(w *world) {
		q := newQueries(w, randomquery.New(w.seed, size), o)
		q.playInstalments()
		if w.firstFailure() != nil {
			q.shrunk(size).report(t, w)
		}
	})
}

func TestJobLoopWithQueries(t *testing.T) {
	o := startOracle(t)
	size := randomquery.Size{Tables: 2, OperatorsMax: *operatorsMax, Changes: 100}
	runSeeds(t, hasMetEnoughFaults, func(w *world) {
		q := newQueries(w, randomquery.New(w.seed, size), o)
		s := q.scenario()
		s.maintains = true
		s.play()
		if w.firstFailure() != nil {
			q.report(t, w)
		}
	})
}

// Each seed stores some tables, and runs queries over them as merger sql does.
func TestRandomQueriesOverTables(t *testing.T) {
	const queriesPerSeed = 20
	o := startOracle(t)
	size := randomquery.Size{Tables: queriesPerSeed, OperatorsMax: *operatorsMax, Changes: 16}
	runSeeds(t, func(seeds int, _ *totals) bool { return seeds*queriesPerSeed >= *querySeeds }, func(w *world) {
		sources, drawn := randomquery.NewQueries(w.seed, size)
		a := &audit{world: w}
		w.files.Auditor = a
		read := map[string]offsets{}
		tables := ""
		for _, source := range sources {
			read[source.Name] = source.Ends()
			tables += source.AsTable()
		}
		a.query(w.files.Inspector(), tables)
		for i, query := range drawn {
			// With the least memory, every sorter spills.
			w.memoryBytes = []int64{256 << 10, 64 << 20, 64 << 20}[i%3]
			got := a.query(w.files.Inspector(), query.Flink)
			want, err := o.ask(query.SQLite, sources, read)
			w.totals.rows += len(want)
			if err != nil {
				w.fail("%w", err)
			} else if !slices.Equal(got, want) {
				w.fail("a query differs from SQLite\n got: %v\nwant: %v", got, want)
			}
			if w.firstFailure() != nil {
				reportScript(t, w, w.failure, "merger sql --warehouse lake --output csv \""+tables+query.Flink+"\"\n")
			}
		}
	})
}
