package runtime

import (
	"cmp"
	"context"
	"maps"
	"math/bits"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"merger/config"
	"merger/internal/catalog/deadletter"
	"merger/internal/paimon"
	"merger/internal/runtime/status"
)

// excerptBytesMax bounds each text of a dead letter on the board.
const excerptBytesMax = 300

// describeTables returns the board's entries for some writers, with the groups that they have now.
func describeTables(s *status.Status, writers []*writer) (tables []*status.Table) {
	for _, w := range writers {
		t := s.Table(w.plan.Name)
		groups := []*status.Group{}
		for _, described := range w.plan.Rules.Groups() {
			if len(described.Columns) == 0 {
				continue
			}
			g := t.Group(described.Name)
			g.Columns = nil
			g.Sources = []string{}
			g.Ordered = described.Ordered
			for _, column := range described.Columns {
				g.Columns = append(g.Columns, w.plan.Schema.Fields[column].Name)
			}
			for _, source := range w.job.plan.Sources {
				if slices.ContainsFunc(source.Feeds, func(f *config.Feed) bool {
					return f.Table == w.plan && slices.ContainsFunc(f.Outputs, func(o config.Output) bool { return slices.Contains(described.Columns, o.Column) })
				}) {
					g.Sources = append(g.Sources, source.Name)
				}
			}
			groups = append(groups, g)
		}
		t.Key, t.Groups, t.Written, tables = append([]string{}, w.plan.Key...), groups, time.UnixMilli(w.State().Snapshot.TimeMillis), append(tables, t)
	}
	return tables
}

func (w *writer) reportCommit(events int64, started time.Time) {
	w.job.options.Board.Committed(w.plan.Name, status.Checkpoint{
		Snapshot: w.State().Snapshot.ID, Time: time.Now(), Events: events, Seconds: time.Since(started).Seconds(),
	})
}

// report tells the board what the table is like now.
func (w *writer) report(ctx context.Context) {
	board := w.job.options.Board
	state := w.State()
	if board == nil {
		return
	}
	changes := w.newLetters(ctx)
	rows, levels := survey(state)
	var letters, debtBytes int64
	if w.letters != nil {
		if time.Since(w.lettersSeen) > askInterval {
			// A DELETE may have given some up. Delivery meets any trouble again.
			w.lettersSeen = time.Now()
			_ = w.letters.Follow(ctx)
		}
		letters, _ = survey(w.letters.State())
	}
	if w.sink != nil {
		debtBytes = w.sink.DebtBytes(state)
	}
	board.Update(func(s *status.Status) {
		t := s.Table(w.plan.Name)
		t.Snapshot = state.Snapshot.ID
		t.Written = time.UnixMilli(state.Snapshot.TimeMillis)
		t.Rows = rows
		t.Levels = levels
		t.DeadLetters = letters
		t.DebtBytes = debtBytes
		t.Instances = w.instances()
		for i := range changes {
			t.Letters = withLetter(t.Letters, &changes[i])
		}
		t.Letters = t.Letters[:min(int64(len(t.Letters)), letters)]
	})
}

// reportTally passes on what the last commit has counted for each group of columns.
func (w *writer) reportTally() {
	tally := w.takeTally()
	for i, group := range w.plan.Rules.Groups()[:len(tally)] {
		if !group.Ordered || len(group.Columns) == 0 {
			continue
		}
		counts := tally[i]
		w.job.options.Board.Update(func(s *status.Status) {
			shown := s.Table(w.plan.Name).Group(group.Name)
			shown.Events += counts.Events
			shown.Late += counts.Late
			shown.Unsequenced += counts.Unsequenced
		})
		before := w.unsequenced[group.Name]
		w.unsequenced[group.Name] += counts.Unsequenced
		if hasDoubled(before, w.unsequenced[group.Name]) {
			w.warnOfUnsequenced(group.Name)
		}
	}
}

// hasDoubled reports whether a count has reached another power of two. Logging only then keeps a log short.
func hasDoubled(before, now int64) bool { return bits.Len64(uint64(now)) > bits.Len64(uint64(before)) }

func (w *writer) warnOfUnsequenced(sequence string) {
	w.log.Warn("left out the values of events whose sequence is null; to keep them, fill the sequence with COALESCE",
		zap.String("sequence", sequence), zap.Int64("events", w.unsequenced[sequence]))
}

// logUnsequenced gives the run's final counts.
func (w *writer) logUnsequenced() {
	for _, sequence := range slices.Sorted(maps.Keys(w.unsequenced)) {
		if count := w.unsequenced[sequence]; count > 0 {
			w.log.Info("events with a null sequence in this run", zap.String("sequence", sequence), zap.Int64("events", count))
		}
	}
}

func survey(state *paimon.State) (rows int64, levels []status.Level) {
	byLevel := map[int32]status.Level{}
	for _, bucket := range state.Buckets() {
		rows += bucket.VisibleRows()
		for _, f := range bucket.Files {
			l := byLevel[f.Level]
			byLevel[f.Level] = status.Level{Level: f.Level, Files: l.Files + 1, Bytes: l.Bytes + f.Size}
		}
	}
	levels = []status.Level{}
	for _, level := range slices.Sorted(maps.Keys(byLevel)) {
		levels = append(levels, byLevel[level])
	}
	return rows, levels
}

// newLetters returns what the table's latest outbox file does, once. Any writer's will do, such as a replay's.
func (w *writer) newLetters(ctx context.Context) []deadletter.Change {
	outbox := w.Progress().Outbox()
	if outbox == w.reported || w.DeliverPending(ctx) != nil {
		return nil // The next commit meets any trouble again.
	}
	changes, err := paimon.ReadOutbox(ctx, w.plan.Table, outbox, deadletter.Parse)
	if err == nil {
		w.reported = outbox
	}
	return changes
}

func withLetter(letters []status.Letter, c *deadletter.Change) []status.Letter {
	place := c.Place(c.Offset)
	letters = slices.DeleteFunc(letters, func(l status.Letter) bool { return l.Source == c.Source && l.Record == place })
	if c.Removed {
		return letters
	}
	excerpt := func(text string) string {
		if len(text) > excerptBytesMax {
			text = text[:excerptBytesMax] + "…"
		}
		return strings.Clone(strings.ToValidUTF8(text, "\ufffd"))
	}
	letter := status.Letter{Source: c.Source, Record: place, Stage: string(c.Stage), Reason: excerpt(c.Reason), Value: excerpt(string(c.Value))}
	return slices.Insert(letters[:min(len(letters), status.LettersMax-1)], 0, letter)
}

// instances lists those that have the table's buckets for the job's sources.
func (w *writer) instances() []status.Instance {
	byOwner := map[string]status.Instance{}
	for bucket := int32(0); w.job.options.Part != nil && int(bucket) < w.Buckets(); bucket++ {
		var owner string
		var behind int64
		for _, in := range w.job.inputs {
			if s := w.Progress().Sources[in.plan.Name]; in.feeds(w.plan.Location()) {
				owner = s.Of(bucket).Owner
				for i, p := range s.Furthest() {
					behind += p.Offset - s.Of(bucket).Positions[i].Offset
				}
			}
		}
		known := byOwner[owner]
		name := "unclaimed"
		if parts := strings.Split(owner, "/"); len(parts) == 3 {
			name = parts[1]
		}
		byOwner[owner] = status.Instance{Name: name, Buckets: append(known.Buckets, bucket), Self: owner == w.Token(), Behind: max(behind, known.Behind)}
	}
	return append([]status.Instance{}, slices.SortedFunc(maps.Values(byOwner), func(a, b status.Instance) int { return cmp.Compare(a.Buckets[0], b.Buckets[0]) })...)
}
