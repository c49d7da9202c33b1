package main

import (
	"github.com/spf13/cobra"

	"merger/config"
	"merger/internal/catalog"
)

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
			return flags.onTables(command, files, table, func(p *process, plan *config.Plan, tables []*catalog.Table) error {
				return p.Replay(command.Context(), plan, tables)
			})
		},
	}
	flags.register(command, "warn")
	command.Flags().StringVar(&table, "table", "", "only the table of this `name`")
	return command
}
