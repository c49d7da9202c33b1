package paimon

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"math"
	"path"
	"slices"
	"strings"
	"time"

	"merger/internal/storage"
)

// Consumer records how far a streaming reader has got. Such a reader follows the table's changes by reading its
// snapshots, one for each commit, in order. The snapshots that it has yet to read do not expire.
type Consumer struct {
	ID           string `json:"-"`
	NextSnapshot int64  `json:"nextSnapshot"`
	// Target is set if the reader is a job of merger's, and names the table that the job fills. If that table is in the
	// same store, Target is its folder, and the consumer is deleted once that table is gone. Otherwise Target is that
	// table's absolute path or URL.
	Target string `json:"mergerTarget,omitempty"`
	// updated is when NextSnapshot was last stored.
	updated time.Time
}

// Consumers returns the table's consumers, sorted by id.
func (t *Table) Consumers(ctx context.Context) (consumers []Consumer, err error) {
	files, err := readPrefixed[Consumer](ctx, t, "consumer")
	for _, file := range files {
		consumers = append(consumers, Consumer{file.name, file.content.NextSnapshot, file.content.Target, file.written})
	}
	return consumers, err
}

// SetConsumer records the id of the next snapshot that a consumer needs. If next is 0, it deletes the consumer.
func (t *Table) SetConsumer(ctx context.Context, id string, next int64) error {
	return t.StoreConsumer(ctx, Consumer{ID: id, NextSnapshot: next})
}

// StoreConsumer is SetConsumer for a consumer that may have a Target.
func (t *Table) StoreConsumer(ctx context.Context, consumer Consumer) error {
	name := t.path("consumer", "consumer-"+consumer.ID)
	if consumer.NextSnapshot == 0 {
		return t.Store.Delete(ctx, name)
	}
	data, _ := json.Marshal(consumer) // Encoding a number and a text cannot fail.
	return t.Store.Replace(ctx, name, data)
}

// NameOfTarget returns Consumer.Target for a job that fills another table from this one.
func (t *Table) NameOfTarget(target *Table) string {
	if t.Store.Location(target.Folder) == target.Location() {
		return target.Folder
	}
	return target.Location()
}

// hasLostTarget reports whether the table that a consumer's job has filled is known to be gone.
func (t *Table) hasLostTarget(ctx context.Context, consumer Consumer) bool {
	if consumer.Target == "" || path.IsAbs(consumer.Target) || strings.Contains(consumer.Target, "://") {
		return false
	}
	_, found, err := storage.ReadIfExists(ctx, t.Store, path.Join(consumer.Target, numbered("schema", 0)))
	return !found && err == nil
}

// expireConsumers deletes the consumers that have not been stored again within Options.consumerAge, if that is set, and
// those whose Target is gone. It returns the lowest snapshot id that a remaining consumer still needs, or math.MaxInt64
// if none remains.
func (t *Table) expireConsumers(ctx context.Context, now time.Time) (oldestUnread int64, err error) {
	consumers, err := t.Consumers(ctx)
	oldestUnread = math.MaxInt64
	ageMax := t.Options.consumerAge
	for _, consumer := range consumers {
		if (ageMax > 0 && now.Sub(consumer.updated) > ageMax) || t.hasLostTarget(ctx, consumer) {
			deleteErr := t.SetConsumer(ctx, consumer.ID, 0)
			err = errors.Join(err, deleteErr)
			continue
		}
		oldestUnread = min(oldestUnread, consumer.NextSnapshot)
	}
	return oldestUnread, err
}

// prefixedFile is a JSON file whose path in the table is PREFIX/PREFIX-NAME, such as tag/tag-monday.
type prefixedFile[T any] struct {
	name    string
	written time.Time
	content T
}

// readPrefixed reads all files with a prefix, sorted by name.
//
// A tag (a snapshot that has been given a name) or a consumer protects other files from deletion, so overlooking a tag
// or a consumer could lose data. If a listed file cannot be found, readPrefixed therefore starts again with a new
// listing, which also shows the new name of a renamed tag.
func readPrefixed[T any](ctx context.Context, t *Table, prefix string) (files []prefixedFile[T], err error) {
	err = storage.UntilReadsAgree(t.Store, func() (listedButMissing string, err error) {
		files, err = listPrefixed[T](ctx, t, prefix)
		if err != nil {
			return "", err
		}
		for i := range files {
			name := path.Join(prefix, prefix+"-"+files[i].name)
			data, err := t.read(ctx, name)
			if errors.Is(err, fs.ErrNotExist) {
				return t.path(name), nil
			}
			if err != nil {
				return "", err
			}
			if err := json.Unmarshal(data, &files[i].content); err != nil {
				return "", t.damaged(err, name)
			}
		}
		return "", nil
	})
	if err != nil {
		return nil, err
	}
	return files, nil
}

// listPrefixed lists the files with a prefix, sorted by name, and leaves their content empty.
func listPrefixed[T any](ctx context.Context, t *Table, prefix string) (files []prefixedFile[T], err error) {
	err = t.Store.Walk(ctx, t.path(prefix), func(file storage.Entry) {
		if name, hasPrefix := strings.CutPrefix(file.Name, t.path(prefix, prefix+"-")); hasPrefix {
			files = append(files, prefixedFile[T]{name: name, written: file.Modified})
		}
	})
	slices.SortFunc(files, func(a, b prefixedFile[T]) int { return strings.Compare(a.name, b.name) })
	return files, err
}
