package main

import (
	"slices"

	"github.com/spf13/cobra"

	"merger/config"
	"merger/internal/script"
	"merger/internal/source"
)

func offsetsCommand() *cobra.Command {
	var flags common
	var table, sourceName, reset string
	var specific, history, buckets bool
	command := &cobra.Command{
		Use:   "offsets JOB.sql...",
		Short: "Show the positions that a job's tables have committed, or move them",
		Long: "Show the positions that a job's tables have committed, and their lag.\n" +
			"--reset moves them, which skips records or merges them again. The table records it, and a running job stops.",
		Example: "  merger offsets job.sql\n  merger offsets job.sql --source orders --reset available\n  merger offsets job.sql --history",
		Args:    needJobFiles,
		RunE: func(command *cobra.Command, files []string) error {
			p, plan, err := flags.startJob(command, files)
			if err != nil {
				return err
			}
			if plan.Job == nil {
				return usagef("no INSERT reads a source, so there are no offsets")
			}
			readings := script.Readings(plan.Job, table, sourceName)
			if len(readings) == 0 {
				return usagef("no INSERT of the job has that table and source; merger check lists them")
			}
			if command.Flags().Changed("reset") {
				if err := p.reset(command, plan.Job, readings, reset); err != nil {
					return err
				}
			}
			view := script.Positions
			if specific {
				view = script.Specific
			} else if history {
				view = script.Resets
			} else if buckets {
				view = script.Buckets
			}
			return p.Offsets(command.Context(), plan.Job, readings, view)
		},
	}
	flags.register(command, "warn")
	command.Flags().StringVar(&table, "table", "", "only the table of this `name`")
	command.Flags().StringVar(&sourceName, "source", "", "only the source of this `name`")
	command.Flags().StringVar(&reset, "reset", "", "move one source's positions to a `target`: "+source.TargetHint)
	command.Flags().BoolVar(&specific, "specific", false, "print the positions as Flink's specific-offsets")
	command.Flags().BoolVar(&history, "history", false, "print the resets that the tables have recorded")
	command.Flags().BoolVar(&buckets, "buckets", false, "print the positions of each instance's buckets, and not the lowest")
	command.MarkFlagsMutuallyExclusive("specific", "history", "buckets")
	return command
}

func (p *process) reset(command *cobra.Command, job *config.Job, readings []script.Reading, text string) error {
	target, ok := source.ParseTarget(text)
	if !ok {
		return usagef("--reset cannot be %q; give %s", text, source.TargetHint)
	}
	if slices.ContainsFunc(readings, func(r script.Reading) bool { return r.Source != readings[0].Source }) {
		return usagef("the job has several sources; name the one to reset with --source")
	}
	return p.withTemporaryState(func() error { return p.Reset(command.Context(), job, readings, target) })
}
