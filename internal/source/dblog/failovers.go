package dblog

import (
	"fmt"
	"slices"
	"strings"
	"sync"
)

// A failover is any event after which the database's log goes on at lower positions: a switch to another server, a
// restore or a migration. The failovers divide time into epochs, numbered from 0. Within an epoch, positions compare.

const (
	// EpochMax is the highest epoch whose positions fit in a BIGINT.
	EpochMax = 255
	// A position of a later epoch than 0 is laterEpochs + epoch<<epochShift + the position in the server's log. That
	// leaves room for a job to add a constant of up to 2^61.
	laterEpochs = 1 << 62
	epochShift  = 53

	// overlapMillis is how much later a change with a lower position must be to prove a failover, where the overlap of
	// two transactions could explain it too.
	overlapMillis = 60_000
	// commitMillis is the same, where only the duration of a commit could.
	commitMillis = 2_000
)

// inEpoch returns a position that is higher than all those of earlier epochs, for a position in a server's log.
func inEpoch(epoch int, position int64, order Order) int64 {
	if epoch == 0 {
		return position
	}
	if order == Binlog {
		// An offset in a binlog file has only 32 bits.
		position = position>>binlogFileShift<<32 + min(position%(1<<binlogFileShift), 1<<32-1)
	}
	return laterEpochs + int64(epoch)<<epochShift + min(position, 1<<epochShift-1)
}

// failover is known by the last point of the old log and the first point of the new log that have been seen.
type failover struct{ last, first Point }

// precedes reports whether a change is in the new log.
func (f failover) precedes(change Point) bool {
	switch {
	case change.Millis > f.first.Millis:
		return true
	case change.Millis < f.last.Millis:
		return false
	}
	// Between those times, the old log has only positions from f.last up, and the new log from f.first down.
	return change.Position-f.first.Position < f.last.Position-change.Position
}

// follows reports whether a change is among those of the old log that have been seen.
func (f failover) follows(change Point) bool {
	return change.Millis <= f.last.Millis && change.Position <= f.last.Position
}

// narrowed returns the failover with the closer of its own points and those of another sighting of it.
func (f failover) narrowed(other failover) failover {
	if other.last.Millis > f.first.Millis || other.first.Millis < f.last.Millis {
		return f // The other is a different failover.
	}
	f.last.Position = max(f.last.Position, other.last.Position)
	f.last.Millis = max(f.last.Millis, other.last.Millis)
	f.first.Position = min(f.first.Position, other.first.Position)
	f.first.Millis = min(f.first.Millis, other.first.Millis)
	return f
}

// failovers is in the order of time. A list never changes once it is shared.
type failovers []failover

func (list failovers) epochOf(change Point) int {
	epoch := len(list)
	for epoch > 0 && !list[epoch-1].precedes(change) {
		epoch--
	}
	return epoch
}

// failoverFormat is the stored form of a failover: the position and the time of its last and of its first point.
const failoverFormat = "%d@%d>%d@%d"

func (list failovers) String() string {
	texts := make([]string, len(list))
	for i, f := range list {
		texts[i] = fmt.Sprintf(failoverFormat, f.last.Position, f.last.Millis, f.first.Position, f.first.Millis)
	}
	return strings.Join(texts, " ")
}

func parseFailovers(stored string) (list failovers, err error) {
	for text := range strings.FieldsSeq(stored) {
		var f failover
		_, err := fmt.Sscanf(text, failoverFormat, &f.last.Position, &f.last.Millis, &f.first.Position, &f.first.Millis)
		if err != nil {
			return nil, fmt.Errorf("the stored failover %q is damaged; "+
				"roll the table back to an earlier snapshot", text)
		}
		list = append(list, f)
	}
	return list, nil
}

// Topic is what the streams of one Kafka topic, or the files of one source, know together about the database's log. It
// is safe for concurrent use.
type Topic struct {
	// epochMax is the epoch in which the search for failovers ends.
	epochMax int

	mu        sync.Mutex
	failovers failovers
	// latest is the furthest point of the stream that has read the latest change.
	latest Point
}

// NewTopic returns a topic whose changes have positions up to an epoch, which is at most EpochMax. A topic that mixes
// the logs of several servers seems to have a failover at every other change.
func NewTopic(epochMax int) *Topic { return &Topic{epochMax: epochMax} }

// RecallFailovers adds the failovers that a table has stored for one of the topic's streams.
func (t *Topic) RecallFailovers(m Memory) error {
	stored, err := parseFailovers(m.Failovers)
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(stored) == len(t.failovers) {
		for i := range stored {
			stored[i] = t.failovers[i].narrowed(stored[i])
		}
	}
	if len(stored) >= len(t.failovers) {
		t.failovers = stored
	}
	return err
}

// shared returns what a Follower reads without the lock.
func (t *Topic) shared() (failovers, Point) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.failovers, t.latest
}

// separate records that a failover lies between two points, and returns the list of all failovers.
func (t *Topic) separate(last, first Point) failovers {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.separateLocked(last, first)
	return t.failovers
}

func (t *Topic) separateLocked(last, first Point) {
	seen := failover{last, first}
	from := t.failovers.epochOf(last)
	to := t.failovers.epochOf(first)
	list := slices.Clone(t.failovers)
	switch {
	case from == to && last.Position > first.Position && len(list) <= t.epochMax:
		list = slices.Insert(list, from, seen)
	case from < to:
		list[from] = list[from].narrowed(failover{last, list[from].first})
		list[to-1] = list[to-1].narrowed(failover{list[to-1].last, first})
	}
	t.failovers = list
}

// reach records a stream's furthest point. If another stream has already read the new log, and has seen nothing of the
// old, the point may be the first sign of the failover.
func (t *Topic) reach(furthest Point, order Order) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if furthest.Millis > t.latest.Millis {
		t.latest = furthest
	} else if isFailoverAcrossStreams(furthest, t.latest, order) {
		t.separateLocked(furthest, t.latest)
	}
}

// isFailoverAcrossStreams reports whether the points of two different streams prove a failover between them.
func isFailoverAcrossStreams(earlier, later Point, order Order) bool {
	if later.Position >= earlier.Position || earlier.Millis == 0 {
		return false
	}
	millisLater := later.Millis - earlier.Millis
	if order != Binlog {
		return order == ByCommit && millisLater > commitMillis
	}
	// A long statement has an early time and a high position too. But it seldom outlasts whole files.
	filesBack := earlier.binlogFile() - later.binlogFile()
	if later.Server != earlier.Server {
		return filesBack > 0 && millisLater > commitMillis
	}
	return filesBack > 1 && millisLater > overlapMillis
}
