package runtime

import (
	"context"
	"maps"
	"math/bits"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"merger/config"
	"merger/internal/catalog/deadletter"
	"merger/internal/exec/current"
	"merger/internal/paimon"
	"merger/internal/plan"
	"merger/internal/runtime/status"
)

// The status board holds what the job's HTTP server shows. An event is a row bound for a table. A sequence group is a
// set of columns that are updated together, in the order of a sequence column. A dead letter is a bad record that is
// stored in a separate table. Each commit lists the dead letters that it adds or removes in an outbox file, which is
// then delivered to that table.

// excerptBytesMax bounds each text of a dead letter on the status board.
const excerptBytesMax = 300

// describe fills in the key and the sequence groups of the table's entry on the status board, and returns the entry.
func (w *writer) describe(shown *status.TableStatus) *status.TableStatus {
	groups := []*status.ColumnGroup{}
	for _, sequenceGroup := range w.table.Rules.SequenceGroups() {
		if len(sequenceGroup.Columns) == 0 {
			continue
		}
		group := shown.Group(sequenceGroup.Name)
		group.Ordered = sequenceGroup.Ordered
		group.Sources = w.sourcesFilling(sequenceGroup.Columns)
		group.Columns = nil
		for _, column := range sequenceGroup.Columns {
			group.Columns = append(group.Columns, w.table.Schema.Fields[column].Name)
		}
		groups = append(groups, group)
	}
	shown.Key = append([]string{}, w.table.Key...)
	shown.Groups = groups
	shown.Written = time.UnixMilli(w.sink.State().Snapshot.TimeMillis)
	return shown
}

// sourcesFilling returns the names of the sources that fill any of some columns of the table.
func (w *writer) sourcesFilling(columns []int) []string {
	location := w.table.Location()
	isAmongColumns := func(output plan.Output) bool { return slices.Contains(columns, output.Column) }
	fills := func(feed *config.Feed) bool {
		return slices.ContainsFunc(feed.Outputs, isAmongColumns) && feed.Table.Location() == location
	}
	var scanned []*config.Source
	for _, query := range w.job.plan.QueriesInto(w.table) {
		if slices.ContainsFunc(query.Columns, func(column int) bool { return slices.Contains(columns, column) }) {
			scanned = append(scanned, query.Sources...)
		}
	}
	names := []string{}
	for _, in := range w.inputs {
		if slices.ContainsFunc(in.plan.Feeds, fills) || slices.Contains(scanned, in.plan) {
			names = append(names, in.plan.Name)
		}
	}
	return names
}

func (w *writer) reportCommit(events int64, started time.Time) {
	w.job.options.Board.Committed(w.table.Name, status.Checkpoint{
		Snapshot: w.sink.State().Snapshot.ID,
		Time:     time.Now(),
		Events:   events,
		Seconds:  time.Since(started).Seconds(),
	})
}

// report tells the status board what the table is like now.
func (w *writer) report(ctx context.Context) {
	board := w.job.options.Board
	if board == nil {
		return
	}
	changes := w.unreportedDeadLetters(ctx)
	deadLetterCount := w.countDeadLetters(ctx)
	state := w.sink.State()
	rows, levels := countRowsAndFiles(state)
	debtBytes := w.sink.DebtBytes()
	stateBytes := w.stateBytes(ctx)
	board.Update(func(s *status.Status) {
		shown := s.Table(w.table.Name)
		shown.Snapshot = state.Snapshot.ID
		shown.Written = time.UnixMilli(state.Snapshot.TimeMillis)
		shown.Rows = rows
		shown.Levels = levels
		shown.DeadLetters = deadLetterCount
		shown.DebtBytes = debtBytes
		shown.StateBytes = stateBytes
		shown.Instances = w.instances()
		for i := range changes {
			shown.LatestDeadLetters = applyDeadLetterChange(shown.LatestDeadLetters, &changes[i])
		}
		shown.LatestDeadLetters = shown.LatestDeadLetters[:min(int64(len(shown.LatestDeadLetters)), deadLetterCount)]
	})
}

// stateBytes returns the size of the table's durable states, by the name of their stage.
func (w *writer) stateBytes(ctx context.Context) map[string]int64 {
	sizes := map[string]int64{}
	states, err := w.sink.States(ctx)
	if err != nil {
		return sizes // The next commit would meet the same error.
	}
	for _, name := range states.Names() {
		if stage := current.StageOf(name); stage != "" {
			sizes[stage] += states.Size(name)
		}
	}
	return sizes
}

func (w *writer) countDeadLetters(ctx context.Context) int64 {
	deadLetters := w.sink.DeadLetters()
	if deadLetters == nil {
		return 0
	}
	// A DELETE may have removed some dead letters.
	if time.Since(w.deadLettersReadAt) > askInterval {
		w.deadLettersReadAt = time.Now()
		_ = deadLetters.Follow(ctx) // The next delivery of dead letters would meet the same error.
	}
	count, _ := countRowsAndFiles(deadLetters.State())
	return count
}

// reportTally passes on what the last commit has counted for each sequence group.
func (w *writer) reportTally() {
	tally := w.sink.TakeTally()
	for i, sequenceGroup := range w.table.Rules.SequenceGroups()[:len(tally)] {
		if !sequenceGroup.Ordered || len(sequenceGroup.Columns) == 0 {
			continue
		}
		name := sequenceGroup.Name
		counts := tally[i]
		w.job.options.Board.Update(func(s *status.Status) {
			shown := s.Table(w.table.Name).Group(name)
			shown.Events += counts.Events
			shown.Late += counts.Late
			shown.Unsequenced += counts.Unsequenced
		})
		before := w.unsequenced[name]
		w.unsequenced[name] += counts.Unsequenced
		if hasDoubled(before, w.unsequenced[name]) {
			w.log.Warn("left out the values of events whose sequence is null; "+
				"to keep them, fill the sequence with COALESCE",
				zap.String("sequence", name), zap.Int64("events", w.unsequenced[name]))
		}
	}
}

// hasDoubled reports whether a count has reached another power of two. Logging only then keeps the log short.
func hasDoubled(before, now int64) bool { return bits.Len64(uint64(now)) > bits.Len64(uint64(before)) }

// logUnsequenced logs, for each sequence group, how many events had their values for its columns ignored since the job
// started, because the sequence column was null.
func (w *writer) logUnsequenced() {
	for _, name := range slices.Sorted(maps.Keys(w.unsequenced)) {
		if count := w.unsequenced[name]; count > 0 {
			w.log.Info("events with a null sequence in this run",
				zap.String("sequence", name), zap.Int64("events", count))
		}
	}
}

// countRowsAndFiles returns the number of a table's rows that are not marked as deleted, and its files by LSM level.
func countRowsAndFiles(state *paimon.State) (rows int64, levels []status.Level) {
	byLevel := map[int32]status.Level{}
	for _, bucket := range state.Buckets() {
		rows += bucket.VisibleRows()
		for _, file := range bucket.Files {
			level := byLevel[file.Level]
			level.Level = file.Level
			level.Files++
			level.Bytes += file.Size
			byLevel[file.Level] = level
		}
	}
	levels = []status.Level{}
	for _, number := range slices.Sorted(maps.Keys(byLevel)) {
		levels = append(levels, byLevel[number])
	}
	return rows, levels
}

// unreportedDeadLetters returns the additions and removals in the table's latest outbox file, unless it has returned
// them before. The file may be another writer's, such as that of merger replay, which applies dead letters again.
// Errors are dropped, since the next commit would meet them again.
func (w *writer) unreportedDeadLetters(ctx context.Context) []deadletter.OutboxEntry {
	outbox := w.sink.Progress().Outbox()
	if outbox == w.reportedOutbox {
		return nil
	}
	if err := w.sink.DeliverPending(ctx); err != nil {
		return nil
	}
	changes, err := paimon.ReadOutbox(ctx, w.table.Table, outbox, deadletter.Parse)
	if err == nil {
		w.reportedOutbox = outbox
	}
	return changes
}

// applyDeadLetterChange adds or removes one dead letter in the board's list of the latest ones.
func applyDeadLetterChange(shown []status.DeadLetter, change *deadletter.OutboxEntry) []status.DeadLetter {
	place := change.Place(change.Offset)
	if change.Stage == deadletter.Row {
		place = "row " + change.Topic
	}
	isSameRecord := func(l status.DeadLetter) bool { return l.Source == change.Source && l.Record == place }
	shown = slices.DeleteFunc(shown, isSameRecord)
	if change.Removed {
		return shown
	}
	added := status.DeadLetter{
		Source: change.Source,
		Record: place,
		Stage:  string(change.Stage),
		Reason: excerpt(change.Reason),
		Value:  excerpt(string(change.Value)),
	}
	return slices.Insert(shown[:min(len(shown), status.DeadLettersMax-1)], 0, added)
}

// excerpt returns the start of a text as valid UTF-8, in memory of its own.
func excerpt(text string) string {
	if len(text) > excerptBytesMax {
		text = text[:excerptBytesMax] + "…"
	}
	return strings.Clone(strings.ToValidUTF8(text, "\ufffd"))
}

// instances lists the instances of a group (processes that share the job) that own the table's buckets, in the order of
// their first buckets.
func (w *writer) instances() []status.Instance {
	instances := []status.Instance{}
	if w.job.options.Assignment == nil {
		return instances
	}
	indexOfOwner := map[string]int{}
	for bucket := range int32(w.sink.Buckets()) {
		owner, behind := w.bucketOwner(bucket)
		index, isListed := indexOfOwner[owner]
		if !isListed {
			index = len(instances)
			indexOfOwner[owner] = index
			instances = append(instances, status.Instance{Name: instanceName(owner), Self: owner == w.sink.Token()})
		}
		instances[index].Buckets = append(instances[index].Buckets, bucket)
		instances[index].Behind = max(instances[index].Behind, behind)
	}
	return instances
}

// bucketOwner returns a bucket's owner token, which identifies the process that writes the bucket, and by how many
// offsets the bucket is behind the furthest buckets.
func (w *writer) bucketOwner(bucket int32) (token string, behind int64) {
	for _, in := range w.inputs {
		stored := w.sink.Progress().Sources[in.plan.Name]
		own := stored.Of(bucket)
		token = own.Owner
		for i, furthest := range stored.Furthest() {
			behind += furthest.Offset - own.Positions[i].Offset
		}
	}
	return token, behind
}

// instanceName returns the middle of an owner token of the form "group/host:pid/random".
func instanceName(token string) string {
	if parts := strings.Split(token, "/"); len(parts) == 3 {
		return parts[1]
	}
	return "unclaimed"
}
