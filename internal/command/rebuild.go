package command

import (
	"context"
	"slices"

	"merger/config"
	"merger/internal/catalog"
	"merger/internal/command/rebuild"
	"merger/internal/plan"
	"merger/internal/runtime"
)

// rebuilder returns what computes anew those tables of a script's job whose queries have changed.
func (r *Runner) rebuilder(script *config.Plan, options runtime.Options) *rebuild.Rebuilder {
	return &rebuild.Rebuilder{
		Request:  r.Rebuild,
		Options:  options,
		Plan:     script,
		RunSteps: r.stepsWith,
		Watch:    r.Watch,
		HasOtherRows: func(ctx context.Context, table *catalog.Table, recorded []string) (bool, error) {
			return r.hasOtherRows(ctx, script, table, recorded)
		},
	}
}

// stepsWith runs statements under other options, and does not record them in their tables.
func (r *Runner) stepsWith(ctx context.Context, options runtime.Options, steps []config.Step) error {
	runner := *r
	runner.Options = options
	runner.Restartable = false
	return runner.steps(ctx, steps)
}

// hasOtherRows is rebuild.Rebuilder.HasOtherRows.
func (r *Runner) hasOtherRows(
	ctx context.Context, script *config.Plan, table *catalog.Table, recorded []string,
) (bool, error) {
	steps := slices.Concat(script.Before, script.After)
	inserts := config.InsertsOfValues(steps, table)
	// A statement that updates or removes rows is counted in checkpoint.Progress.Edits, if it has had an effect.
	isAccountedFor := func(identity string) bool {
		return slices.ContainsFunc(steps, func(step config.Step) bool {
			change, isDataChange := step.(*config.DataChange)
			if !isDataChange || change.Identity != identity {
				return false
			}
			insert, isInsert := change.Root.(*plan.Insert)
			return !isInsert || insert.IsOfValues() || insert.Overwrite != nil
		})
	}
	unknown := slices.DeleteFunc(slices.Clone(recorded), isAccountedFor)
	if len(unknown) == 0 || len(inserts) == 0 {
		return len(unknown) > 0, nil
	}
	// An INSERT … VALUES to which the user has added rows has got a new identity, and still has its former rows.
	for _, identity := range unknown {
		if exists, err := receiptOf(table, identity).Exists(ctx); !exists {
			return true, err
		}
	}
	spare, err := r.countSpareRows(ctx, inserts[0], recorded)
	if err != nil {
		return false, err
	}
	for _, insert := range inserts {
		if !slices.Contains(recorded, insert.Identity) {
			findNewRows(fingerprints(insert), spare) // The statement will use up its spare rows when it runs.
		}
	}
	for _, count := range spare {
		if count > 0 {
			return true, nil
		}
	}
	return false, nil
}
