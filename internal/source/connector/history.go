package connector

import (
	"cmp"
	"slices"
	"sync"

	"merger/internal/source"
	"merger/internal/source/dblog"
)

// A stream is a Kafka partition or a file. Two things about a row change depend on the earlier records of its stream:
// its position in the database's log, and whether a column that it lacks has vanished. A table stores what is needed
// for both in its source.Position.

// unusedEpochMax bounds the failovers that are followed for a source that does not declare the log position. Beyond
// that, its changes are ordered by their times, which suits a topic that mixes the logs of several servers.
const unusedEpochMax = 16

// History is what the readers of one source know of the records before those that they read. Goroutines may share it,
// but only one may read a given stream at a time, and only one may read files.
type History struct {
	connector *Connector
	// isRereading is set if the records are those that a table has read before.
	isRereading bool
	// damage is the error for stored positions that could not be understood. Reading then fails with it.
	damage error

	mu sync.Mutex
	// topics has the key "" for files.
	topics  map[string]*topicHistory
	streams map[source.Stream]*streamHistory
	// stored holds the table's positions if isRereading is set.
	stored map[source.Stream]source.Position
	// lastFile is the file that was read last. The next new file continues it.
	lastFile *streamHistory
}

type topicHistory struct {
	log     *dblog.Topic
	columns topicColumns
}

type streamHistory struct {
	log     *dblog.Follower
	columns *streamColumns
}

// NewHistory returns the history of a source of which nothing has been read.
func (c *Connector) NewHistory() *History {
	return &History{connector: c, topics: map[string]*topicHistory{}, streams: map[source.Stream]*streamHistory{}}
}

// ResumeHistory returns the history for reading on from the positions starts. all holds the positions of every table
// that the source feeds, since a table that is ahead may know of a failover that concerns the others.
func (c *Connector) ResumeHistory(starts, all []source.Position) *History {
	h := c.NewHistory()
	if !c.needsHistory() {
		return h
	}
	h.recallFailovers(all)
	byStream := func(a, b source.Position) int { return a.Compare(b.Stream) }
	for _, p := range slices.SortedFunc(slices.Values(starts), byStream) {
		memory := p.LogMemory()
		if memory == (dblog.Memory{}) && p.Columns == "" {
			continue
		}
		topic := h.topic(p.Topic)
		s := &streamHistory{log: topic.log.Follow(memory), columns: newStreamColumns(c, &topic.columns)}
		h.damage = cmp.Or(h.damage, s.columns.restore(p.Columns))
		h.streams[p.Stream] = s
		if p.Path != "" {
			h.lastFile = s
		}
	}
	return h
}

// RereadHistory returns the history for reading again the records that a table has read, up to the positions read.
func (c *Connector) RereadHistory(read []source.Position) *History {
	h := c.NewHistory()
	h.isRereading = true
	h.stored = map[source.Stream]source.Position{}
	for _, p := range read {
		h.stored[p.Stream] = p
	}
	h.recallFailovers(read)
	return h
}

func (h *History) recallFailovers(positions []source.Position) {
	for _, p := range positions {
		h.damage = cmp.Or(h.damage, h.topic(p.Topic).log.RecallFailovers(p.Log))
	}
}

func (h *History) topic(name string) *topicHistory {
	if h.topics[name] == nil {
		epochMax := unusedEpochMax
		if h.connector.DeclaresPosition() {
			epochMax = dblog.EpochMax
		}
		h.topics[name] = &topicHistory{log: dblog.NewTopic(epochMax)}
	}
	return h.topics[name]
}

// stream returns the history of a stream, and creates it for the stream's first record.
func (h *History) stream(stream source.Stream) *streamHistory {
	h.mu.Lock()
	defer h.mu.Unlock()
	s := h.streams[stream]
	if s == nil {
		s = h.newStream(stream)
		h.streams[stream] = s
	}
	if stream.Path != "" {
		h.lastFile = s
	}
	return s
}

func (h *History) newStream(stream source.Stream) *streamHistory {
	topic := h.topic(stream.Topic)
	s := &streamHistory{columns: newStreamColumns(h.connector, &topic.columns)}
	var memory dblog.Memory
	if stream.Path != "" && h.lastFile != nil {
		memory = h.lastFile.log.Memory().Renumbered()
		s.columns.continueFrom(h.lastFile.columns)
	}
	s.log = topic.log.FollowAgain(memory, h.stored[stream].LogMemory())
	return s
}

// needsHistory reports whether the source's changes can have a version or a listing of their columns.
func (c *Connector) needsHistory() bool {
	return c.value.format.Retracts || c.UpsertKey != nil || c.value.format.Name == "avro-confluent"
}
