package command

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"merger/checkpoint"
	"merger/config"
	"merger/internal/catalog"
	"merger/internal/command/adopt"
	"merger/internal/command/output"
	"merger/internal/runtime"
	"merger/internal/source"
	"merger/sink"
)

// Adoption is a request to fill a job's new table with the rows of an original table, which another engine has written.
type Adoption struct {
	// Fit reads the original's rows as rows of the new table.
	*adopt.Fit
	// Table is the new table.
	Table *catalog.Table
	// Offsets holds, by source name, the offsets that the user has given for the job to continue from.
	Offsets map[string]*source.Target
	// Confirm asks the user to accept offsets that have been taken from a consumer group.
	Confirm func(offsets string) error
}

// Adopt fills the new table, and prints a report. One snapshot commits the original's rows together with the positions
// (Kafka offsets, or line numbers in files) from which the job will read its sources. Adopt creates the tables of the
// plan only after it has found those positions, and the user has confirmed any that need it.
func (r *Runner) Adopt(ctx context.Context, plan *config.Plan, a Adoption) error {
	state, err := a.Table.LoadLatest(ctx)
	if err != nil {
		return err
	}
	if state.Snapshot != nil {
		return fmt.Errorf("%s has been written already; DROP it, or give the job a new table", a.Table.Location())
	}
	positions, err := r.adoptedPositions(ctx, plan.Job, a)
	if err != nil {
		return err
	}
	if err := r.steps(ctx, definitionsOnly(plan.Before)); err != nil {
		return err
	}
	var rows int64
	err = r.write(ctx, a.Table, func(table *sink.Sink) (err error) {
		events := table.NewSorter()
		defer events.Release()
		rows, err = a.Read(ctx, events)
		if err != nil {
			return err
		}
		if err := a.CheckUnchanged(ctx); err != nil {
			return err
		}
		cp := checkpoint.Checkpoint{Positions: positions, Adopts: a.Name()}
		return table.Write(ctx, sink.Batch{Checkpoint: cp, Events: &events.Buffer})
	})
	if err != nil {
		return err
	}
	_, err = io.WriteString(r.Out, output.Printable(a.report(plan, rows, positions)))
	return err
}

// definitionsOnly returns the steps that create or alter something in the catalog.
func definitionsOnly(steps []config.Step) []config.Step {
	return slices.DeleteFunc(slices.Clone(steps), func(step config.Step) bool {
		change, isCatalogChange := step.(*config.CatalogChange)
		return !isCatalogChange || change.Drops != ""
	})
}

// adoptedPositions returns, by source name, the positions from which the job will go on.
func (r *Runner) adoptedPositions(
	ctx context.Context, plan *config.Job, a Adoption,
) (map[string][]source.Position, error) {
	job, err := runtime.Open(plan, r.Options)
	if err != nil {
		return nil, err
	}
	defer job.Close()
	positions := map[string][]source.Position{}
	toConfirm := ""
	for _, reading := range Readings(plan, "", "") {
		if reading.Table != a.Table {
			continue
		}
		name := reading.Source.Name
		starts, consumerGroup, err := job.Begin(ctx, reading.Source, a.Offsets[name])
		if err != nil {
			return nil, err
		}
		positions[name] = starts
		if consumerGroup != "" {
			toConfirm += fmt.Sprintf("  %s, in the group %s: %s\n", name, consumerGroup, formatPositions(starts))
		}
	}
	if toConfirm != "" {
		if err := a.Confirm(output.Printable(toConfirm)); err != nil {
			return nil, err
		}
	}
	return positions, ctx.Err()
}

func formatPositions(positions []source.Position) string {
	var topics []string
	for _, row := range specificRows(positions) {
		topics = append(topics, "topic "+row[0].S+" at "+row[1].S)
	}
	if topics == nil {
		return output.Count(int64(len(positions)), "file")
	}
	return strings.Join(topics, ", ")
}

// report says what has been adopted, and what merger could not learn from the original.
func (a Adoption) report(plan *config.Plan, rows int64, positions map[string][]source.Position) string {
	text := fmt.Sprintf("%s has the %s of %s, which is unchanged.\n", a.Table.Name, output.Count(rows, "row"), a.Name())
	text += "\nThe job goes on from\n"
	for _, name := range slices.Sorted(maps.Keys(positions)) {
		text += fmt.Sprintf("  %s: %s\n", name, formatPositions(positions[name]))
	}
	text += "\nThe original table does not record the following, so merger cannot know\n"
	text += "  which records the rows hold. If the offsets are too low, sums count some records twice; if too high, " +
		"some records are lost\n"
	for _, unknown := range a.Table.Rules.UnknownToPaimon() {
		text += "  " + unknown + "\n"
	}
	text += "\nOlder snapshots, tags and consumers stay with the original, " +
		"and merger verify cannot recompute this table.\n"
	if options := a.DifferingMergeOptions(); options != nil {
		text += "From now on the new table merges by other rules than the " +
			"original: " + strings.Join(options, ", ") + ".\n"
	}
	if len(config.InsertsOfValues(slices.Concat(plan.Before, plan.After), a.Table)) > 0 {
		text += "The job's INSERT … VALUES will be applied at its first run; " +
			"take it out if the original has those rows.\n"
	}
	return text
}
