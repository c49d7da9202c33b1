package jobs

import (
	"fmt"
	"math/rand/v2"
	"os"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"merger/integration/internal/faulty"
	"merger/integration/internal/shop"
)

// changes is the workload whose topics hold the changes of a database. Each partition lags behind by an amount of its
// own, so that a job reads the changes of different keys in any order.
type changes struct {
	*world
	// choices serves only the goroutine of the test. Unlike the world's, its numbers do not depend on the processes.
	choices *rand.Rand
	// mu guards the database.
	mu       sync.Mutex
	database *shop.Database
}

var changeTopics = []string{shop.Orders, shop.Payments}

func newChanges(w *world, options string) (_ workload, jobText string) {
	random := rand.New(rand.NewPCG(w.seed, 4))
	habits := shop.RandomHabits(random)
	if random.IntN(6) == 0 {
		// The buffers then spill.
		habits.NoteBytes = 32 << 10
		w.memoryBytes = 4 << 20
	}
	c := &changes{world: w, choices: random, database: shop.New(w.seed, habits)}
	for _, name := range changeTopics {
		recordAt := func(partition int32, offset int64) *kgo.Record {
			c.mu.Lock()
			defer c.mu.Unlock()
			return c.database.Sent(name, int(partition))[offset].Kafka(offset)
		}
		w.topics[name] = &topic{name: name, partitions: shop.Partitions, recordAt: recordAt}
	}
	options += fmt.Sprintf(", 'bucket' = '%d', 'num-sorted-run.compaction-trigger' = '3'", 1+random.IntN(2))
	jobText = "SET 'execution.checkpointing.interval' = '1 s';" + shop.Job(random, options)
	w.trace("%+v\n%s", habits, jobText)
	return c, jobText
}

func (c *changes) tables() (tables []table) {
	for _, model := range shop.Tables {
		checkRows := func(read func(string) offsets, got []string) error {
			c.mu.Lock()
			defer c.mu.Unlock()
			checked, err := c.database.Check(model, read, got)
			c.totals.rows += checked
			return err
		}
		tables = append(tables, table{name: model.Name, topics: model.Topics, query: model.Query, checkRows: checkRows})
	}
	return tables
}

func (c *changes) produce() {
	c.mu.Lock()
	c.database.Step()
	c.mu.Unlock()
	for range 2 {
		name := changeTopics[c.choices.IntN(len(changeTopics))]
		c.reveal(name, c.choices.IntN(shop.Partitions), c.choices.IntN(3) == 0)
	}
}

func (c *changes) flush() {
	for _, name := range changeTopics {
		for partition := range shop.Partitions {
			c.reveal(name, partition, false)
		}
	}
}

// reveal lets the job see the records of a partition that have been held back, or only a part of them.
func (c *changes) reveal(name string, partition int, holdsSomeBack bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	end := &c.topics[name].ends[partition]
	first := int(end.Load())
	records := c.database.Sent(name, partition)[first:]
	if holdsSomeBack {
		records = records[:c.choices.IntN(len(records)+1)]
	}
	for i, record := range records {
		c.trace("%s-%d@%d %s", name, partition, first+i, record)
	}
	end.Add(int64(len(records)))
}

// The store has no faults here, and the job runs in instalments with one checkpoint each. So a seed decides which
// records each checkpoint has, and many more changes fit into a second than beside faults.
func TestChangesInInstalments(t *testing.T) {
	const instalments = 10
	runSeeds(t, func(seeds int, _ *totals) bool { return seeds >= *seedsMin }, func(w *world) {
		s := newScenario(w, newChanges)
		choices := rand.New(rand.NewPCG(w.seed, 5))
		for instalment := 1; instalment <= instalments && w.firstFailure() == nil; instalment++ {
			for range 1 + choices.IntN(1+choices.IntN(50)) {
				s.workload.produce()
			}
			if instalment == instalments || choices.IntN(5) == 0 {
				s.workload.flush()
			}
			if choices.IntN(3) == 0 {
				w.files.Count(faulty.Wipe)
				if err := os.RemoveAll(w.folder); err != nil {
					t.Error(err)
				}
			}
			s.catchUpAlone()
		}
	})
}
