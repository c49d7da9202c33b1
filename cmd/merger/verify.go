package main

import (
	"github.com/spf13/cobra"

	"merger/config"
	"merger/internal/catalog"
)

func verifyCommand() *cobra.Command {
	var flags common
	var table string
	var limit uint32
	cmd := &cobra.Command{
		Use:   "verify JOB.sql...",
		Short: "Recompute a job's tables from its sources, and list the differences",
		Long: `Read again every record that each table has read, merge the records in the temporary folder, and list
the keys and columns in which the result differs from the table. If there is a difference, the exit status is 1.
Nothing is written to the warehouse, so the job may be running.`,
		Example: "  merger verify job.sql\n  merger verify job.sql --table wide --limit 0 --output csv",
		Args:    needJobFiles,
		RunE: func(cmd *cobra.Command, files []string) error {
			verify := func(p *process, plan *config.Plan, tables []*catalog.Table) error {
				return p.Verify(cmd.Context(), plan, tables, int64(limit))
			}
			return flags.onTables(cmd, files, table, verify)
		},
	}
	flags.register(cmd, "info")
	cmd.Flags().StringVar(&table, "table", "", "verify only the table with this `name`")
	cmd.Flags().Uint32Var(&limit, "limit", 100, "list at most this `number` of differences; 0 lists all")
	return cmd
}
