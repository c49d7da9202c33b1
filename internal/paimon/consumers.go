package paimon

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"math"
	"path"
	"slices"
	"strings"
	"time"
)

// Consumer is a streaming reader. The snapshots that it has yet to read do not expire.
type Consumer struct {
	ID           string `json:"-"`
	NextSnapshot int64  `json:"nextSnapshot"`
	moved        time.Time
}

// Consumers returns the table's consumers, by id.
func (t *Table) Consumers(ctx context.Context) (consumers []Consumer, err error) {
	err = eachPrefixed(ctx, t, "consumer", func(id string, written time.Time, c Consumer) {
		consumers = append(consumers, Consumer{id, c.NextSnapshot, written})
	})
	return consumers, err
}

// SetConsumer records the next snapshot that a consumer needs. At 0 it removes the consumer.
func (t *Table) SetConsumer(ctx context.Context, id string, next int64) error {
	name := t.path("consumer", "consumer-"+id)
	if next == 0 {
		return t.Store.Delete(ctx, name)
	}
	data, _ := json.Marshal(Consumer{NextSnapshot: next}) // It is only a number.
	return t.Store.Replace(ctx, name, data)
}

// oldestUnread returns the lowest snapshot id that a consumer still needs. It removes those that have stood still for too long.
func (t *Table) oldestUnread(ctx context.Context, now time.Time) (int64, error) {
	consumers, err := t.Consumers(ctx)
	oldest := int64(math.MaxInt64)
	for _, c := range consumers {
		if age := t.Options.ConsumerAge; age > 0 && now.Sub(c.moved) > age {
			err = errors.Join(err, t.SetConsumer(ctx, c.ID, 0))
		} else {
			oldest = min(oldest, c.NextSnapshot)
		}
	}
	return oldest, err
}

// eachPrefixed calls visit, in order, with the JSON of each file prefix-NAME in the folder named prefix.
func eachPrefixed[T any](ctx context.Context, t *Table, prefix string, visit func(name string, written time.Time, content T)) error {
	written := map[string]time.Time{}
	err := t.Store.Walk(ctx, t.path(prefix), func(file string, modified time.Time) {
		if name, is := strings.CutPrefix(path.Base(file), prefix+"-"); is {
			written[name] = modified
		}
	})
	if err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(written)) {
		var content T
		if data, err := t.read(ctx, prefix, prefix+"-"+name); errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return err
		} else if err := json.Unmarshal(data, &content); err != nil {
			return t.damaged(err, prefix, prefix+"-"+name)
		}
		visit(name, written[name], content)
	}
	return nil
}
