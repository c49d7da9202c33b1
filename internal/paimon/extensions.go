package paimon

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strconv"
	"strings"

	"merger/internal/storage"
)

// The snapshot properties, table options and folders that merger adds to Paimon's format. Paimon ignores all of them.
const (
	// FormatProperty holds the version of these additions. Every snapshot that merger writes has it.
	FormatProperty = "merger.format-version"
	// ParentProperty holds the UUID of the previous snapshot.
	ParentProperty = "merger.parent-uuid"
	// OutboxProperty names a file in outboxFolder. The file is kept for as long as any snapshot names it.
	OutboxProperty = "merger.outbox"
	// EpochProperty describes the latest rollback as "A:B". The rollback made snapshot A, which restored snapshot B.
	EpochProperty = "merger.epoch"

	// floorProperty holds the sequence number at which an empty bucket starts. It is above every sequence number in
	// the buckets that an overwrite has dropped or rewritten. Local state tells by sequence numbers whether it is up to
	// date, and so cannot mistake a new bucket for the old bucket with the same id.
	floorProperty = "merger.first-sequence"
	// IcebergOption is how merger stores Paimon's option 'metadata.iceberg.storage'. If Paimon's own name were stored,
	// a later Flink job would write Iceberg metadata that includes the rows that are marked as deleted.
	IcebergOption = "merger.metadata.iceberg.storage"
	// KeyOption names the columns by which merger merges events into a data-evolution table.
	KeyOption = "merger.key"

	// outboxFolder holds files of dead letters that are on their way to the dead-letter table.
	outboxFolder = "outbox"
	// OwnFolder holds merger's files that belong to no snapshot: markers and the commit lease.
	OwnFolder = "merger"
)

// Parent returns the UUID of the previous snapshot. It returns "" for the first snapshot, and for another engine's.
func (s *Snapshot) Parent() string { return s.Properties[ParentProperty] }

// Outbox returns the name of the table's latest outbox file, or "" if there is none.
func (s *Snapshot) Outbox() string { return s.Properties[OutboxProperty] }

// Epoch identifies the period between two rollbacks. Within an epoch, sequence numbers only rise.
func (s *Snapshot) Epoch() string { return s.Properties[EpochProperty] }

// IsRollback reports whether one of merger's rollbacks made the snapshot.
func (s *Snapshot) IsRollback() bool { return strings.HasPrefix(s.Epoch(), fmt.Sprint(s.ID, ":")) }

// floor returns the value of floorProperty, or 0 if s is nil or lacks the property.
func (s *Snapshot) floor() (sequence int64) {
	if s != nil {
		sequence, _ = strconv.ParseInt(s.Properties[floorProperty], 10, 64)
	}
	return sequence
}

// HasSnapshot reports whether the table still has this very snapshot. It compares UUIDs, because after a snapshot has
// expired, a stalled writer can create a different one with the same id.
func (t *Table) HasSnapshot(ctx context.Context, s *Snapshot) (bool, error) {
	stored, err := t.Snapshot(ctx, s.ID)
	return stored != nil && stored.UUID == s.UUID, err
}

// WriteOutbox stores an outbox file, and returns its name. The name includes the file's size, because a file of JSON
// lines that is truncated after a line would otherwise look complete.
func (t *Table) WriteOutbox(ctx context.Context, data []byte) (string, error) {
	name := fmt.Sprintf("%s.%d.jsonl", newName(outboxFolder), len(data))
	return name, storage.WriteFile(ctx, t.Store, t.path(outboxFolder, name), data)
}

// ReadOutbox reads an outbox file, checks that it is not truncated, and parses it.
func ReadOutbox[T any](
	ctx context.Context, t *Table, name string, parse func([]byte) (T, error),
) (parsed T, err error) {
	data, err := t.read(ctx, outboxFolder, name)
	if err != nil {
		return parsed, err
	}
	if err := checkSize(int64(len(data)), outboxSize(name)); err != nil {
		return parsed, t.damaged(err, outboxFolder, name)
	}
	parsed, err = parse(data)
	return parsed, t.damaged(err, outboxFolder, name)
}

// outboxSize returns the size in an outbox file's name. Older files have no size in their names. For those it returns
// 1, because no outbox file is empty.
func outboxSize(name string) int64 {
	_, digits, _ := strings.Cut(strings.TrimSuffix(name, ".jsonl"), ".")
	size, err := strconv.ParseInt(digits, 10, 64)
	if err != nil {
		return 1
	}
	return size
}

// ReadOwnFile returns the text of a file in OwnFolder, or "" if the file is missing.
func (t *Table) ReadOwnFile(ctx context.Context, name string) (string, error) {
	data, err := t.read(ctx, OwnFolder, name)
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return string(data), err
}

// WriteOwnFile overwrites a file in OwnFolder, or deletes the file if text is "". A crash may undo the change.
func (t *Table) WriteOwnFile(ctx context.Context, name, text string) error {
	if text == "" {
		return t.Store.Delete(ctx, t.path(OwnFolder, name))
	}
	return t.Store.Replace(ctx, t.path(OwnFolder, name), []byte(text))
}

// sourceMarkerPrefix starts the name of a marker that records that the table reads a source. The marker's content is
// the source's name.
const sourceMarkerPrefix = "source-"

func sourceMarkerName(source string) string {
	return fmt.Sprintf("%s%.12x", sourceMarkerPrefix, sha256.Sum256([]byte(source)))
}

// RecordSource durably records that the table reads a source. The record remains even if another engine expires all
// the snapshots that hold the source's positions, so merger can tell lost positions from a source it has never read.
func (t *Table) RecordSource(ctx context.Context, source string) error {
	marker := storage.Marker{Store: t.Store, Name: t.path(OwnFolder, sourceMarkerName(source))}
	return marker.Create(ctx, []byte(source))
}

// RecordedSources returns the names that RecordSource has recorded.
func (t *Table) RecordedSources(ctx context.Context) (sources []string, err error) {
	markers, err := storage.ReadMarkers(ctx, t.Store, t.path(OwnFolder), sourceMarkerPrefix)
	if err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(markers)) {
		source := string(markers[name])
		if sourceMarkerName(source) != name {
			return nil, t.damaged(errors.New("its content does not have the hash in its name"), OwnFolder, name)
		}
		sources = append(sources, source)
	}
	return sources, nil
}
