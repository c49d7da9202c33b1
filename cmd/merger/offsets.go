package main

import (
	"slices"

	"github.com/spf13/cobra"

	"merger/config"
	"merger/internal/command"
	"merger/internal/source"
)

func offsetsCommand() *cobra.Command {
	var flags common
	var table, sourceName, reset string
	var specific, history, buckets bool
	cmd := &cobra.Command{
		Use:   "offsets JOB.sql...",
		Short: "Show the positions that a job's tables have committed, or move them",
		Long: "Show the positions that a job's tables have committed, and their lag.\n" +
			"--reset moves them, which skips records or merges them again. The table records it, and a running job stops.",
		Example: "  merger offsets job.sql\n  merger offsets job.sql --source orders --reset available\n  merger offsets job.sql --history",
		Args:    needJobFiles,
		RunE: func(cmd *cobra.Command, files []string) error {
			p, plan, err := flags.startJob(cmd, files)
			if err != nil {
				return err
			}
			if plan.Job == nil {
				return usagef("no INSERT reads a source, so there are no offsets")
			}
			readings := command.Readings(plan.Job, table, sourceName)
			if len(readings) == 0 {
				return usagef("no INSERT of the job has that table and source; merger check lists them")
			}
			if cmd.Flags().Changed("reset") {
				if err := p.reset(cmd, plan.Job, readings, reset); err != nil {
					return err
				}
			}
			view := command.Positions
			if specific {
				view = command.Specific
			} else if history {
				view = command.Resets
			} else if buckets {
				view = command.Buckets
			}
			return p.Offsets(cmd.Context(), plan.Job, readings, view)
		},
	}
	flags.register(cmd, "warn")
	cmd.Flags().StringVar(&table, "table", "", "only the table of this `name`")
	cmd.Flags().StringVar(&sourceName, "source", "", "only the source of this `name`")
	cmd.Flags().StringVar(&reset, "reset", "", "move one source's positions to a `target`: "+source.TargetHint)
	cmd.Flags().BoolVar(&specific, "specific", false, "print the positions as Flink's specific-offsets")
	cmd.Flags().BoolVar(&history, "history", false, "print the resets that the tables have recorded")
	cmd.Flags().BoolVar(&buckets, "buckets", false, "print the positions of each instance's buckets, and not the lowest")
	cmd.MarkFlagsMutuallyExclusive("specific", "history", "buckets")
	return cmd
}

func (p *process) reset(cmd *cobra.Command, job *config.Job, readings []command.Reading, text string) error {
	target, ok := source.ParseTarget(text)
	if !ok {
		return usagef("--reset cannot be %q; give %s", text, source.TargetHint)
	}
	if slices.ContainsFunc(readings, func(r command.Reading) bool { return r.Source != readings[0].Source }) {
		return usagef("the job has several sources; name the one to reset with --source")
	}
	return p.withTemporaryState(func() error { return p.Reset(cmd.Context(), job, readings, target) })
}
