package sink

import (
	"context"
	"errors"
	"time"

	"go.uber.org/zap"

	"merger/checkpoint"
	"merger/engine/lsm"
	"merger/internal/paimon"
	"merger/internal/value"
)

// ApplyLifecycle creates the automatic tags, and expires the partitions and rows, that are due at a time. Call it once
// all records that were read before that time have been committed.
func (s *Sink) ApplyLifecycle(ctx context.Context, now time.Time) error {
	if s.Table.Options.WriteOnly {
		return nil
	}
	policy := s.Table.Lifecycle
	if policy.AutomaticTags != nil && s.leads() && policy.AutomaticTags.LastDue(now) != s.last.taggedPeriod {
		s.last.taggedPeriod = policy.AutomaticTags.LastDue(now)
		if err := s.TagPeriods(ctx, now); err != nil {
			return err
		}
	}
	partitions := policy.PartitionExpiry
	if partitions != nil && s.leads() && now.Sub(s.last.partitionExpiry) >= partitions.Interval {
		s.last.partitionExpiry = now
		if err := s.ExpirePartitions(ctx, now); err != nil {
			return err
		}
	}
	if policy.RowExpiry != nil && now.Sub(s.last.rowExpiry) >= policy.RowExpiry.Interval {
		s.last.rowExpiry = now
		return s.ExpireRows(ctx, now)
	}
	return nil
}

// TagPeriods creates the automatic tags: one for each period, such as a day, that has ended by a time. It deletes the
// oldest automatic tags if there are too many.
func (s *Sink) TagPeriods(ctx context.Context, now time.Time) error {
	periods := s.Table.Lifecycle.AutomaticTags
	tags, err := s.Table.Tags(ctx)
	if err != nil {
		return err
	}
	var names []string
	var lastTaggedID int64
	for _, tag := range tags {
		if periods.IsAutomatic(tag.Name) {
			names = append(names, tag.Name)
			lastTaggedID = max(lastTaggedID, tag.ID)
		}
	}
	create, remove := periods.Plan(names, now)
	for _, name := range create {
		// Each period needs a snapshot of its own, since Paimon fails on a snapshot with the tags of two periods.
		if snapshot := s.State().Snapshot; snapshot == nil || snapshot.ID <= lastTaggedID {
			if err := s.commitEmpty(ctx); err != nil {
				return err
			}
		}
		tag := paimon.Tag{Snapshot: s.State().Snapshot, Name: name, Created: now}
		tag.TimeToLive = s.Table.Lifecycle.TagTimeToLive
		lastTaggedID = tag.ID
		err := s.Table.CreateTag(ctx, tag)
		if errors.Is(err, paimon.ErrTagExists) {
			continue // Another writer was first.
		}
		if err != nil {
			return err
		}
		s.Log.Info("tagged", zap.String("tag", tag.Name), zap.Int64("snapshot", tag.ID))
	}
	for _, name := range remove {
		if err := s.Table.DeleteTag(ctx, name); err != nil {
			return err
		}
	}
	return nil
}

// ExpirePartitions drops the partitions that have expired at a time.
func (s *Sink) ExpirePartitions(ctx context.Context, now time.Time) error {
	policy := s.Table.Lifecycle.PartitionExpiry
	expired, unreadable, err := policy.Expired(s.Table.Table, s.State(), now)
	if len(unreadable) > 0 {
		s.Log.Warn("some partitions cannot expire, since their values cannot be read as a time; see "+
			"'partition.timestamp-formatter' and "+
			"'partition.timestamp-pattern'", zap.Int("count", len(unreadable)), zap.String("first", unreadable[0]))
	}
	if len(expired) == 0 {
		return err
	}
	choose := func(state *paimon.State) (func(paimon.BucketID) bool, error) {
		var err error
		expired, _, err = policy.Expired(s.Table.Table, state, now)
		return func(id paimon.BucketID) bool { return expired[id.Partition] }, err
	}
	if err := s.Drop(ctx, checkpoint.Checkpoint{Expires: true}, choose); err != nil {
		return err
	}
	s.Log.Info("expired partitions", zap.Int("count", len(expired)))
	return nil
}

// ExpireRows deletes the rows that have expired at a time, if the table's rows expire. Each delete is written as an
// event, like a change that comes from a source. So it reaches the table's changelog, and every writer's local cache of
// the rows.
func (s *Sink) ExpireRows(ctx context.Context, now time.Time) error {
	if s.Table.Lifecycle.RowExpiry == nil {
		return nil
	}
	var count int64
	derive := func(ctx context.Context, from Derivation) (Derived, error) {
		events := s.NewSorter()
		if err := s.findExpiredRows(ctx, from.Base, now, events); err != nil {
			events.Release()
			return Derived{}, err
		}
		count = events.Len()
		return Derived{Events: &events.Buffer}, nil
	}
	if err := s.Write(ctx, Batch{Checkpoint: checkpoint.Checkpoint{Expires: true}, Derive: derive}); err != nil {
		return err
	}
	if count > 0 {
		s.Log.Info("expired rows", zap.Int64("count", count))
	}
	return nil
}

// findExpiredRows adds an event for each expired row in the writer's buckets. The event holds the row's key, and the
// time column by which the row expires.
func (s *Sink) findExpiredRows(ctx context.Context, state *paimon.State, now time.Time, events *lsm.Sorter) error {
	policy := s.Table.Lifecycle.RowExpiry
	fields := s.Table.Schema.Fields
	wanted := make([]bool, len(fields))
	for _, column := range append(fields.Indexes(s.Table.Key), policy.Column) {
		wanted[column] = true
	}
	event := value.Event{Kind: value.Expire}
	for column := range fields {
		if wanted[column] {
			event.Given = append(event.Given, int32(column))
		}
	}
	timeField := fields[policy.Column : policy.Column+1]
	mayHoldExpired := func(id paimon.BucketID, file *paimon.DataFile) bool {
		if !s.Owns(id.Bucket) {
			return false
		}
		fileSchema, err := s.Table.SchemaAt(ctx, file.SchemaID)
		// If the schema cannot be read, reading the file reports that.
		return err != nil || policy.MayHold(file.ColumnStats(fileSchema, timeField)[0], file.Rows, now)
	}
	out := events.NewWriter()
	router := s.Table.NewRouter()
	var key []byte
	err := s.Table.ScanFiles(ctx, state, wanted, mayHoldExpired, func(row []value.Value) error {
		if !policy.IsExpired(row[policy.Column], now) {
			return nil
		}
		event.Values = row
		key = value.AppendKey(key[:0], fields, s.Table.EventKey, row)
		return out.Add(router.Route(row), key, &event)
	})
	if err != nil {
		return err
	}
	return out.Flush()
}
