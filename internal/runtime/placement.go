package runtime

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"merger/engine/partialupdate"
	"merger/internal/paimon"
	"merger/internal/value"
)

// A replay gives each dead letter the effect that it would have had in its place. Where the order of arrival can
// show in a key's row, the replay reads the key's history from the sources, and has the merge rules backdate the
// letter.

// errUnplaced is in the reason of a letter whose effect in its place cannot be known.
var errUnplaced = errors.New("not replayed, since it might overwrite newer data")

func unplaced(why string) error {
	return fmt.Errorf("%w: %s; compare it with the row, and then DELETE it, or apply it as the key's latest record with "+
		"merger replay --as-newest", errUnplaced, why)
}

// letterKey is a key that dead letters have events for.
type letterKey struct {
	// events are in the order of the letters. Stored is nil if the table does not know the key.
	events []*value.Event
	stored *value.Row
}

// place returns the events to fold, and notes the letters that must stay.
func (r *replay) place(ctx context.Context) ([]*value.Event, error) {
	keys, err := r.loadKeys(ctx)
	if err != nil {
		return nil, err
	}
	r.kept = map[int]error{}
	err = r.readHistory(ctx, keys)
	if errors.Is(err, errHistoryTooLarge) && len(r.letters) == 1 {
		r.kept[0] = unplaced(errHistoryTooLarge.Error())
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	// A letter stays whole, so its other keys must then be placed again without it.
	for {
		var events []*value.Event
		before := len(r.kept)
		for _, name := range slices.Sorted(maps.Keys(keys)) {
			key := keys[name]
			key.events = slices.DeleteFunc(key.events, func(e *value.Event) bool { return r.kept[e.Origin.Stream] != nil })
			placed, err := r.placeKey(name, key)
			events = append(events, placed...)
			if err != nil {
				r.keep(key, err)
			}
		}
		if len(r.kept) == before {
			return events, nil
		}
	}
}

// keep notes that a letter of a key cannot be merged, or else that all of its letters must stay.
func (r *replay) keep(key *letterKey, why error) {
	if failure, is := errors.AsType[*partialupdate.FoldError](why); is && failure.Origin != pastOrigin {
		r.kept[failure.Origin.Stream] = why
		return
	} else if is {
		why = unplaced("another record of its key cannot be merged beside it: " + why.Error())
	}
	for _, e := range key.events {
		r.kept[e.Origin.Stream] = why
	}
}

// loadKeys returns the keys of the letters' events, with their stored rows.
func (r *replay) loadKeys(ctx context.Context) (map[string]*letterKey, error) {
	keys := map[string]*letterKey{}
	buckets := map[paimon.BucketID]bool{}
	router := r.plan.NewRouter()
	for _, e := range slices.Concat(r.events...) {
		name := primaryKey(r.plan, e)
		if keys[name] == nil {
			keys[name] = &letterKey{}
		}
		keys[name].events = append(keys[name].events, e)
		buckets[router.Route(e.Values)] = true
	}
	if r.Keyless != nil {
		return keys, r.Keyless.ScanStored(ctx, r.State(), buckets, func(row *value.Row) {
			if key := keys[rowKey(r.plan, row.Values)]; key != nil {
				key.stored = &value.Row{Values: value.CloneAll(row.Values), Hidden: strings.Clone(row.Hidden), Kind: row.Kind}
			}
		})
	}
	for _, name := range slices.Sorted(maps.Keys(keys)) {
		var err error
		keys[name].stored, err = r.findStored(ctx, keys[name].events[0].Values)
		if err != nil {
			return nil, err
		}
	}
	return keys, nil
}

// findStored returns what a table with a primary key stores about the key of a row, or nil.
func (t *Table) findStored(ctx context.Context, row []value.Value) (*value.Row, error) {
	bucket := t.State().Bucket(t.plan.NewRouter().Route(row))
	return t.sink.FindStored(ctx, bucket, value.AppendKey(nil, t.plan.Schema.Fields, t.plan.EventKey, row))
}

func (r *replay) needsHistory(key *letterKey) bool {
	// The stored row cannot tell whether letters tie among themselves. Those of one stream are in order as they are.
	first := &r.letters[key.events[0].Origin.Stream]
	return r.plan.Rules.ArrivalShows(key.stored, key.events) || slices.ContainsFunc(key.events, func(e *value.Event) bool {
		letter := &r.letters[e.Origin.Stream]
		return letter.Source != first.Source || letter.Stream != first.Stream
	})
}

// readHistory brings the history up to the table's positions, if a key needs it. After an earlier attempt it reads only
// what is new, so that a running job need not wait long for the replay's commit.
func (r *replay) readHistory(ctx context.Context, keys map[string]*letterKey) error {
	var watched []*value.Event
	covered := r.history != nil
	for name, key := range keys {
		if r.needsHistory(key) {
			watched = append(watched, key.events[0])
			covered = covered && r.history.watches(name)
		}
	}
	if watched == nil {
		return nil
	}
	if !covered {
		r.history = newHistory(r.job, r.plan, watched)
	}
	return r.history.catchUp(ctx, r.Progress())
}

// placeKey returns the events to fold into one key, or the reason why its letters must stay.
func (r *replay) placeKey(name string, key *letterKey) ([]*value.Event, error) {
	if len(key.events) == 0 || !r.needsHistory(key) {
		return key.events, nil
	}
	line, err := r.newTimeline(name, key)
	if err != nil {
		return nil, err
	}
	unseen, why := r.unseenAfter(line.letters)
	h := partialupdate.History{Complete: r.history.isComplete(r.Progress()), Unseen: unseen}
	h.Events = line.sorted(false)
	events, err := r.plan.Rules.Backdate(key.stored, h)
	if errors.Is(err, partialupdate.ErrPastUnknown) {
		return nil, unplaced(cmp.Or(why, "the result depends on the key's other records, and those that the sources hold "+
			"do not give the stored row under this job"))
	}
	if err != nil || line.unordered == nil {
		return events, err
	}
	h.Events = line.sorted(true)
	if other, err := r.plan.Rules.Backdate(key.stored, h); err != nil || !reflect.DeepEqual(events, other) {
		return nil, unplaced(line.unordered.Place(line.unordered.Offset) +
			" has the same key, and the file has changed since, so it is unknown which came first")
	}
	return events, nil
}

// unseenAfter says whether changes that the history lacks have followed some letters, and why.
func (r *replay) unseenAfter(letters []placedLetter) (unseen partialupdate.Unseen, why string) {
	for _, letter := range letters {
		if lost := r.history.lostAfter(letter); lost != "" {
			return partialupdate.LikelyUnseen, lost
		}
		if statementCount(r.Progress()) > letter.edits {
			why = "SQL has changed the table since, and the sources do not give the stored row"
		}
		why = cmp.Or(why, r.history.doubtAfter(letter, r.Progress()))
	}
	if why != "" {
		return partialupdate.PerhapsUnseen, why
	}
	return partialupdate.NoneUnseen, ""
}
