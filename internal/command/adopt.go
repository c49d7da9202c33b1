package command

import (
	"context"
	"errors"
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

// Adoption fills a job's table from another.
type Adoption struct {
	*adopt.Fit
	Table *catalog.Table
	// Offsets holds, by source, those that the user has given.
	Offsets map[string]*source.Target
	// Confirm is asked about those that come from a consumer group.
	Confirm func(offsets string) error
}

// Adopt commits the rows and the positions in one snapshot, and says what it could not know. It first makes the plan's
// changes of the catalog, unless something is amiss.
func (r *Runner) Adopt(ctx context.Context, plan *config.Plan, a Adoption) error {
	if state, err := a.Table.LoadLatest(ctx); err != nil {
		return err
	} else if state.Snapshot != nil {
		return fmt.Errorf("%s has been written already; DROP it, or give the job a new table", a.Table.Location())
	}
	positions, err := r.adoptedPositions(ctx, plan.Job, a)
	if err != nil {
		return err
	}
	if err := r.steps(ctx, slices.DeleteFunc(slices.Clone(plan.Before), func(step config.Step) bool {
		change, is := step.(*config.Change)
		return !is || change.Drops != ""
	})); err != nil {
		return err
	}
	var rows int64
	err = r.write(ctx, a.Table, func(table *runtime.Table) (err error) {
		events := table.NewSorter()
		defer events.Release()
		rows, err = a.Read(ctx, events)
		if err != nil {
			return err
		} else if err := a.CheckStill(ctx); err != nil {
			return err
		}
		return table.Write(ctx, sink.Batch{Checkpoint: checkpoint.Checkpoint{Positions: positions, Adopts: a.Name()}, Events: &events.Buffer})
	})
	if err != nil {
		return err
	}
	_, err = io.WriteString(r.Out, output.Printable(a.report(plan, rows, positions)))
	return err
}

func (r *Runner) adoptedPositions(ctx context.Context, plan *config.Job, a Adoption) (map[string][]source.Position, error) {
	job, err := runtime.Open(plan, r.Options)
	if err != nil {
		return nil, err
	}
	defer job.Close()
	positions := map[string][]source.Position{}
	asked := ""
	for _, reading := range Readings(plan, "", "") {
		var group string
		if name := reading.Source.Name; reading.Table != a.Table {
			continue
		} else if positions[name], group, err = job.Begin(ctx, reading.Source, a.Offsets[name]); err != nil {
			return nil, err
		} else if group != "" {
			asked += fmt.Sprintf("  %s, in the group %s: %s\n", name, group, spellPositions(positions[name]))
		}
	}
	if asked != "" {
		err = a.Confirm(output.Printable(asked))
	}
	return positions, errors.Join(err, ctx.Err())
}

func spellPositions(positions []source.Position) string {
	var topics []string
	for _, row := range specificRows(positions) {
		topics = append(topics, "topic "+row[0].S+" at "+row[1].S)
	}
	if topics == nil {
		return output.Count(int64(len(positions)), "file")
	}
	return strings.Join(topics, ", ")
}

func (a Adoption) report(plan *config.Plan, rows int64, positions map[string][]source.Position) string {
	text := fmt.Sprintf("%s has the %s of %s, which is unchanged.\n\nThe job goes on from\n", a.Table.Name, output.Count(rows, "row"), a.Name())
	for _, name := range slices.Sorted(maps.Keys(positions)) {
		text += fmt.Sprintf("  %s: %s\n", name, spellPositions(positions[name]))
	}
	unknown := append([]string{"which records the rows hold. If the offsets are too low, sums count some twice; if too high, some are lost"}, a.Table.Rules.UnknownToPaimon()...)
	text += "\nPaimon has not stored, so merger cannot know\n  " + strings.Join(unknown, "\n  ") + "\n"
	text += "\nOlder snapshots, tags and consumers stay with the original, and merger verify cannot recompute this table.\n"
	if keys := a.OtherRules(); keys != nil {
		text += "From now on it merges by other rules than the original: " + strings.Join(keys, ", ") + ".\n"
	}
	if len(config.InsertsOfValues(slices.Concat(plan.Before, plan.After), a.Table)) > 0 {
		text += "The job's INSERT … VALUES will be applied at its first run; take it out if the original has those rows.\n"
	}
	return text
}
