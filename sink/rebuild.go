package sink

import (
	"context"
	"math"
	"slices"
	"time"

	"go.uber.org/zap"

	"merger/internal/paimon"
	"merger/internal/value"
)

// catchUp makes a bucket's local rows those of the table. It reads only the runs that they lack.
func (s *Sink) catchUp(ctx context.Context, bucket *paimon.Bucket, vectors paimon.Vectors) error {
	mark, err := s.store.Mark(bucket.ID)
	if err != nil || mark == bucket.MaxSequence() {
		return err
	}
	started := time.Now()
	runs := bucket.Runs()
	// Compaction may drop a -D row from the oldest run. If that run is newer than the mark, a delete may have gone unseen.
	if mark >= 0 && (mark > bucket.MaxSequence() || runs[len(runs)-1].MaxSequence() > mark) {
		if err := s.store.Drop(bucket.ID); err != nil {
			return err
		}
		mark = -1
	}
	runs = slices.DeleteFunc(runs, func(run paimon.Run) bool { return run.MaxSequence() <= mark })

	rows := s.newRows(ctx, bucket.ID)
	folder := s.rules.NewFolder()
	count := 0
	defer rows.Discard()
	err = s.mergeRuns(ctx, bucket.ID, runs, vectors, paimon.NoPin, func(key []byte, row *value.Row, _ bool) error {
		if row.Sequence <= mark {
			return nil
		}
		count++
		if row.Kind == value.Delete && folder.Forgettable(row, math.MinInt64) {
			return rows.Delete(key)
		}
		_, err := rows.Set(key, row)
		return err
	})
	if err != nil {
		return err
	}
	if err := rows.Seal(bucket.MaxSequence()); err != nil {
		return err
	}
	s.log.Info("loaded rows from the table", zap.Int32("bucket", bucket.ID.Bucket), zap.Int("rows", count),
		zap.Duration("took", time.Since(started)))
	return rows.Apply()
}
