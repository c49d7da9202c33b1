package replay

import (
	"fmt"

	"merger/checkpoint"
)

// A missed record is one that a job could not apply, and has stored as a dead letter. To apply it late without
// overwriting newer data, a replay reads the history of its key: the key's other records, as far as the sources still
// hold them. A stream is one Kafka partition or one file. It is truncated if it no longer holds all the records that
// the table has read from it.
//
// This file judges what a history may lack. If a dead letter cannot be replayed for that reason, the text that is
// returned here is stored in the dead letter, for the user to read.

// isComplete reports whether the job's sources still hold all that the table has read.
func (h *history) isComplete(progress checkpoint.Progress) bool {
	return progress.Adopted == "" && len(progress.Sources) == len(h.sources) && len(h.truncated) == 0
}

// lostAfter says which of the records that followed a missed record are lost. It returns "" if none are known to be.
func (h *history) lostAfter(missed missedRecord) string {
	own := h.stream(missed.record)
	if own == nil || own.hasLostSuccessors(missed) {
		return fmt.Sprintf("%s no longer holds the records that followed it", missed.Stream)
	}
	for _, s := range h.truncated {
		if s.source == missed.Source && s.read.Path != "" && s.read.Compare(missed.Stream) > 0 {
			return fmt.Sprintf("%s, which was read after it, is gone", s.read.Stream)
		}
	}
	return ""
}

// hasLostSuccessors reports whether the stream of a missed record may have dropped later records too. That is possible
// if the missed record is gone, unless retention has stopped exactly after it, or the table has read nothing after it.
// A compacted topic is no exception: compaction drops a record because a later one has the same key, and may have
// dropped that later record as well.
func (s *streamHistory) hasLostSuccessors(missed missedRecord) bool {
	successor := missed.Offset + 1
	return !missed.isRetained && s.firstRetained != successor && s.read.Offset > successor
}

// doubtAfter says what may have changed the table after a missed record, but is not in the history. It returns "" if
// there is no such doubt.
func (h *history) doubtAfter(missed missedRecord, progress checkpoint.Progress) string {
	if len(progress.Sources) > len(h.sources) {
		return "the table has also read a source that this job lacks, and this job's sources, merged again, " +
			"do not give the stored row"
	}
	for _, s := range h.failing {
		if h.mayFollow(*s.lastFailure, missed.record) {
			return s.lastFailure.Place(s.lastFailure.Offset) +
				" fails under this job and has no dead letter, and the other records, merged again, " +
				"do not give the stored row"
		}
	}
	for _, s := range h.truncated {
		if !s.hasLostOnlyOlder(missed) {
			return fmt.Sprintf("%s has lost records, and the rest, merged again, do not give the stored row",
				s.read.Stream)
		}
	}
	return ""
}

// hasLostOnlyOlder reports whether all that a truncated stream has lost is older than a missed record. Its answer is
// valid only if lostAfter has returned "" for that record.
func (s *streamHistory) hasLostOnlyOlder(missed missedRecord) bool {
	if s.read.Stream == missed.Stream {
		return true
	}
	// Retention removes a topic's oldest records, so the removed ones are older than a missed record that the same
	// source still holds. For files, lostAfter has already ruled out that a later file is lost.
	if s.source == missed.Source && (missed.isRetained || missed.Path != "") {
		return true
	}
	return s.firstMillis != 0 && s.firstMillis <= missed.millis
}

// mayFollow reports whether the job may have read r later than other.
func (h *history) mayFollow(r, other record) bool {
	switch {
	case r.Source == other.Source && r.Stream == other.Stream:
		return r.Offset > other.Offset
	case r.Source == other.Source && r.Path != "":
		return h.fileRank(r) > h.fileRank(other)
	}
	return r.millis >= other.millis
}
