package paimon

import (
	"context"
	"encoding/binary"
	"fmt"
	"hash/crc32"

	"github.com/google/uuid"

	"merger/internal/storage"
)

// A commit that gives rows new row ids adds and removes no data files, so other writers cannot see from its files what
// has changed. The commit's snapshot therefore has these properties. They lead Paimon's writers to a plan file, which
// lists the old and the new row ids.
const (
	renumberingProperty   = "row-id-reassign.plan"
	renumberedAtProperty  = "reassign-snapshot-id"
	renumberingFileFormat = 1
)

// Renumbering describes the new row ids in one partition.
type Renumbering struct {
	Partition string
	Moves     []Move
}

// Move renumbers the rows with the ids First to Last, inclusive. Their new ids are consecutive, and start at To.
type Move struct{ First, Last, To int64 }

// WriteRenumbering writes the plan file for the snapshot that will follow parent. It returns the properties that the
// new snapshot must have.
func (t *Table) WriteRenumbering(
	ctx context.Context, parent *Snapshot, nextRowID int64, partitions []Renumbering,
) (map[string]string, error) {
	id, firstRowID := parent.Next()
	// binary.Append cannot fail on fixed-size numbers.
	data := binary.BigEndian.AppendUint32(nil, renumberingFileFormat)
	data, _ = binary.Append(data, binary.BigEndian, []int64{id, firstRowID, nextRowID})
	data = binary.BigEndian.AppendUint32(data, uint32(len(partitions)))
	for _, p := range partitions {
		data = binary.BigEndian.AppendUint32(data, uint32(len(p.Partition)))
		data = append(data, p.Partition...)
		data = binary.BigEndian.AppendUint32(data, uint32(len(p.Moves)))
		data, _ = binary.Append(data, binary.BigEndian, p.Moves)
	}
	data = binary.BigEndian.AppendUint64(data, uint64(crc32.ChecksumIEEE(data)))

	name := fmt.Sprintf("snapshot-%d-%s.reassign-plan", id, uuid.NewString())
	if err := storage.WriteFile(ctx, t.Store, t.path("manifest", name), data); err != nil {
		return nil, err
	}
	return map[string]string{renumberingProperty: name, renumberedAtProperty: fmt.Sprint(id)}, nil
}
