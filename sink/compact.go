package sink

import (
	"context"
	"errors"
	"math"
	"slices"

	"merger/internal/base/courtesy"
	"merger/internal/base/heartbeat"
	"merger/internal/base/radix"
	"merger/internal/paimon"
	"merger/internal/value"
)

// rowsPerPause is how often a compaction offers to give way.
const rowsPerPause = 1024

// compaction merges adjacent runs of a bucket into one, beside the checkpoints that go on masking their rows.
type compaction struct {
	id paimon.BucketID
	// base is the bucket as the work found it.
	base   *paimon.Bucket
	inputs []paimon.Run
	// oldest is set if the inputs end with the bucket's oldest run, so that no -D row has anything left to hide.
	oldest bool
	// relieves is set if it only frees levels, beside longer compactions.
	relieves bool
	stop     context.CancelFunc
	// done is closed once the rest may be read.
	done chan struct{}

	err error
	// maskedBefore is the bucket's vectors when the work began, and maskedAfter those of the outputs.
	maskedBefore, maskedAfter paimon.Vectors
	outputs                   []*paimon.DataFile
	// expired are the tombstones that were dropped although Pebble holds them.
	expired []tombstone
}

type tombstone struct {
	key      []byte
	sequence int64
}

func (c *compaction) isDone() bool {
	select {
	case <-c.done:
		return true
	default:
		return false
	}
}

// Finished receives when a compaction is ready for StageCompactions.
func (s *Sink) Finished() <-chan struct{} { return s.finished }

// StartCompactions starts work on the buckets that need it, and reports whether any such bucket is left. Unless the
// caller is waiting for them, compactions leave half the cores to checkpoints.
func (s *Sink) StartCompactions(ctx context.Context, buckets []*paimon.Bucket, urgency Urgency, waiting bool) bool {
	slots := max(1, (s.workers-1)/2)
	if waiting {
		slots = max(1, s.workers-1)
	}
	needed := false
	reliefs := 0
	for _, c := range s.compactions {
		if c.relieves {
			reliefs++
		}
	}
	for _, bucket := range buckets {
		count := runsToMerge(bucket, &s.table.Options, urgency)
		if urgency != Crowded && slices.ContainsFunc(bucket.Files, func(f *paimon.DataFile) bool { return s.unshared[f.SchemaID] }) {
			count = len(bucket.Runs())
		}
		if count == 0 {
			continue
		}
		needed = true
		switch free, busy := s.freeRuns(bucket); {
		case !busy && len(s.compactions)-reliefs < slots:
			s.startCompaction(ctx, bucket, count, false)
		case reliefs < slots && urgency != Full:
			count = runsToRelieve(bucket, &s.table.Options, free)
			if count > 0 {
				reliefs++
				s.startCompaction(ctx, bucket, count, true)
			}
		}
	}
	return needed
}

func (s *Sink) findUnshared(ctx context.Context, state *paimon.State) error {
	for _, bucket := range state.Buckets() {
		for _, f := range bucket.Files {
			if _, known := s.unshared[f.SchemaID]; !known && s.table.Options.Iceberg != "" {
				shareable, err := s.table.IsShareable(ctx, f)
				if err != nil {
					return err
				}
				s.unshared[f.SchemaID] = !shareable
			}
		}
	}
	return nil
}

// freeRuns returns how many of a bucket's newest runs no compaction has taken, and whether it has one.
func (s *Sink) freeRuns(bucket *paimon.Bucket) (count int, busy bool) {
	runs := bucket.Runs()
	count = len(runs)
	for _, c := range s.compactions {
		if c.id == bucket.ID {
			// If another writer has merged its runs, none is free until it has been dropped.
			count = min(count, max(0, c.placeIn(runs)))
			busy = true
		}
	}
	return count, busy
}

// placeIn returns where the first input is among some runs, or -1.
func (c *compaction) placeIn(runs []paimon.Run) int {
	return slices.IndexFunc(runs, func(run paimon.Run) bool { return sameRun(run, c.inputs[0]) })
}

func (s *Sink) startCompaction(ctx context.Context, bucket *paimon.Bucket, count int, relieves bool) {
	ctx, stop := context.WithCancel(ctx)
	runs := bucket.Runs()
	horizonMillis := s.horizonMillis
	c := &compaction{id: bucket.ID, base: bucket, inputs: runs[:count], oldest: count == len(runs), stop: stop, done: make(chan struct{})}
	c.relieves, s.compactions = relieves, append(s.compactions, c)
	s.background(func() {
		defer stop()
		c.err = s.compact(ctx, c, horizonMillis)
		close(c.done)
		s.announce()
	})
}

func (s *Sink) announce() {
	select {
	case s.finished <- struct{}{}:
	default:
	}
}

func (s *Sink) compact(ctx context.Context, c *compaction, horizonMillis int64) (err error) {
	c.maskedBefore, err = s.table.ReadVectors(ctx, c.base)
	if err != nil {
		return err
	}
	c.maskedAfter = paimon.Vectors{}
	run := s.table.NewRunWriter(c.id, paimon.ForCompaction, c.inputs[len(c.inputs)-1][0].Level, s.rowGroupBytes)
	defer run.Abort(ctx)
	index := indexBuilder{sink: s}
	folder := s.rules.NewFolder()
	pacer := courtesy.NewPacer()
	rows := 0
	// The newest row always stays. So sequence numbers never go back, and catchUp can tell what it may have missed.
	pinned := c.inputs[0].MaxSequence()
	err = s.mergeRuns(ctx, c.id, c.inputs, c.maskedBefore, pinned, func(key []byte, row *value.Row, masked bool) error {
		rows++
		if rows%rowsPerPause == 0 {
			pacer.GiveWay()
			heartbeat.Beat(ctx)
		}
		if c.oldest && row.Kind == value.Delete && row.Sequence != pinned && folder.Forgettable(row, horizonMillis) {
			if !folder.Forgettable(row, math.MinInt64) {
				c.expired = append(c.expired, tombstone{slices.Clone(key), row.Sequence})
			}
			return nil
		}
		file, position, err := run.Write(ctx, row)
		if err != nil {
			return err
		}
		if masked {
			c.maskedAfter.Mask(file, position)
		}
		return index.add(file, row.Sequence, position)
	})
	if err == nil {
		err = index.flush()
	}
	if err == nil {
		c.outputs, err = run.Finish()
	}
	return err
}

// indexBuilder gathers the position index of each output file in turn.
type indexBuilder struct {
	sink  *Sink
	file  string
	pairs []radix.Pair
}

func (b *indexBuilder) add(file string, sequence int64, position uint32) (err error) {
	if position == 0 {
		err = b.flush()
		b.file = file
	}
	b.pairs = append(b.pairs, radix.Pair{Key: uint64(sequence), Ref: uint64(position)})
	return err
}

func (b *indexBuilder) flush() error {
	pairs := b.pairs
	b.pairs = b.pairs[:0]
	if len(pairs) == 0 {
		return nil
	}
	return b.sink.store.SetPositions(b.file, pairs)
}

// StopCompactions gives up the compactions that have not been published, and deletes their files.
func (s *Sink) StopCompactions() {
	for _, c := range slices.Clone(s.compactions) {
		c.stop()
		<-c.done
		s.dropCompaction(context.Background(), c)
	}
}

func (s *Sink) forget(c *compaction) {
	s.compactions = slices.DeleteFunc(s.compactions, func(other *compaction) bool { return other == c })
}

func (s *Sink) dropCompaction(ctx context.Context, c *compaction) {
	s.forget(c)
	for _, file := range c.outputs {
		// What a failure leaves here does no harm.
		_ = errors.Join(s.table.DeleteFile(ctx, c.id, file.Name), s.store.DropPositions(file.Name))
	}
}
