package primarykey

import (
	"math/rand/v2"
	"testing"

	"merger/internal/paimon"
)

// Every third row of two files is replaced, in random order. The rows fill several batches, and their sequence numbers
// cross 2^32.
func TestManyReplacedRowsAreAllMarked(t *testing.T) {
	const fileRows, first = 4 * 3 * sequencesPerBatch, 1<<32 - 1000
	files := []*paimon.DataFile{
		{Name: "newer", MinSequence: first + fileRows, MaxSequence: first + 2*fileRows - 1},
		{Name: "older", MinSequence: first, MaxSequence: first + fileRows - 1},
	}
	var replaced sequenceSet
	for _, i := range rand.New(rand.NewPCG(1, 1)).Perm(2 * fileRows / 3) {
		replaced.add(first + 3*int64(i))
	}
	vectors := paimon.DeletionVectors{}
	marked, err := (&Writer{}).markDeleted(t.Context(), paimon.BucketID{}, files, &replaced, vectors)
	if marked != 2*fileRows/3 || marked != replaced.count || err != nil {
		t.Fatalf("%d of %d rows are marked: %v", marked, replaced.count, err)
	}
	for _, file := range files {
		for position := range uint32(fileRows) {
			if isMarked := vectors[file.Name].Contains(position); isMarked != (position%3 == 0) {
				t.Fatalf("row %d of the %s file is marked: %t", position, file.Name, isMarked)
			}
		}
	}
}
