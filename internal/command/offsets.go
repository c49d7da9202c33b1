package command

import (
	"cmp"
	"context"
	"errors"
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

// Reading is one table's reading of one source.
type Reading struct {
	Table  *catalog.Table
	Source *config.Source
}

// Readings lists those of a job. A name that is not "" keeps only its table or its source.
func Readings(job *config.Job, table, source string) (readings []Reading) {
	for _, s := range job.Sources {
		for _, feed := range s.Feeds {
			r := Reading{feed.Table, s}
			if (source == "" || source == s.Name) && (table == "" || strings.HasSuffix("."+r.Table.Name, "."+table)) && !slices.Contains(readings, r) {
				readings = append(readings, r)
			}
		}
	}
	return readings
}

// latestProgress fails if another engine wrote the table last.
func latestProgress(ctx context.Context, table *catalog.Table) (checkpoint.Progress, error) {
	snapshot, err := table.LatestSnapshot(ctx)
	if err != nil {
		return checkpoint.Progress{}, err
	}
	return checkpoint.ProgressAt(ctx, table.Table, snapshot)
}

// View is a way to show offsets.
type View uint8

// The views.
const (
	// Positions has a row per stream, with its lag.
	Positions View = iota
	// Specific has a row per topic, spelt as Flink's specific-offsets.
	Specific
	// Resets has a row per stream that a reset has moved.
	Resets
	// Buckets is Positions with a row for each share of a group.
	Buckets
)

var viewFields = map[View]schema.Fields{
	Positions: paimon.ListFields("table source stream partition# offset# end# lag#"),
	Buckets:   paimon.ListFields("table source stream partition# offset# end# lag# buckets owner"),
	Specific:  paimon.ListFields("table source topic specific_offsets"),
	Resets:    paimon.ListFields("table source topic partition# from# to# time@"),
}

// Offsets prints what tables have committed. Only the views with a lag ask the brokers.
func (r *Runner) Offsets(ctx context.Context, plan *config.Job, readings []Reading, view View) error {
	job, err := runtime.Open(plan, r.Options)
	if err != nil {
		return err
	}
	defer job.Close()
	out := output.NewPrinter(r.Out, r.Format, viewFields[view])
	for _, reading := range readings {
		progress, err := latestProgress(ctx, reading.Table)
		if err != nil {
			return err
		}
		stored, started := progress.Sources[reading.Source.Name]
		if !started {
			r.Log.Warn("the table has not read the source yet", zap.String("table", reading.Table.Name), zap.String("source", reading.Source.Name))
			continue
		}
		var rows [][]value.Value
		switch view {
		case Specific:
			rows = specificRows(stored.Positions)
			if !stored.IsEven() {
				return fmt.Errorf("no offsets hold for all of %s: %w", reading.Table.Name, checkpoint.ErrUneven)
			}
		case Resets:
			rows = resetRows(progress.Resets, reading.Source.Name)
		default:
			ends, err := job.Ends(ctx, reading.Source)
			if err != nil {
				r.Log.Warn("cannot tell the lag", zap.Error(err))
			}
			rows = positionRows(stored.Positions, ends)
			if view == Buckets {
				rows = shareRows(stored, ends)
			}
		}
		for _, row := range rows {
			if err := out.Print(append([]value.Value{value.Text(reading.Table.Name), value.Text(reading.Source.Name)}, row...)); err != nil {
				return err
			}
		}
	}
	return out.Finish()
}

func positionRows(positions []source.Position, ends map[source.Stream]int64) (rows [][]value.Value) {
	for _, p := range positions {
		row := []value.Value{value.Text(p.Topic + p.Path), {N: int64(p.Partition), Valid: p.Path == ""}, value.Int(p.Offset), {}, {}}
		if end, known := ends[p.Stream]; known {
			row[3], row[4] = value.Int(end), value.Int(end-p.Offset)
		}
		rows = append(rows, row)
	}
	return rows
}

func shareRows(stored checkpoint.SourceProgress, ends map[source.Stream]int64) (rows [][]value.Value) {
	shares := stored.Shares
	if shares == nil {
		shares = append(shares, stored.Of(0))
	}
	for _, share := range shares {
		buckets := cmp.Or(strings.Trim(fmt.Sprint(share.Buckets), "[]"), "all")
		for _, row := range positionRows(share.Positions, ends) {
			rows = append(rows, append(row, value.Text(buckets), value.Value{S: share.Owner, Valid: share.Owner != ""}))
		}
	}
	return rows
}

func specificRows(positions []source.Position) (rows [][]value.Value) {
	byTopic := map[string][]string{}
	for _, p := range positions {
		byTopic[p.Topic] = append(byTopic[p.Topic], fmt.Sprintf("partition:%d,offset:%d", p.Partition, p.Offset))
	}
	delete(byTopic, "")
	for _, topic := range slices.Sorted(maps.Keys(byTopic)) {
		rows = append(rows, []value.Value{value.Text(topic), value.Text(strings.Join(byTopic[topic], ";"))})
	}
	return rows
}

func resetRows(resets []checkpoint.Reset, name string) (rows [][]value.Value) {
	for _, reset := range resets {
		for _, m := range reset.Moves {
			if reset.Source == name {
				rows = append(rows, []value.Value{
					value.Text(m.Topic), value.Int(int64(m.Partition)), value.Int(m.From), value.Int(m.To), value.FromTime(reset.Time),
				})
			}
		}
	}
	return rows
}

// Reset moves the positions of readings, each in a snapshot of its own.
func (r *Runner) Reset(ctx context.Context, plan *config.Job, readings []Reading, to source.Target) error {
	for _, reading := range readings {
		progress, err := latestProgress(ctx, reading.Table)
		if _, started := progress.Sources[reading.Source.Name]; !started {
			return errors.Join(err, fmt.Errorf("%s has not read the source %s yet; choose its start with 'scan.startup.mode', "+
				"or name another table with --table", reading.Table.Name, reading.Source.Name))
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
		for _, m := range reset.Moves {
			r.Log.Warn("moved a position, so records are skipped or merged again", zap.String("table", reading.Table.Name),
				zap.Stringer("stream", m.Stream), zap.Int64("from", m.From), zap.Int64("to", m.To))
		}
	}
	return nil
}
