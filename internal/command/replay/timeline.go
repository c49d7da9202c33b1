package replay

import (
	"cmp"
	"math"
	"slices"

	"merger/checkpoint"
	"merger/engine/partialupdate"
	"merger/internal/source"
	"merger/internal/value"
)

// A stream is one Kafka partition or one file. Its records give events: inserts, updates and deletes of the table's
// rows. A dead letter is a bad record that the job has set aside (stored in a separate table) instead of applying it.
// To apply it late, a replay must know where it belongs among the other events of its key.
//
// The order in which the job read the records of different streams is not recorded, so a timeline reconstructs it.
// Within a stream, offsets give the order. The files of a source count in the order in which a job reads them.
// Everything else is ordered by timestamp. The timestamp of a line of a file is the file's modification time.

// pastOrigin marks the events that the table has already applied, to tell them from those of dead letters.
var pastOrigin = value.Origin{Stream: -1}

// The timestamps that put ambiguous events (see timedEvent.isAmbiguous) before all others, and after all others.
const (
	ambiguousFirst = math.MinInt64
	ambiguousLast  = math.MaxInt64
)

// missedRecord is the record of a dead letter. If its file has been renamed, its ID has the new name.
type missedRecord struct {
	record
	setAsideMillis int64
	// statementsBefore counts the SQL statements that had changed the table when the record was set aside.
	statementsBefore int64
	// isRetained is set if the source still has the record.
	isRetained bool
}

// timeline is the events of one key: those that the table has, and those of the key's dead letters.
type timeline struct {
	events []timedEvent
	missed []missedRecord
	// ambiguous is the record of one ambiguous event, or nil if there is none.
	ambiguous *record
}

type timedEvent struct {
	partialupdate.PastEvent
	record
	// fileRank is the place of the record's file in the order of reading.
	fileRank int
	// isAmbiguous marks an event from a line of a file, if that file was modified after a dead letter from another
	// stream was set aside. The job may have read the line before the dead letter's record, or after it.
	isAmbiguous bool
}

func (r *round) newTimeline(key *replayedKey) (*timeline, error) {
	h := r.history
	fields := r.table.Schema.Fields
	if int64(len(h.events[key.name])*len(fields))*valueBytes > r.options.MemoryBytes/8 {
		return nil, unplaced(errHistoryTooLarge.Error())
	}
	line := &timeline{}
	for _, event := range key.events {
		missed := h.missedRecord(r.entryOf(event))
		line.missed = append(line.missed, missed)
		line.add(h, partialupdate.PastEvent{Event: event, Missed: true}, missed.record)
	}
	bucket := r.table.NewRouter().Number(key.events[0].Values)
	for _, past := range h.events[key.name] {
		event, err := past.event.Restore(fields, fields)
		if err != nil {
			return nil, err
		}
		event.Origin = pastOrigin
		if h.omitted[past.ID].Covers(event) || !hasRead(r.writer.Progress(), bucket, past.record) {
			continue
		}
		added := line.add(h, partialupdate.PastEvent{Event: event}, past.record)
		if past.Path != "" && h.isAmbiguous(past.record, line.missed) {
			added.isAmbiguous = true
			line.ambiguous = &past.record
		}
	}
	return line, nil
}

func (line *timeline) add(h *history, event partialupdate.PastEvent, from record) *timedEvent {
	line.events = append(line.events, timedEvent{PastEvent: event, record: from, fileRank: h.fileRank(from)})
	return &line.events[len(line.events)-1]
}

// forgetOvertakenLineages makes the dead letters' events plain ones, unless they are certainly the key's last. The row
// would otherwise remember them as the last change of its source row.
func (line *timeline) forgetOvertakenLineages(unseen partialupdate.Unseen) {
	sorted := line.sorted(ambiguousLast)
	isApplied := func(past partialupdate.PastEvent) bool { return !past.Missed }
	if unseen != partialupdate.LikelyUnseen && !slices.ContainsFunc(sorted[len(sorted)-len(line.missed):], isApplied) {
		return
	}
	for i := range line.events {
		plain := *line.events[i].Event
		plain.Lineage = value.Lineage{}
		line.events[i].Event = &plain
	}
}

func (h *history) missedRecord(e *entry) missedRecord {
	missed := missedRecord{statementsBefore: e.Detail.Edits}
	missed.ID = h.moved.Current(e.ID)
	var retainedMillis int64
	if s := h.sources[e.Source]; s != nil {
		retainedMillis, missed.isRetained = s.omittedMillis[missed.ID]
	}
	// A dead letter that an older release of merger wrote may lack the record's timestamp, the time at which it was set
	// aside, or both.
	missed.millis = cmp.Or(e.Millis, retainedMillis, e.Detail.SetAsideMillis)
	missed.setAsideMillis = cmp.Or(e.Detail.SetAsideMillis, missed.millis)
	return missed
}

// isAmbiguous reports whether a line of a file may have been read either before or after a key's first missed record.
func (h *history) isAmbiguous(line record, missed []missedRecord) bool {
	first := missed[0]
	fileHasChanged := line.millis > first.setAsideMillis
	isInLaterFile := line.Source == first.Source && h.fileRank(line) >= h.fileRank(first.record)
	isInSameFile := slices.ContainsFunc(missed, func(m missedRecord) bool { return m.Stream == line.Stream })
	return fileHasChanged && !isInLaterFile && !isInSameFile
}

// hasRead reports whether one bucket (hash partition) of the table has read a record. The record must lie below the
// highest offset that any bucket has read. The answer is no if the user has reset the offsets past the record, or if
// several processes share the job, and this bucket's process has not reached the record.
func hasRead(progress checkpoint.Progress, bucket int32, r record) bool {
	skipsRecord := func(m checkpoint.Move) bool { return m.Stream == r.Stream && m.From <= r.Offset && r.Offset < m.To }
	for _, reset := range progress.Resets {
		if reset.Source == r.Source && slices.ContainsFunc(reset.Moves, skipsRecord) {
			return false
		}
	}
	read := progress.Sources[r.Source]
	isBeforeRecord := func(p source.Position) bool { return p.Stream == r.Stream && p.Offset <= r.Offset }
	return read.ByBucket == nil || !slices.ContainsFunc(read.Of(bucket).Positions, isBeforeRecord)
}

// sorted returns the events in their order of arrival. The ambiguous events get the given timestamp.
func (line *timeline) sorted(ambiguousMillis int64) (sorted []partialupdate.PastEvent) {
	events := slices.Clone(line.events)
	slices.SortStableFunc(events, func(a, b timedEvent) int {
		return cmp.Or(cmp.Compare(a.Source, b.Source), cmp.Compare(a.fileRank, b.fileRank), a.Compare(b.ID))
	})
	// Lower the timestamps that contradict a known order: no event may be later than the next one of its partition,
	// or of its source's files.
	var next *timedEvent
	for i := len(events) - 1; i >= 0; i-- {
		event := &events[i]
		if event.isAmbiguous {
			event.millis = ambiguousMillis
			continue
		}
		if next != nil && next.Source == event.Source && (next.Stream == event.Stream || event.Path != "") {
			event.millis = min(event.millis, next.millis)
		}
		next = event
	}
	slices.SortStableFunc(events, func(a, b timedEvent) int { return cmp.Compare(a.millis, b.millis) })
	for _, event := range events {
		sorted = append(sorted, event.PastEvent)
	}
	return sorted
}
