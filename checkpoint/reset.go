package checkpoint

import (
	"context"
	"slices"
	"time"

	"merger/internal/paimon"
	"merger/internal/source"
	"merger/sink"
)

// resetsMax is how many resets a table remembers, since every snapshot repeats them.
const resetsMax = 20

// Reset records that a position was moved on request, so that records were skipped or read twice.
type Reset struct {
	Source string    `json:"source"`
	Time   time.Time `json:"time"`
	Moves  []Move    `json:"moves"`
}

// Move is one stream's part of a Reset.
type Move struct {
	source.Stream
	From int64 `json:"from"`
	To   int64 `json:"to"`
}

// Reset gives a source the positions that move returns for the present ones of each share, and returns what has changed. It takes the
// source over, so a job that is reading it stops.
func (c *Committer) Reset(ctx context.Context, name string, move func([]source.Position) ([]source.Position, error)) (Reset, error) {
	var reset Reset
	err := c.commit(ctx, paimon.Append, func(*sink.ChangeSet) (*Progress, error) {
		old := c.progress.Sources[name]
		shares := slices.Clone(old.Shares)
		if shares == nil {
			shares = old.split(1)
		}
		reset = Reset{Source: name, Time: time.Now().UTC().Truncate(time.Second)}
		for i, share := range shares {
			moved, err := move(share.Positions)
			if err != nil {
				return nil, err
			}
			reset.note(share.Positions, moved)
			shares[i].Owner, shares[i].Positions = c.token, moved
		}
		next := c.progress.clone()
		next.Lost = slices.DeleteFunc(slices.Clone(next.Lost), func(lost string) bool { return lost == name })
		if c.table.IsShared() {
			if err := c.table.NoteSource(ctx, name); err != nil {
				return nil, err
			}
		}
		next.Sources[name] = join(shares)
		if len(reset.Moves) > 0 {
			next.Resets = append(next.Resets[max(0, len(next.Resets)+1-resetsMax):], reset)
		}
		return &next, nil
	})
	return reset, err
}

func (r *Reset) note(old, moved []source.Position) {
	for _, p := range moved {
		var before source.Position
		if at := slices.IndexFunc(old, p.SameStream); at >= 0 {
			before = old[at]
		}
		if m := (Move{p.Stream, before.Offset, p.Offset}); (p.Offset != before.Offset || p.TopicID != before.TopicID) && !slices.Contains(r.Moves, m) {
			r.Moves = append(r.Moves, m)
		}
	}
}
