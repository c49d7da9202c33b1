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

// A snapshot is the version of a table that one commit creates. Its properties are a map of strings, which writers may
// fill as they like. Besides merger, other engines such as Flink and Spark can write snapshots.
//
// A dead letter is an input record that merger could not process, and keeps in a separate table. An outbox file carries
// one commit's dead letters to that table: the snapshot names the file, and the file's content is copied after the
// commit.

// The snapshot properties, table options and folders that merger adds to Paimon's format. Paimon ignores all of them.
const (
	// FormatProperty holds the version of these additions. Every snapshot that merger writes has it.
	FormatProperty = "merger.format-version"
	// ParentProperty holds the UUID of the previous snapshot.
	ParentProperty = "merger.parent-uuid"
	// OutboxProperty names a file in outboxFolder. The file is kept for as long as any snapshot names it.
	OutboxProperty = "merger.outbox"
	// EpochProperty describes the table's latest rollback to an earlier snapshot, as "A:B". The rollback made snapshot
	// A, which restored snapshot B.
	EpochProperty = "merger.epoch"

	// floorProperty holds the sequence number of the first row that is written to an empty bucket, which is one shard
	// of a table. Later rows get higher numbers. The floor is above every sequence number in the buckets that an
	// overwrite has dropped or rewritten.
	//
	// A writer keeps a local copy of each bucket's rows, and tells by sequence numbers whether the copy is up to date.
	// The floor keeps it from mistaking the copy of a dropped bucket for that of a new bucket with the same id.
	floorProperty = "merger.first-sequence"
	// IcebergOption is how merger stores Paimon's option 'metadata.iceberg.storage'. If Paimon's own name were stored,
	// a later Flink job would write Iceberg metadata that shows Iceberg's readers the rows that merger has marked as
	// deleted.
	IcebergOption = "merger.metadata.iceberg.storage"
	// KeyOption names the columns by which merger matches incoming rows with stored rows in a data-evolution table.
	// Such a table has no primary key, and is updated by writing new files for just the columns that change.
	KeyOption = "merger.key"

	// outboxFolder holds files of dead letters that are on their way to the dead-letter table.
	outboxFolder = "outbox"
	// OwnFolder holds merger's files that belong to no snapshot. These are markers, which are small files whose
	// existence records a fact, and the commit lease, which asks other writers to delay their commits.
	OwnFolder = "merger"
)

// Parent returns the UUID of the previous snapshot. It returns "" for the first snapshot, and for a snapshot that
// another engine has written.
func (s *Snapshot) Parent() string { return s.Properties[ParentProperty] }

// Outbox returns the name of the table's latest outbox file, or "" if there is none.
func (s *Snapshot) Outbox() string { return s.Properties[OutboxProperty] }

// Epoch identifies the period between two rollbacks. Within an epoch, the sequence numbers that a bucket gives to new
// rows only rise.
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

// outboxSize returns the size in an outbox file's name. Files written by older versions of merger have no size in their
// names. For those it returns 1, which is the least size that an outbox file can have.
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

// RecordSource creates a marker that says that the table is filled from a source, which is a set of Kafka topics or of
// files. How far the source has been read is stored only in snapshots, and another engine may expire all of those. The
// marker remains, so merger can tell a source whose read positions are lost from a source that it has never read.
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
