package primarykey

import (
	"context"
	"errors"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"merger/engine/lsm"
	"merger/internal/base/radix"
	"merger/internal/paimon"
)

// A deletion vector names the deleted rows of a file by their position in it. Local state, the writer's cache of each
// key's row, knows only a row's sequence number, so that a compaction need not update the cache. A sequence number is
// turned into a position in one of two ways:
//
//   - In a file that no compaction has written, the sequence numbers are consecutive, so a subtraction suffices.
//   - A file that a compaction has written has a position index in local state, from sequence number to position.

// sequencesPerBatch is how many sequence numbers are sorted, or looked up, at once.
const sequencesPerBatch = 32 << 10

// sequenceSet collects the sequence numbers of rows, in any order. One commit may replace many millions of rows, so the
// set keeps them in a compressed bitmap.
type sequenceSet struct {
	// count is the number of calls of add.
	count  int
	bitmap roaring64.Bitmap
	// pending holds the numbers that are not in the bitmap yet, as keys. The bitmap takes sorted numbers much faster.
	pending []radix.Pair
	// These are reused by flush.
	scratch []radix.Pair
	sorted  []uint64
}

func (s *sequenceSet) add(sequence int64) {
	s.count++
	s.pending = append(s.pending, radix.Pair{Key: uint64(sequence)})
	if len(s.pending) == sequencesPerBatch {
		s.flush()
	}
}

func (s *sequenceSet) flush() {
	s.scratch = slices.Grow(s.scratch, len(s.pending))
	radix.Sort(s.pending, s.scratch[:len(s.pending)])
	s.sorted = s.sorted[:0]
	for _, pair := range s.pending {
		s.sorted = append(s.sorted, pair.Key)
	}
	s.bitmap.AddMany(s.sorted)
	s.pending = s.pending[:0]
}

// markDeleted adds rows of some files to the deletion vectors. It returns how many of the rows had not been marked
// before.
func (w *Writer) markDeleted(
	ctx context.Context, id paimon.BucketID, files []*paimon.DataFile, rows *sequenceSet,
	vectors paimon.DeletionVectors,
) (marked int, err error) {
	rows.flush()
	var sequences []int64
	for ascending := rows.bitmap.Iterator(); ascending.HasNext(); {
		sequences = sequences[:0]
		for len(sequences) < sequencesPerBatch && ascending.HasNext() {
			sequences = append(sequences, int64(ascending.Next()))
		}
		count, err := w.markSorted(ctx, id, files, sequences, vectors)
		if err != nil {
			return 0, err
		}
		marked += count
	}
	return marked, nil
}

// markSorted is markDeleted for some ascending sequence numbers.
func (w *Writer) markSorted(
	ctx context.Context, id paimon.BucketID, files []*paimon.DataFile, sequences []int64,
	vectors paimon.DeletionVectors,
) (int, error) {
	marked := 0
	var positions []uint32
	collect := func(_ int64, position uint32) { positions = append(positions, position) }
	for _, file := range files {
		from, _ := slices.BinarySearch(sequences, file.MinSequence)
		to, _ := slices.BinarySearch(sequences, file.MaxSequence+1)
		if from == to {
			continue
		}
		positions = positions[:0]
		if err := w.positions(ctx, id, file, sequences[from:to], collect); err != nil {
			return 0, err
		}
		marked += vectors.MarkAllDeleted(file.Name, positions)
	}
	return marked, nil
}

// positions calls visit for each row of a file that has one of the wanted sequence numbers, or for every row if wanted
// is nil. The wanted numbers must be sorted, and lie between the file's lowest and highest.
func (w *Writer) positions(
	ctx context.Context, id paimon.BucketID, file *paimon.DataFile, wanted []int64,
	visit func(sequence int64, position uint32),
) error {
	if !file.Compacted() {
		for _, sequence := range wanted {
			visit(sequence, uint32(sequence-file.MinSequence))
		}
		if wanted == nil {
			for position := range file.Rows {
				visit(file.MinSequence+position, uint32(position))
			}
		}
		return nil
	}
	if err := w.local.Positions(file.Name, wanted, visit); !errors.Is(err, lsm.ErrNoIndex) {
		return err
	}
	if err := w.buildIndex(ctx, id, file); err != nil {
		return err
	}
	return w.local.Positions(file.Name, wanted, visit)
}

// buildIndex builds a file's position index from the file's column of sequence numbers.
func (w *Writer) buildIndex(ctx context.Context, id paimon.BucketID, file *paimon.DataFile) error {
	noColumns := make([]bool, len(w.table.Schema.Fields))
	reader, err := w.table.ReadFile(ctx, id, file, noColumns)
	if err != nil {
		return err
	}
	defer reader.Close()
	index := w.newIndexBuilder()
	defer index.Release()
	for reader.Next() {
		if err := index.add(file.Name, reader.Row().Sequence, reader.Position()); err != nil {
			return err
		}
	}
	if err := reader.Err(); err != nil {
		return err
	}
	return index.flush()
}

// indexBuilder builds the position index of each file that it is given, one file after another. It must be released.
type indexBuilder struct {
	*lsm.PositionsBuilder
	// file is the current file, or empty before the first.
	file string
}

func (w *Writer) newIndexBuilder() *indexBuilder {
	const sorterDivisor = 4
	return &indexBuilder{PositionsBuilder: w.local.NewPositionsBuilder(w.resources.SorterBytes / sorterDivisor)}
}

func (b *indexBuilder) add(file string, sequence int64, position uint32) error {
	if position == 0 {
		if err := b.flush(); err != nil {
			return err
		}
		b.file = file
	}
	return b.Add(sequence, position)
}

// flush stores the index of the current file.
func (b *indexBuilder) flush() error {
	if b.file == "" {
		return nil
	}
	return b.Store(b.file)
}

// dropIndexes removes the position indexes of some files.
func (w *Writer) dropIndexes(files []*paimon.DataFile) error {
	for _, file := range files {
		if !file.Compacted() {
			continue
		}
		if err := w.local.DropPositions(file.Name); err != nil {
			return err
		}
	}
	return nil
}

// dropUnusedIndexes removes the position index of each file that is not in one of the writer's buckets in state. Such
// an index is left behind by a crash, or by another writer's compaction.
func (w *Writer) dropUnusedIndexes(state *paimon.State) error {
	indexed, err := w.local.IndexedFiles()
	if err != nil || len(indexed) == 0 {
		return err
	}
	inUse := map[string]bool{}
	for _, bucket := range state.Buckets() {
		for _, file := range bucket.Files {
			inUse[file.Name] = w.committer.Owns(bucket.ID.Bucket)
		}
	}
	for _, name := range indexed {
		if !inUse[name] {
			err = errors.Join(err, w.local.DropPositions(name))
		}
	}
	return err
}
