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
		Short: "Show how far a job's tables have read their sources, or change that",
		Long: `Show the source positions that a job's tables have committed, and how far each lags behind its source.

--reset moves the positions of one source. Moving forward skips records, and moving back merges records again.
The table records each reset. A job that is running stops.`,
		Example: `  merger offsets job.sql
  merger offsets job.sql --source orders --reset available
  merger offsets job.sql --history`,
		Args: needJobFiles,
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
			switch {
			case specific:
				view = command.Specific
			case history:
				view = command.Resets
			case buckets:
				view = command.Buckets
			}
			return p.Offsets(cmd.Context(), plan.Job, readings, view)
		},
	}
	flags.register(cmd, "warn")
	cmd.Flags().StringVar(&table, "table", "", "show or reset only the table with this `name`")
	cmd.Flags().StringVar(&sourceName, "source", "", "show or reset only the source with this `name`")
	cmd.Flags().StringVar(&reset, "reset", "", "move one source's positions to a `target`: "+source.TargetHint)
	cmd.Flags().BoolVar(&specific, "specific", false, "print the positions in the form of Flink's specific-offsets")
	cmd.Flags().BoolVar(&history, "history", false, "print the resets that the tables have recorded")
	cmd.Flags().BoolVar(&buckets, "buckets", false,
		"print the positions of each instance's buckets separately, instead of only the lowest")
	cmd.MarkFlagsMutuallyExclusive("specific", "history", "buckets")
	return cmd
}

// reset carries out --reset, whose value is in the argument text. Each reading is a table together with a source that
// it reads, and has positions (Kafka offsets, or line numbers in files) of its own.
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
