package checkpoint

import (
	"context"
	"slices"
	"time"

	"merger/internal/source"
)

// resetsMax is how many resets a table remembers. The list is bounded because every snapshot repeats it.
const resetsMax = 20

// Reset records that a user has moved a source's positions (its offset in each stream, which is a Kafka partition or a
// file), so that records were skipped or read twice.
type Reset struct {
	Source string    `json:"source"`
	Time   time.Time `json:"time"`
	Moves  []Move    `json:"moves"`
}

// Move records how a Reset has changed the offset of one stream.
type Move struct {
	source.Stream
	From int64 `json:"from"`
	To   int64 `json:"to"`
}

// Reset replaces a source's positions with those that move returns for them. If the table's buckets differ in their
// positions or their owners, move is called for each such set of buckets. Reset makes this writer the source's owner,
// so a job that is reading the source can commit no more, and stops.
func (c *Committer) Reset(
	ctx context.Context, name string, move func([]source.Position) ([]source.Position, error),
) (Reset, error) {
	var reset Reset
	err := c.Commit(ctx, Checkpoint{Maintains: true}, PrepareFunc(func(ctx context.Context, attempt *Attempt) error {
		next := &attempt.Progress
		reset = Reset{Source: name, Time: time.Now().UTC().Truncate(time.Second)}
		all := slices.Clone(next.Sources[name].All())
		for i, buckets := range all {
			moved, err := move(buckets.Positions)
			if err != nil {
				return err
			}
			reset.addMoves(buckets.Positions, moved)
			all[i].Owner = c.token
			all[i].Positions = moved
		}
		if c.table.Layout.AllowsOtherEngines {
			if err := c.table.RecordSource(ctx, name); err != nil {
				return err
			}
		}
		next.Sources[name] = join(all)
		next.Lost = without(next.Lost, name)
		if len(reset.Moves) > 0 {
			kept := next.Resets[max(0, len(next.Resets)+1-resetsMax):]
			next.Resets = append(slices.Clip(kept), reset)
		}
		attempt.Required = true
		return nil
	}))
	return reset, err
}

// addMoves records each stream whose position differs between before and after.
func (r *Reset) addMoves(before, after []source.Position) {
	for _, to := range after {
		var from source.Position
		if at := slices.IndexFunc(before, to.SameStream); at >= 0 {
			from = before[at]
		}
		move := Move{to.Stream, from.Offset, to.Offset}
		differs := to.Offset != from.Offset || to.TopicID != from.TopicID
		if differs && !slices.Contains(r.Moves, move) {
			r.Moves = append(r.Moves, move)
		}
	}
}
