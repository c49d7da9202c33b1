package main

import "github.com/spf13/cobra"

func replayCommand() *cobra.Command {
	var flags common
	var table string
	command := &cobra.Command{
		Use:   "replay JOB.sql...",
		Short: "Apply the dead letters that now succeed, once",
		Long: "Send each dead letter through the job as it is now. One that succeeds is merged and removed in one commit,\n" +
			"and the others stay. The job may be running.",
		Example: "  merger replay job.sql",
		Args:    needJobFiles,
		RunE: func(command *cobra.Command, files []string) error {
			p, plan, err := flags.startJob(command, files)
			if err != nil {
				return err
			}
			tables, err := jobTables(plan, table)
			if err != nil {
				return err
			}
			return p.withTemporaryState(func() error { return p.Replay(command.Context(), plan, tables) })
		},
	}
	flags.register(command, "warn")
	command.Flags().StringVar(&table, "table", "", "only the table of this `name`")
	return command
}
