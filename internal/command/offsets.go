package command

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.uber.org/zap"

	"merger/checkpoint"
	"merger/config"
	"merger/internal/catalog"
	"merger/internal/command/output"
	"merger/internal/paimon"
	"merger/internal/runtime"
	"merger/internal/source"
	"merger/internal/value"
	"merger/schema"
)

// This file is the command "merger offsets", which prints and resets the positions that tables have committed. A stream
// is one Kafka partition or one file, and a position is the offset or the line number from which a table will go on
// reading a stream.
//
// A table's rows are hashed into buckets. If several processes share a job, each owns some of the buckets, and the
// buckets can then have different positions.

// Reading is a table together with one source that feeds it. Each Reading has positions of its own.
type Reading struct {
	Table  *catalog.Table
	Source *config.Source
}

// Readings lists the readings of a job. It keeps only those of the named table and source; "" matches any.
func Readings(job *config.Job, tableName, sourceName string) []Reading {
	var readings []Reading
	for _, s := range job.Sources {
		if sourceName != "" && sourceName != s.Name {
			continue
		}
		for _, table := range s.Tables() {
			reading := Reading{table, s}
			// The table's name may be given without its database.
			isNamed := tableName == "" || strings.HasSuffix("."+table.Name, "."+tableName)
			if isNamed && !slices.Contains(readings, reading) {
				readings = append(readings, reading)
			}
		}
	}
	return readings
}

// latestProgress returns what a table's latest snapshot records about reading, such as its positions.
func latestProgress(ctx context.Context, table *catalog.Table) (checkpoint.Progress, error) {
	snapshot, err := table.LatestSnapshot(ctx)
	if err != nil {
		return checkpoint.Progress{}, err
	}
	return checkpoint.ProgressAt(ctx, table.Table, snapshot)
}

// View is a way to print positions.
type View uint8

const (
	// Positions prints one row for each stream, with its lag.
	Positions View = iota
	// Specific prints one row for each topic, in the syntax of Flink's option 'scan.startup.specific-offsets'.
	Specific
	// Resets prints one row for each stream that a reset has moved.
	Resets
	// Buckets is like Positions, but has separate rows for buckets that differ in their positions, or in the process
	// that owns them.
	Buckets
)

var viewFields = map[View]schema.Fields{
	Positions: paimon.ListFields("table source stream partition# offset# end# lag#"),
	Buckets:   paimon.ListFields("table source stream partition# offset# end# lag# buckets owner"),
	Specific:  paimon.ListFields("table source topic specific_offsets"),
	Resets:    paimon.ListFields("table source topic partition# from# to# time@"),
}

// Offsets prints the positions of some readings. It connects to the brokers only for a view that shows the lag.
func (r *Runner) Offsets(ctx context.Context, plan *config.Job, readings []Reading, view View) error {
	job, err := runtime.Open(plan, r.Options)
	if err != nil {
		return err
	}
	defer job.Close()
	out := output.NewPrinter(r.Out, r.Format, viewFields[view])
	for _, reading := range readings {
		rows, err := r.offsetRows(ctx, job, reading, view)
		if err != nil {
			return err
		}
		names := []value.Value{value.Text(reading.Table.Name), value.Text(reading.Source.Name)}
		for _, row := range rows {
			if err := out.Print(slices.Concat(names, row)); err != nil {
				return err
			}
		}
	}
	return out.Finish()
}

// offsetRows returns a view's rows for one reading, without the columns "table" and "source".
func (r *Runner) offsetRows(
	ctx context.Context, job *runtime.Job, reading Reading, view View,
) ([][]value.Value, error) {
	progress, err := latestProgress(ctx, reading.Table)
	if err != nil {
		return nil, err
	}
	read, started := progress.Sources[reading.Source.Name]
	switch {
	case !started:
		r.Log.Warn("the table has not read the source yet",
			zap.String("table", reading.Table.Name), zap.String("source", reading.Source.Name))
		return nil, nil
	case view == Specific && !read.IsEven():
		return nil, fmt.Errorf("no single set of offsets is right for %s: %w", reading.Table.Name, checkpoint.ErrUneven)
	case view == Specific:
		return specificRows(read.Positions), nil
	case view == Resets:
		return resetRows(progress.Resets, reading.Source.Name), nil
	}
	ends, err := job.Ends(ctx, reading.Source)
	if err != nil {
		r.Log.Warn("cannot tell the lag", zap.Error(err))
	}
	if view == Buckets {
		return bucketRows(read, ends), nil
	}
	return positionRows(read.Positions, ends), nil
}

// positionRows leaves the end and the lag null for a stream that is not in ends.
func positionRows(positions []source.Position, ends map[source.Stream]int64) [][]value.Value {
	var rows [][]value.Value
	for _, p := range positions {
		var partition, end, lag value.Value
		if p.Path == "" {
			partition = value.Int(int64(p.Partition))
		}
		if endOffset, known := ends[p.Stream]; known {
			end = value.Int(endOffset)
			lag = value.Int(endOffset - p.Offset)
		}
		rows = append(rows, []value.Value{value.Text(p.Topic + p.Path), partition, value.Int(p.Offset), end, lag})
	}
	return rows
}

func bucketRows(read checkpoint.SourceProgress, ends map[source.Stream]int64) [][]value.Value {
	var rows [][]value.Value
	for _, progress := range read.All() {
		buckets := value.Text(cmp.Or(strings.Trim(fmt.Sprint(progress.Buckets), "[]"), "all"))
		owner := value.Value{S: progress.Owner, Valid: progress.Owner != ""}
		for _, row := range positionRows(progress.Positions, ends) {
			rows = append(rows, append(row, buckets, owner))
		}
	}
	return rows
}

// specificRows leaves out the positions of files.
func specificRows(positions []source.Position) [][]value.Value {
	byTopic := map[string][]string{}
	for _, p := range positions {
		if p.Topic != "" {
			byTopic[p.Topic] = append(byTopic[p.Topic], fmt.Sprintf("partition:%d,offset:%d", p.Partition, p.Offset))
		}
	}
	var rows [][]value.Value
	for _, topic := range slices.Sorted(maps.Keys(byTopic)) {
		rows = append(rows, []value.Value{value.Text(topic), value.Text(strings.Join(byTopic[topic], ";"))})
	}
	return rows
}

func resetRows(resets []checkpoint.Reset, sourceName string) [][]value.Value {
	var rows [][]value.Value
	for _, reset := range resets {
		if reset.Source != sourceName {
			continue
		}
		for _, move := range reset.Moves {
			rows = append(rows, []value.Value{
				value.Text(move.Topic),
				value.Int(int64(move.Partition)),
				value.Int(move.From),
				value.Int(move.To),
				value.FromTime(reset.Time),
			})
		}
	}
	return rows
}

// Reset moves the positions of some readings, with one commit for each. It moves none if one of the tables has not read
// its source yet.
func (r *Runner) Reset(ctx context.Context, plan *config.Job, readings []Reading, to source.Target) error {
	for _, reading := range readings {
		progress, err := latestProgress(ctx, reading.Table)
		if err != nil {
			return err
		}
		if _, started := progress.Sources[reading.Source.Name]; !started {
			return fmt.Errorf("%s has not read the source %s yet; choose its start with "+
				"'scan.startup.mode', or name another table with --table", reading.Table.Name, reading.Source.Name)
		}
	}
	job, err := runtime.Open(plan, r.Options)
	if err != nil {
		return err
	}
	defer job.Close()
	for _, reading := range readings {
		reset, err := job.Reset(ctx, reading.Table, reading.Source, to)
		if err != nil {
			return err
		}
		for _, move := range reset.Moves {
			r.Log.Warn("moved a position, so records are skipped or merged again",
				zap.String("table", reading.Table.Name), zap.Stringer("stream", move.Stream),
				zap.Int64("from", move.From), zap.Int64("to", move.To))
		}
	}
	return nil
}
