// Package wide4 makes the jobs and the events of the benchmarks.
//
// In the headline job, four topics of four partitions each feed one sequence group of ten columns. A tenth of the events
// are late. Keys are uniform, which is the hard case: a checkpoint touches rows all over the table.
package wide4

import (
	"fmt"
	"math/rand/v2"

	"merger/integration/internal/peer"
)

// The scripts, which run unchanged on merger and on Flink. Job is that of the zero Shape.
var (
	Job    = peer.Path("internal/wide4/job.sql")
	Totals = peer.Path("internal/wide4/totals.sql")
)

// Env returns the variables that the scripts need.
func Env(warehouse, brokers, prefix string) []string {
	return []string{"WAREHOUSE=" + warehouse, "BROKERS=" + brokers, "PREFIX=" + prefix, "DV=true"}
}

// Shape says how a job differs from the headline one.
type Shape struct {
	// Skewed draws keys by Zipf's law, so that the first has a ninth of all events.
	Skewed bool
	// TextKeys spells keys as UUIDs.
	TextKeys bool
	// Wide has twenty groups of twenty columns.
	Wide bool
	// Daily spreads the keys over the partitions of a month.
	Daily bool
	// Debezium sends changes in order, with whole old rows. Seven of eight are updates.
	Debezium bool
	// Endless keeps the job running at the end of its topics.
	Endless bool
	// Options are more of the table's, each followed by a comma.
	Options string
	// Only, unless it is empty, has the letters of the groups that the job reads.
	Only string
}

const (
	days     = 30
	skewness = 1.1
	// changesPerRow is the number of Debezium's events for each row of a source table.
	changesPerRow = 8
)

func (s Shape) groups() int {
	if s.Wide {
		return 20
	}
	return 4
}

// version is what tells two events of one key and group apart. Their other values follow from it.
type version struct {
	seq       int64
	qty, hits int16
}

type event struct {
	key int
	// old is the group's newest version before this one.
	now, old version
}

// Stream is an endless series of events. Two streams of one shape and size are the same.
type Stream struct {
	shape      Shape
	size, keys int
	random     *rand.Rand
	zipf       *rand.Zipf
	drawn      int
	newest     []version
	hits       int64
}

// NewStream returns a stream whose first size events fill each group of each key once, on average.
func NewStream(shape Shape, size int) *Stream {
	s := &Stream{shape: shape, size: size, keys: size / shape.groups(), random: rand.New(rand.NewPCG(1, 0))}
	if shape.Debezium {
		s.keys /= changesPerRow
	} else if shape.Skewed {
		s.zipf = rand.NewZipf(s.random, skewness, 1, uint64(s.keys-1))
	}
	s.newest = make([]version, s.keys*shape.groups())
	return s
}

func (s *Stream) next() (group int, e event) {
	group = s.drawn % s.shape.groups()
	e.key = s.random.IntN(s.keys)
	if s.zipf != nil {
		const prime = 15_485_863 // It scatters the hot keys.
		e.key = int(s.zipf.Uint64()) * prime % s.keys
	}
	e.now = version{2 * int64(s.size+s.drawn), int16(s.random.IntN(1000)), int16(s.random.IntN(10))}
	// Late events take odd sequences, so they never tie with punctual ones.
	s.drawn++
	if s.random.IntN(10) == 0 && !s.shape.Debezium {
		e.now.seq -= 2*s.random.Int64N(int64(s.size)) + 1
	}
	stored := &s.newest[e.key*s.shape.groups()+group]
	e.old = *stored
	if e.now.seq == e.old.seq {
		e.now.seq -= 2
	}
	s.hits += int64(e.now.hits)
	if s.shape.Debezium {
		s.hits -= int64(e.old.hits)
	}
	if e.now.seq > e.old.seq {
		*stored = e.now
	}
	return group, e
}

// Skip passes over events that a table already has.
func (s *Stream) Skip(events int) {
	for range events {
		s.next()
	}
}

// Totals returns the line that the script of that name prints for a table that has all events so far.
func (s *Stream) Totals() string {
	var rows, qty int64
	counted := -1
	for i, v := range s.newest {
		if key := i / s.shape.groups(); v.seq != 0 && key != counted {
			rows++
			counted = key
		}
		qty += int64(v.qty)
	}
	return fmt.Sprintf(`{"n":%d,"qty":%d,"hits":%d}`, rows, qty, s.hits)
}
