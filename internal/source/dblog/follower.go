package dblog

import "cmp"

// A stream is a Kafka partition or a file. A snapshot is a capture tool's copy of the rows that a table has. A repeat
// is a change that the tool sends again after a restart; the tool then sends all later changes again too. A failover
// starts a new epoch, in which the database's log goes on at lower positions.

// Memory is what is known of the database's log after some records of a stream. Tables store it as JSON.
type Memory struct {
	// Furthest holds the highest position and the latest time among the changes of the stream's epoch.
	Furthest Point `json:"furthest,omitzero"`
	// FurthestStep is the highest Entry.Step at that position.
	FurthestStep int64 `json:"furthestStep,omitempty"`
	Epoch        int   `json:"epoch,omitempty"`
	// EarlierFilesMillis is the latest time among the changes in earlier binlog files than that of Furthest.
	EarlierFilesMillis int64 `json:"earlierFilesMillis,omitempty"`
	// Snapshot is the first row of the latest snapshot in the stream's epoch.
	Snapshot Point `json:"snapshot,omitzero"`
	Floor    Floor `json:"floor,omitzero"`
	// Highest is the highest position that a record of the stream was given.
	Highest int64 `json:"highest,omitempty"`
	// WrittenEnd is the offset before which the table had no Memory, and stored Entry.Written as a change's position.
	WrittenEnd int64 `json:"writtenEnd,omitempty"`
	// Failovers lists the failovers of the stream's topic.
	Failovers string `json:"failovers,omitempty"`
}

// Floor is the position of a stream's latest snapshot row. A transaction that was open at the snapshot has a lower
// position and yet is newer, so it is raised above the floor.
type Floor struct {
	Position int64 `json:"position"`
	// Offset is that of the first record with the floor's position.
	Offset int64 `json:"offset,omitempty"`
	// After and AfterStep are the position and the step of the furthest change before that record. A later change that
	// is no further is a repeat.
	After     int64 `json:"after,omitempty"`
	AfterStep int64 `json:"afterStep,omitempty"`
}

// raise returns the position of a change after the snapshot.
func (f Floor) raise(exact int64, e *Entry) int64 {
	switch {
	case exact > f.Position, exact < f.After:
		return exact
	case e.IsSnapshot:
		return f.Position
	case exact == f.After && e.Step <= f.AfterStep:
		return exact
	}
	return f.Position + 1
}

// MemoryOf returns the memory of a table that has stored only its furthest point, and has read up to an offset.
func MemoryOf(furthest Point, offset int64) Memory {
	return Memory{
		Furthest:           furthest,
		EarlierFilesMillis: furthest.Millis,
		Highest:            furthest.Position,
		WrittenEnd:         offset,
	}
}

// Rewound returns the memory with which to read the stream again from an earlier offset.
func (m Memory) Rewound() Memory { return Memory{Failovers: m.Failovers} }

// Renumbered returns the memory for a stream that continues m's stream, with offsets of its own.
func (m Memory) Renumbered() Memory {
	m.Floor.Offset = 0
	m.EarlierFilesMillis = m.Furthest.Millis // The stream may hold changes from those files that m has not seen.
	m.WrittenEnd = 0
	return m
}

// Follower gives positions to the changes of one stream. It serves one goroutine at a time.
//
// A position depends on other streams in one case only: a stream that has seen nothing of the old log above the new
// log's positions can learn of a failover only from them.
type Follower struct {
	topic  *Topic
	memory Memory
	// stored is the memory after records that this Follower reads again, or the zero Memory.
	stored Memory
	order  Order
	// failovers and latest are copies of the topic's.
	failovers failovers
	latest    Point
}

// Follow returns a Follower that goes on from a memory. RecallFailovers must have been given that memory.
func (t *Topic) Follow(m Memory) *Follower {
	t.reach(m.Furthest, Loose)
	return &Follower{topic: t, memory: m}
}

// FollowAgain is Follow for records that a table has read before. stored is the table's memory after those records.
// Records may be left out; a snapshot row or a change below it may then get a lower position than the table gave it.
func (t *Topic) FollowAgain(m, stored Memory) *Follower {
	f := t.Follow(m)
	f.stored = stored
	return f
}

// Memory returns what is known after the changes so far.
func (f *Follower) Memory() Memory { return f.memory }

// BeginBatch must be called before Position. It takes in what the topic's other streams have learned.
func (f *Follower) BeginBatch() {
	f.failovers, f.latest = f.topic.shared()
	// Another stream may have found a failover among the changes that this stream has read.
	if epoch := f.failovers.epochOf(f.memory.Furthest); epoch > f.memory.Epoch {
		f.memory.Epoch = epoch
		f.memory.Snapshot = Point{}
	}
}

// EndBatch tells the topic's other streams what this one has learned, and returns the memory to store.
func (f *Follower) EndBatch() Memory {
	f.topic.reach(f.memory.Furthest, f.order)
	list, _ := f.topic.shared()
	f.memory.Failovers = list.String()
	return f.memory
}

// Position returns the position of the change at an offset. A snapshot row that has no place in the log gets the
// stream's highest position so far, and another such change gets 0. Position reports false if the topic has had too
// many failovers.
//
// exact is the position without regard to the stream's snapshots. It is 0 if the change has no place in the log.
func (f *Follower) Position(e *Entry, offset int64) (position, exact int64, ok bool) {
	m := &f.memory
	if offset < f.stored.WrittenEnd {
		position = cmp.Or(e.Written, e.Position)
		m.Highest = max(m.Highest, position)
		return position, position, true
	}
	if offset >= f.stored.Floor.Offset && f.stored.Floor.Position > m.Floor.Position {
		m.Floor = f.stored.Floor
	}
	if e.Position == 0 && !e.IsSnapshot {
		return 0, 0, true
	}
	if e.Position != 0 {
		f.order = e.Order
		epoch := f.epochOf(e)
		if epoch > f.topic.epochMax {
			return 0, 0, false
		}
		exact = inEpoch(epoch, e.Position, e.Order)
		if epoch == m.Epoch {
			f.advance(e)
		}
	}
	position = m.Floor.raise(exact, e)
	if f.isNewestSoFar(e) {
		position = max(position, m.Highest, m.Floor.Position)
	}
	if e.IsSnapshot && position > m.Floor.Position {
		furthest := inEpoch(m.Epoch, m.Furthest.Position, e.Order)
		m.Floor = Floor{Position: position, Offset: offset, After: min(furthest, position), AfterStep: m.FurthestStep}
	}
	m.Highest = max(m.Highest, position)
	return position, exact, true
}

// isNewestSoFar reports whether a change must not rank below the stream's earlier records, whatever its own position.
func (f *Follower) isNewestSoFar(e *Entry) bool {
	if e.IsSnapshot {
		return e.Position == 0 || e.Millis >= f.memory.Furthest.Millis
	}
	// This is a repeat with a place in the new server's log, which says nothing about its place in the old one.
	return e.HasGTID && f.isLateForItsFile(e)
}

// isLateForItsFile reports whether a change is in an earlier binlog file than the furthest, and yet is later than all
// that the stream has seen in those files. The file is then another server's.
func (f *Follower) isLateForItsFile(e *Entry) bool {
	m := &f.memory
	return e.Order == Binlog && e.binlogFile() < m.Furthest.binlogFile() && e.Millis > m.EarlierFilesMillis
}

// epochOf returns a change's epoch. If that is a later one than the stream's, the stream enters it.
func (f *Follower) epochOf(e *Entry) int {
	m := &f.memory
	if e.Millis == 0 {
		return m.Epoch
	}
	if m.Epoch > 0 && m.Epoch <= len(f.failovers) && f.failovers[m.Epoch-1].follows(e.Point) {
		return f.failovers.epochOf(e.Point) // This is a repeat from before the failover.
	}
	if last, isProof := f.provesFailover(e); isProof {
		f.failovers = f.topic.separate(last, e.Point)
	}
	epoch := f.failovers.epochOf(e.Point)
	if epoch > m.Epoch {
		// The stream's furthest point may be closer to the failover than the point that it is known by.
		f.failovers = f.topic.separate(m.Furthest, e.Point)
		m.Epoch = epoch
		m.Furthest = Point{}
		m.Snapshot = Point{}
	}
	return m.Epoch
}

// provesFailover reports whether a failover must lie between a change and some earlier point, and returns that point.
func (f *Follower) provesFailover(e *Entry) (last Point, isProof bool) {
	m := &f.memory
	if !e.IsIncremental && isFailoverAcrossStreams(f.latest, e.Point, e.Order) &&
		f.failovers.epochOf(f.latest) == f.failovers.epochOf(e.Point) {
		return f.latest, true
	}
	if e.Position < m.Furthest.Position && f.isLaterThanFurthest(e) {
		return m.Furthest, true
	}
	isAfterSnapshot := m.Snapshot.Millis != 0 && e.Millis-m.Snapshot.Millis > overlapMillis
	return m.Snapshot, !e.IsIncremental && e.Position < m.Snapshot.Position && isAfterSnapshot
}

// isLaterThanFurthest reports whether a change with a lower position than the furthest is too late to be a repeat.
func (f *Follower) isLaterThanFurthest(e *Entry) bool {
	furthest := f.memory.Furthest
	millisLater := e.Millis - furthest.Millis
	switch {
	case furthest.Millis == 0:
		return false
	case e.Order == Loose, e.IsIncremental:
		return millisLater > overlapMillis
	case millisLater == 0:
		// MySQL's times are often whole seconds. With several primaries, the server differs without a failover.
		return f.isLateForItsFile(e) && (e.Server != furthest.Server || e.HasGTID)
	}
	return millisLater > 0
}

// advance notes a change of the stream's epoch.
func (f *Follower) advance(e *Entry) {
	m := &f.memory
	// A snapshot's time is by the tool's clock, and so must not hide a failover from isLaterThanFurthest.
	if e.IsSnapshot {
		if e.Position > m.Snapshot.Position {
			m.Snapshot = e.Point
		}
		return
	}
	if e.Position < m.Furthest.Position {
		return
	}
	if e.Order == Binlog && e.binlogFile() > m.Furthest.binlogFile() {
		m.EarlierFilesMillis = cmp.Or(m.Furthest.Millis, e.Millis-1)
	}
	if e.Position > m.Furthest.Position || e.Step > m.FurthestStep {
		m.FurthestStep = e.Step
	}
	m.Furthest = Point{e.Position, max(e.Millis, m.Furthest.Millis), e.Server}
}
