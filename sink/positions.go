package sink

import (
	"context"
	"errors"
	"slices"

	"merger/engine/lsm"
	"merger/internal/base/radix"
	"merger/internal/paimon"
)

// mask adds the rows with the given sequence numbers to vectors, and returns how many were not masked before.
func (s *Sink) mask(ctx context.Context, id paimon.BucketID, files []*paimon.DataFile, rows []radix.Pair,
	vectors paimon.Vectors,
) (int, error) {
	radix.Sort(rows, make([]radix.Pair, len(rows)))
	sequences := make([]int64, len(rows))
	for i, p := range rows {
		sequences[i] = int64(p.Key)
	}
	masked := 0
	var positions []uint32
	for _, file := range files {
		from, _ := slices.BinarySearch(sequences, file.MinSequence)
		to, _ := slices.BinarySearch(sequences, file.MaxSequence+1)
		if from == to {
			continue
		}
		positions = positions[:0]
		err := s.positions(ctx, id, file, sequences[from:to], func(_ int64, p uint32) { positions = append(positions, p) })
		if err != nil {
			return 0, err
		}
		masked += vectors.MaskAll(file.Name, positions)
	}
	return masked, nil
}

// positions is lsm.Store.Positions for any file of ours. Wanted numbers must lie within the file's range.
func (s *Sink) positions(ctx context.Context, id paimon.BucketID, file *paimon.DataFile, wanted []int64,
	visit func(sequence int64, position uint32),
) error {
	if !file.Compacted() {
		for _, sequence := range wanted {
			visit(sequence, uint32(sequence-file.MinSequence))
		}
		for position := int64(0); wanted == nil && position < file.Rows; position++ {
			visit(file.MinSequence+position, uint32(position))
		}
		return nil
	}
	if err := s.store.Positions(file.Name, wanted, visit); !errors.Is(err, lsm.ErrNoIndex) {
		return err
	}
	if err := s.index(ctx, id, file); err != nil {
		return err
	}
	return s.store.Positions(file.Name, wanted, visit)
}

// index builds a file's position index from its sequence column.
func (s *Sink) index(ctx context.Context, id paimon.BucketID, file *paimon.DataFile) error {
	reader, err := s.table.ReadFile(ctx, id, file, make([]bool, len(s.table.Schema.Fields)))
	if err != nil {
		return err
	}
	defer reader.Close()
	pairs := make([]radix.Pair, 0, file.Rows)
	for reader.Next() {
		pairs = append(pairs, radix.Pair{Key: uint64(reader.Row().Sequence), Ref: uint64(reader.Position())})
	}
	if err := reader.Err(); err != nil {
		return err
	}
	return s.store.SetPositions(file.Name, pairs)
}

func (s *Sink) dropIndexes(files []*paimon.DataFile) (err error) {
	for _, file := range files {
		if file.Compacted() && err == nil {
			err = s.store.DropPositions(file.Name)
		}
	}
	return err
}

// dropUnusedIndexes forgets the files that a crash or another writer took away.
func (s *Sink) dropUnusedIndexes(state *paimon.State) error {
	indexed, err := s.store.IndexedFiles()
	if err != nil || len(indexed) == 0 {
		return err
	}
	live := map[string]bool{}
	for _, bucket := range state.Buckets() {
		for _, file := range bucket.Files {
			live[file.Name] = s.keeps(bucket.ID)
		}
	}
	for _, name := range indexed {
		if !live[name] {
			err = errors.Join(err, s.store.DropPositions(name))
		}
	}
	return err
}
