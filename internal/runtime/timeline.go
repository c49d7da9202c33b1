package runtime

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"merger/checkpoint"
	"merger/engine/partialupdate"
	"merger/internal/source"
	"merger/internal/value"
)

// The order in which the job met the records of different streams is not on record. Within a stream, offsets give it.
// The files of a source count in the order in which a job reads them, and all else by timestamp.

// pastOrigin is that of the events which the table has.
var pastOrigin = value.Origin{Stream: -1}

// placedLetter is a dead letter's record, under the present name of its stream.
type placedLetter struct {
	record
	setAsideMillis, edits int64
	// isHeld is set if the source still has the record.
	isHeld bool
}

// timeline is the events of one key: those that the table has, and those of its letters.
type timeline struct {
	steps   []timedEvent
	letters []placedLetter
	// unordered is one of the records whose step isUnordered, or nil.
	unordered *record
}

type timedEvent struct {
	partialupdate.PastEvent
	record
	// rank is that of its file.
	rank int
	// isUnordered marks a line of a file that has changed since a letter in another was set aside. The line may be
	// from before or after.
	isUnordered bool
}

func (r *replay) newTimeline(name string, key *letterKey) (*timeline, error) {
	h := r.history
	line := &timeline{}
	if int64(len(h.events[name])*len(r.plan.Schema.Fields))*valueBytes > r.job.options.MemoryBytes/8 {
		return nil, unplaced(errHistoryTooLarge.Error())
	}
	for _, e := range key.events {
		letter := &r.letters[e.Origin.Stream]
		placed := placedLetter{record: record{ID: h.renamed.current(letter.ID)}, edits: letter.Detail.Edits}
		var heldMillis int64
		if s := h.sources[letter.Source]; s != nil {
			heldMillis, placed.isHeld = s.letters[placed.ID]
		}
		placed.millis = cmp.Or(letter.Millis, heldMillis, letter.Detail.SetAsideMillis)
		placed.setAsideMillis = cmp.Or(letter.Detail.SetAsideMillis, placed.millis)
		line.letters = append(line.letters, placed)
		line.steps = append(line.steps, timedEvent{
			PastEvent: partialupdate.PastEvent{Event: e, Missed: true}, record: placed.record, rank: h.rank(placed.record),
		})
	}
	fields := r.plan.Schema.Fields
	bucket := r.plan.NewRouter().Number(key.events[0].Values)
	for _, past := range h.events[name] {
		e, err := past.event.Restore(fields, fields)
		if err != nil {
			return nil, err
		}
		e.Origin = pastOrigin
		if o := h.omitted[past.ID]; (o != nil && o.covers(e)) || !hasRead(r.Progress(), bucket, past.record) {
			continue
		}
		step := timedEvent{PastEvent: partialupdate.PastEvent{Event: e}, record: past.record, rank: h.rank(past.record)}
		if past.Path != "" && h.isUnordered(past.record, line.letters) {
			step.isUnordered = true
			line.unordered = &past.record
		}
		line.steps = append(line.steps, step)
	}
	return line, nil
}

// hasRead reports whether a bucket has read a record that lies before the table's furthest position.
func hasRead(progress checkpoint.Progress, bucket int32, r record) bool {
	skips := func(m checkpoint.Move) bool { return m.Stream == r.Stream && m.From <= r.Offset && r.Offset < m.To }
	for _, reset := range progress.Resets {
		if reset.Source == r.Source && slices.ContainsFunc(reset.Moves, skips) {
			return false
		}
	}
	read := progress.Sources[r.Source]
	return read.Shares == nil || !slices.ContainsFunc(read.Of(bucket).Positions, func(p source.Position) bool {
		return p.Stream == r.Stream && p.Offset <= r.Offset
	})
}

// sorted returns the events in their order. The unordered ones come before all others, or after them.
func (line *timeline) sorted(unorderedLast bool) (events []partialupdate.PastEvent) {
	steps := slices.Clone(line.steps)
	slices.SortStableFunc(steps, func(a, b timedEvent) int {
		return cmp.Or(cmp.Compare(a.Source, b.Source), cmp.Compare(a.rank, b.rank), a.Compare(b.ID))
	})
	// No step may be later in time than the next of its partition, or of its source's files.
	var next *timedEvent
	for i := len(steps) - 1; i >= 0; i-- {
		step := &steps[i]
		switch {
		case step.isUnordered && unorderedLast:
			step.millis = math.MaxInt64
			continue
		case step.isUnordered:
			step.millis = math.MinInt64
			continue
		case next != nil && next.Source == step.Source && (next.Stream == step.Stream || step.Path != ""):
			step.millis = min(step.millis, next.millis)
		}
		next = step
	}
	slices.SortStableFunc(steps, func(a, b timedEvent) int { return cmp.Compare(a.millis, b.millis) })
	for _, step := range steps {
		events = append(events, step.PastEvent)
	}
	return events
}

func (h *history) watches(key string) bool {
	_, watched := h.events[key]
	return watched
}

// stream returns what is known of a record's stream, or nil.
func (h *history) stream(r record) *streamHistory {
	if s := h.sources[r.Source]; s != nil && s.streams[r.Stream] != nil && s.streams[r.Stream].read.TopicID == r.TopicID {
		return s.streams[r.Stream]
	}
	return nil
}

// rank returns the place of a record's file in the order of reading. It is 0 for a partition, and for a file that
// is gone.
func (h *history) rank(r record) int {
	if s := h.stream(r); s != nil {
		return s.rank
	}
	return 0
}

// isUnordered reports whether a line of a file may have been read before or after a key's first letter.
func (h *history) isUnordered(line record, letters []placedLetter) bool {
	first := letters[0]
	inLaterFile := line.Source == first.Source && h.rank(line) >= h.rank(first.record)
	return line.millis > first.setAsideMillis && !inLaterFile &&
		!slices.ContainsFunc(letters, func(l placedLetter) bool { return l.Stream == line.Stream })
}

// isComplete reports whether the sources still hold all that the table has read.
func (h *history) isComplete(progress checkpoint.Progress) bool {
	return progress.Adopted == "" && len(progress.Sources) == len(h.sources) && len(h.lossy) == 0
}

// lostAfter says which records that followed a letter are lost, or returns "".
func (h *history) lostAfter(letter placedLetter) string {
	own := h.stream(letter.record)
	// A compacted topic that has dropped the letter's record has had a later one of its key, and may have dropped that
	// too.
	if own == nil || (!letter.isHeld && own.from != letter.Offset+1 && own.read.Offset > letter.Offset+1) {
		return fmt.Sprintf("%s no longer holds the records that followed it", letter.Stream)
	}
	for _, s := range h.lossy {
		if s.source == letter.Source && s.read.Path != "" && s.read.Compare(letter.Stream) > 0 {
			return fmt.Sprintf("%s, which was read after it, is gone", s.read.Stream)
		}
	}
	return ""
}

// doubtAfter says what may have changed the table after a letter and is not in the history, or returns "".
func (h *history) doubtAfter(letter placedLetter, progress checkpoint.Progress) string {
	if len(progress.Sources) > len(h.sources) {
		return "the table has also read a source that this job lacks, and this job's sources do not give the stored row"
	}
	for _, s := range h.failing {
		if h.follows(*s.lastFailure, letter.record) {
			return fmt.Sprintf("%s fails under this job and has no dead letter, "+
				"and the other records do not give the stored row", s.lastFailure.Place(s.lastFailure.Offset))
		}
	}
	for _, s := range h.lossy {
		// Retention takes the oldest records of a topic, so those that it has taken are older than one that it has left.
		isOlder := s.read.Stream == letter.Stream || (s.source == letter.Source && (letter.isHeld || letter.Path != "")) ||
			(s.firstMillis != 0 && s.firstMillis <= letter.millis)
		if !isOlder {
			return fmt.Sprintf("%s has lost records, and the rest do not give the stored row", s.read.Stream)
		}
	}
	return ""
}

func (h *history) follows(r, other record) bool {
	switch {
	case r.Source == other.Source && r.Stream == other.Stream:
		return r.Offset > other.Offset
	case r.Source == other.Source && r.Path != "":
		return h.rank(r) > h.rank(other)
	}
	return r.millis >= other.millis
}
