package main

import "github.com/spf13/cobra"

func checkCommand() *cobra.Command {
	var flags common
	cmd := &cobra.Command{
		Use:   "check JOB.sql...",
		Short: "Validate a job, connect to its sources, and show which source feeds which columns",
		Long: `Validate a job, connect to its sources, and show which source feeds which columns.
For each source, say what its key is, and what each table keeps of it. Nothing is written.`,
		Example: "  merger check job.sql\n  merger check job.sql --output jsonl",
		Args:    needJobFiles,
		RunE: func(cmd *cobra.Command, files []string) error {
			p, plan, err := flags.startJob(cmd, files)
			if err != nil {
				return err
			}
			return p.Check(cmd.Context(), plan)
		},
	}
	flags.register(cmd, "info")
	flags.registerRebuild(cmd)
	return cmd
}
