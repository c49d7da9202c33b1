// Package wide4 generates the jobs and the events of the benchmarks, which some tests use too.
//
// In the main job, four Kafka topics of four partitions each write one wide table. Each topic fills its own sequence
// group of ten columns. A tenth of the events are late. The keys are uniformly distributed, which is the hard case,
// because every checkpoint then changes rows all over the table.
//
// A Stream is not safe for concurrent use.
package wide4

import (
	"cmp"
	"fmt"
	"math/rand/v2"

	"merger/integration/internal/peer"
)

// Paths of SQL scripts, which run unchanged on merger and on Flink. Job is the main job. Totals prints sums over its
// table.
var (
	Job    = peer.Path("internal/wide4/job.sql")
	Totals = peer.Path("internal/wide4/totals.sql")
)

// Env returns the environment variables that the scripts need. The topics' names start with prefix.
func Env(warehouse, brokers, prefix string) []string {
	return []string{"WAREHOUSE=" + warehouse, "BROKERS=" + brokers, "PREFIX=" + prefix, "DV=true"}
}

// Shape says how a job differs from the main job, which is the zero Shape.
type Shape struct {
	// Skewed draws keys by Zipf's law, so that the most frequent key gets about a ninth of all events.
	Skewed bool
	// TextKeys makes the keys UUIDs in text form, in place of numbers.
	TextKeys bool
	// Wide gives the table twenty sequence groups of twenty columns each.
	Wide bool
	// Daily partitions the table by day, and spreads the keys over thirty days.
	Daily bool
	// Debezium sends Debezium messages, in order and with complete old rows.
	Debezium bool
	// Keyed declares the key of each Debezium source, so that merger keeps a copy of its current rows.
	Keyed bool
	// ChangesPerRow is the average number of Debezium messages for each row of a source table. 0 stands for 8.
	ChangesPerRow int
	// NoSums makes the sums plain columns.
	NoSums bool
	// Endless keeps the job running at the end of its topics.
	Endless bool
	// Options holds more table options as SQL text, each followed by a comma.
	Options string
	// Only limits the job to some sequence groups, given by their letters, such as "ab". Empty means all groups.
	Only string
}

const (
	days     = 30
	skewness = 1.1
)

func (s Shape) groups() int {
	if s.Wide {
		return 20
	}
	return 4
}

// version holds the values that tell two events for the same key and sequence group apart. An event's other values are
// derived from its key and seq.
type version struct {
	seq       int64
	qty, hits int16
}

type event struct {
	key int
	// now is the version that the event brings.
	now version
	// old is the newest earlier version for the same key and sequence group. It is zero if there is none.
	old version
}

// Stream is an endless series of events. Two streams with the same shape and size give the same events.
type Stream struct {
	shape Shape
	// size is the number of events that the stream is designed for.
	size int
	// keys is the number of different keys.
	keys   int
	random *rand.Rand
	// zipf draws the keys of a skewed stream. It is nil for other streams.
	zipf *rand.Zipf
	// drawn counts the events so far.
	drawn int
	// newest holds the version with the highest sequence so far, at the index key*groups + group.
	newest []version
	// hits is the right sum of all the table's hits columns.
	hits int64
}

// NewStream returns a stream whose first size events write each sequence group of each key once, on average.
func NewStream(shape Shape, size int) *Stream {
	s := &Stream{shape: shape, size: size, keys: size / shape.groups(), random: rand.New(rand.NewPCG(1, 0))}
	if shape.Debezium {
		s.keys /= cmp.Or(shape.ChangesPerRow, 8)
	} else if shape.Skewed {
		s.zipf = rand.NewZipf(s.random, skewness, 1, uint64(s.keys-1))
	}
	s.newest = make([]version, s.keys*shape.groups())
	return s
}

// next draws an event, and returns it with the index of its sequence group.
func (s *Stream) next() (group int, e event) {
	group = s.drawn % s.shape.groups()
	e.key = s.random.IntN(s.keys)
	if s.zipf != nil {
		const prime = 15_485_863 // Multiplying by a prime scatters the frequent keys over the key space.
		e.key = int(s.zipf.Uint64()) * prime % s.keys
	}
	e.now = version{2 * int64(s.size+s.drawn), int16(s.random.IntN(1000)), int16(s.random.IntN(10))}
	s.drawn++
	if s.random.IntN(10) == 0 && !s.shape.Debezium {
		// A late event gets an odd sequence, so it never ties with a punctual event, whose sequence is even.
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

// Skip advances the stream past events that a table already has.
func (s *Stream) Skip(events int) {
	for range events {
		s.next()
	}
}

// Totals returns the line that totals.sql must print for a table that has all events so far.
func (s *Stream) Totals() string {
	var rows, qty int64
	counted := -1
	for i, v := range s.newest {
		key := i / s.shape.groups()
		if v.seq != 0 && key != counted {
			rows++
			counted = key
		}
		qty += int64(v.qty)
	}
	return fmt.Sprintf(`{"n":%d,"qty":%d,"hits":%d}`, rows, qty, s.hits)
}
