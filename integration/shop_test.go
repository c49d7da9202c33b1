//go:build interop

package integration

import (
	"crypto/sha256"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"merger/integration/internal/peer"
)

var (
	shopChanges = flag.Int("changes", 4000, "how many random changes each database of TestInteropShop gets")
	shopSeed    = flag.Uint64("shop-seed", 1, "the seed of the random changes of TestInteropShop")
)

// changesPerRound is the most changes that one round of disturbances covers.
const changesPerRound = 20_000

// orderedMirror adds to the example's job a mirror of the orders that is ordered by the position in the database's log.
const orderedMirror = `
CREATE TABLE all_orders (
  id BIGINT PRIMARY KEY NOT ENFORCED, customer STRING, points INT, placed TIMESTAMP(6), notes STRING, order_lsn BIGINT
) WITH ('sequence.field' = 'order_lsn');
INSERT INTO all_orders SELECT * FROM orders;
`

// TestInteropShop runs the job of examples/postgres on a real PostgreSQL and on a real MySQL, each with Debezium on its
// default settings. The tables get random changes and a change of schema, while Debezium takes snapshots, and while
// Debezium and merger are killed. merger's tables must equal the database's own queries. One more table is filled by
// joins, from the very query that the database runs.
func TestInteropShop(t *testing.T) {
	t.Parallel()
	for _, d := range []*dialect{postgresDialect, mysqlDialect} {
		t.Run(d.name, func(t *testing.T) {
			t.Parallel()
			testShop(t, d)
		})
	}
}

func testShop(t *testing.T, d *dialect) {
	s := newShop(newLakeOnDisk(t), newWorkload(d, *shopSeed, *shopChanges/25))
	j := newShopJob(s)
	rounds := (*shopChanges + changesPerRound - 1) / changesPerRound
	// A round makes its changes in five batches.
	batch := *shopChanges / rounds / 5
	changeAndKill := func() { j.killDuring(func() { s.change(batch) }) }

	s.change(*shopChanges / 4)
	s.takeInitialSnapshot()
	j.expectEqual("after the initial snapshot")
	// A snapshot would repair wrong rows, so the tables are compared before each snapshot.
	for round := range rounds {
		repeats := s.topics.counts[repeatedChange]
		s.crashDebezium(changeAndKill, func() { s.change(batch) })
		changeAndKill()
		j.expectEqual("after Debezium's crash")
		if s.topics.counts[repeatedChange] == repeats {
			t.Error("Debezium has repeated no change after its crash")
		}

		s.takeIncrementalSnapshot(changeAndKill)
		j.expectEqual("after an incremental snapshot")

		if round == rounds/2 {
			s.alter()
		}
		changeAndKill()
		j.expectEqual("at the end of a round")
	}

	for table, query := range d.expectedRows(true) {
		j.compare("Paimon's reading of "+table, s.readWithPaimon(s.warehouse, table), s.execute(query))
	}
	s.merger("verify", j.path)
	kinds := []string{initialSnapshotRow, incrementalSnapshotRow, keyChange}
	if d.omitsLargeValues {
		kinds = append(kinds, omittedValue, omittedValueAtNewKey)
	}
	for _, kind := range kinds {
		if s.topics.counts[kind] == 0 {
			t.Errorf("the topics have no %s", kind)
		}
	}
	t.Logf("merger was killed %d times; the topics have %v", j.kills, s.topics.counts)
}

// shopJob runs the example's job on the topics of a shop.
type shopJob struct {
	*shop
	// path is the path of the job's file.
	path  string
	kills int
}

func newShopJob(s *shop) *shopJob {
	s.env = append(s.env, "TZ=America/New_York")
	job := strings.NewReplacer(
		"shop.public.", s.topic(""),
		"ARRAY<STRING>", s.dialect.stopsType,
		// Short checkpoints spread the two halves of a key change, and a run of repeats, over several commits.
		"'1 s'", "'100 ms'",
	).Replace(s.readFile(peer.Path("../examples/postgres/job.sql")) + orderedMirror + s.dialect.reportJob())
	return &shopJob{shop: s, path: s.write("job.sql", job)}
}

// killDuring starts the job, calls change, and kills the job soon after its first commit. It then starts and kills the
// job once more. Two of three kills also delete the local state.
func (j *shopJob) killDuring(change func()) {
	r := j.start("run", j.path)
	change()
	j.kill(r)
	r = j.start("run", j.path)
	// This change gives the second run something to commit, even if the first run has read everything.
	j.change(10)
	j.kill(r)
}

// kill kills a run of the job at a random time soon after its first commit.
func (j *shopJob) kill(r *running) {
	j.awaitCommits(r, 1)
	time.Sleep(time.Duration(j.workload.random.IntN(300)) * time.Millisecond)
	j.lake.kill(r)
	j.kills++
	if j.kills%3 != 0 {
		j.must(os.RemoveAll(j.state))
	}
}

// expectEqual lets Debezium and the job catch up. It ends the test unless merger's tables then equal the database's.
func (j *shopJob) expectEqual(when string) {
	j.Helper()
	j.awaitDebezium()
	j.merger("run", j.path, "--until-caught-up")
	for table, query := range j.dialect.expectedRows(j.workload.altered) {
		j.compare(table+" "+when, j.sql("SELECT * FROM "+table), j.execute(query))
	}
	if j.Failed() {
		j.FailNow()
	}
}

// compare checks that merger's rows equal the database's.
func (j *shopJob) compare(what string, got, want []string) {
	j.Helper()
	if len(want) < reservedRows {
		j.Errorf("%s: the database has only %d rows", what, len(want))
	}
	sameRows(j.T, what, j.comparable(got), j.comparable(want))
}

// comparable rewrites JSON lines so that merger's rows and the database's can be compared.
func (l *lake) comparable(rows []string) (rewritten []string) {
	for _, line := range rows {
		row := parse(line).(map[string]any)
		for column, v := range row {
			text := fmt.Sprint(v)
			switch {
			case strings.HasSuffix(column, "_lsn"):
				delete(row, column)
			case (column == "paid" || column == "item_count") && strings.Trim(text, "0.") == "":
				// When an order's last child goes, merger's sum is 0, and the database's is null.
				row[column] = nil
			case len(text) > 100:
				// A digest keeps the report of a difference readable.
				row[column] = fmt.Sprintf("digest %.4x", sha256.Sum256([]byte(text)))
			}
		}
		data, err := json.Marshal(row)
		l.must(err)
		rewritten = append(rewritten, string(data))
	}
	return rewritten
}
