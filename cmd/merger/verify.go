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
		Short: "Recompute a job's tables from its sources, and list what differs",
		Long: "Read again all that each table has read, merge it in the temporary folder, and list the keys and columns that\n" +
			"differ. Nothing is written to the warehouse, and the job may be running. A difference is exit status 1.",
		Example: "  merger verify job.sql\n  merger verify job.sql --table wide --limit 0 --output csv",
		Args:    needJobFiles,
		RunE: func(cmd *cobra.Command, files []string) error {
			return flags.onTables(cmd, files, table, func(p *process, plan *config.Plan, tables []*catalog.Table) error {
				return p.Verify(cmd.Context(), plan, tables, int64(limit))
			})
		},
	}
	flags.register(cmd, "info")
	cmd.Flags().StringVar(&table, "table", "", "only the table of this `name`")
	cmd.Flags().Uint32Var(&limit, "limit", 100, "list at most this `number` of differences; 0 lists all")
	return cmd
}
