package sink

import (
	"context"
	"strings"

	"merger/engine/partialupdate"
	"merger/internal/paimon"
	"merger/internal/value"
)

// Find returns the visible row of a key from local state, or nil.
func (s *Sink) Find(ctx context.Context, bucket *paimon.Bucket, key []byte) ([]value.Value, error) {
	row, err := s.FindStored(ctx, bucket, key)
	if row == nil || row.Kind == value.Delete {
		return nil, err
	}
	return row.Values, nil
}

// FindStored returns all that is stored about a key, even if it is not visible, or nil.
func (s *Sink) FindStored(ctx context.Context, bucket *paimon.Bucket, key []byte) (*value.Row, error) {
	if mark, err := s.store.Mark(bucket.ID); err != nil {
		return nil, err
	} else if mark != bucket.MaxSequence() {
		vectors, err := s.table.ReadVectors(ctx, bucket)
		if err != nil {
			return nil, err
		} else if err := s.catchUp(ctx, bucket, vectors); err != nil {
			return nil, err
		}
	}
	rows := s.newRows(ctx, bucket.ID)
	row := value.Row{Values: make([]value.Value, len(s.table.Schema.Fields))}
	defer rows.Discard()
	if found, err := rows.Find(key, &row); !found {
		return nil, err
	}
	row.Values = value.CloneAll(row.Values)
	row.Hidden = strings.Clone(row.Hidden)
	return &row, nil
}

// TakeTally counts the events that have been applied since the last call.
func (s *Sink) TakeTally() (tally partialupdate.Tally) {
	tally = s.tally
	s.tally = nil
	return tally
}

// DebtBytes returns the size of the files that are due for compaction in the sink's buckets.
func (s *Sink) DebtBytes(state *paimon.State) (bytes int64) {
	for _, bucket := range state.Buckets() {
		for _, run := range bucket.Runs()[:runsToMerge(bucket, &s.table.Options, Due)] {
			for i := 0; i < len(run) && s.keeps(bucket.ID); i++ {
				bytes += run[i].Size
			}
		}
	}
	return bytes
}
