package paimon

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strconv"
	"strings"

	"merger/internal/storage"
)

// What merger keeps in a table beside Paimon's own files. Paimon passes over all of it.
const (
	// FormatProperty is the version of all this, and is in each of merger's snapshots.
	FormatProperty = "merger.format-version"
	// ParentProperty is the uuid of the snapshot before.
	ParentProperty = "merger.parent-uuid"
	// OutboxProperty names a file in the outbox folder, which lives as long as a snapshot names it.
	OutboxProperty = "merger.outbox"
	// EpochProperty is the id of the latest rollback's snapshot, a colon, and the id that it went back to.
	EpochProperty = "merger.epoch"

	// floorProperty is the sequence number at which a bucket without files begins. It lies above those of all buckets that
	// have been dropped or rewritten, so that no local state takes a new bucket for the old one.
	floorProperty = "merger.first-sequence"
	// IcebergOption stands for Paimon's option. Under that, a later Flink job would publish the masked rows.
	IcebergOption = "merger.metadata.iceberg.storage"
	// KeyOption names the columns by which a job patches a data-evolution table.
	KeyOption = "merger.key"

	outboxFolder = "outbox"
	// notesFolder holds what writers tell each other outside snapshots.
	notesFolder = "merger"
)

// Parent returns the uuid of the snapshot before, or "" for a first one or another engine's.
func (s *Snapshot) Parent() string { return s.Properties[ParentProperty] }

// Outbox returns the name of the table's latest outbox file, or "".
func (s *Snapshot) Outbox() string { return s.Properties[OutboxProperty] }

// Epoch is the same for two snapshots unless a rollback lies between them. Within one, sequence numbers only rise.
func (s *Snapshot) Epoch() string { return s.Properties[EpochProperty] }

// IsRollback reports whether the snapshot begins an epoch.
func (s *Snapshot) IsRollback() bool { return strings.HasPrefix(s.Epoch(), fmt.Sprint(s.ID, ":")) }

func (s *Snapshot) floor() (sequence int64) {
	if s != nil {
		sequence, _ = strconv.ParseInt(s.Properties[floorProperty], 10, 64)
	}
	return sequence
}

// Stands reports whether a snapshot is still the one under its id. Expiry frees ids.
func (t *Table) Stands(ctx context.Context, s *Snapshot) (bool, error) {
	stored, err := t.Snapshot(ctx, s.ID)
	return stored != nil && stored.UUID == s.UUID, err
}

// WriteOutbox stores an outbox file, and returns its name. That holds its size, since the file's lines do not show
// whether it is whole.
func (t *Table) WriteOutbox(ctx context.Context, data []byte) (string, error) {
	name := fmt.Sprintf("%s.%d.jsonl", newName(outboxFolder), len(data))
	return name, storage.WriteFile(ctx, t.Store, t.path(outboxFolder, name), data)
}

// ReadOutbox parses an outbox file.
func ReadOutbox[T any](ctx context.Context, t *Table, name string, parse func([]byte) (T, error)) (parsed T, err error) {
	data, err := t.read(ctx, outboxFolder, name)
	if err != nil {
		return parsed, err
	}
	err = checkSize(int64(len(data)), outboxSize(name))
	if err == nil {
		parsed, err = parse(data)
	}
	return parsed, t.damaged(err, outboxFolder, name)
}

// outboxSize returns the least size of an outbox file. Older ones do not have it in their names, but none is empty.
func outboxSize(name string) int64 {
	_, digits, _ := strings.Cut(strings.TrimSuffix(name, ".jsonl"), ".")
	size, err := strconv.ParseInt(digits, 10, 64)
	if err != nil {
		return 1
	}
	return size
}

// Note returns a note, or "" if there is none of that name.
func (t *Table) Note(ctx context.Context, name string) (string, error) {
	data, err := t.read(ctx, notesFolder, name)
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return string(data), err
}

// sourceNote starts the name of a note that a source has been read.
const sourceNote = "source-"

func sourceNoteName(source string) string {
	return fmt.Sprintf("%s%.12x", sourceNote, sha256.Sum256([]byte(source)))
}

// NoteSource durably records that the table reads a source. That outlives the snapshots with its positions.
func (t *Table) NoteSource(ctx context.Context, name string) error {
	err := t.Store.Publish(ctx, t.path(notesFolder, sourceNoteName(name)), []byte(name))
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	return err
}

// NotedSources returns the names that NoteSource has recorded.
func (t *Table) NotedSources(ctx context.Context) (sources []string, err error) {
	notes, err := t.Store.List(ctx, t.path(notesFolder))
	if err != nil {
		return nil, err
	}
	for _, note := range notes {
		if !strings.HasPrefix(note, sourceNote) {
			continue
		}
		source, err := t.read(ctx, notesFolder, note)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			return nil, t.errListedButMissing(path.Join(notesFolder, note))
		case err != nil:
			return nil, err
		case sourceNoteName(string(source)) != note:
			return nil, t.damaged(errors.New("its content does not have the hash in its name"), notesFolder, note)
		}
		sources = append(sources, string(source))
	}
	return sources, nil
}

// SetNote replaces a note, or removes it if the text is "". A crash may undo that.
func (t *Table) SetNote(ctx context.Context, name, text string) error {
	if text == "" {
		return t.Store.Delete(ctx, t.path(notesFolder, name))
	}
	return t.Store.Replace(ctx, t.path(notesFolder, name), []byte(text))
}
