package main

import (
	"github.com/spf13/cobra"

	"merger/config"
	"merger/internal/catalog"
	"merger/internal/command/replay"
)

func replayCommand() *cobra.Command {
	var flags common
	var table string
	var asNewest bool
	cmd := &cobra.Command{
		Use:   "replay JOB.sql...",
		Short: "Apply the dead letters that now succeed, once",
		Long: "Send each dead letter through the job as it is now. One that succeeds is merged and removed in one commit,\n" +
			"and the others stay. It counts as if it had arrived in its place, so the sources may be read again.\n" +
			"The job may be running.",
		Example: "  merger replay job.sql",
		Args:    needJobFiles,
		RunE: func(cmd *cobra.Command, files []string) error {
			return flags.onTables(cmd, files, table, func(p *process, plan *config.Plan, tables []*catalog.Table) error {
				order := replay.InPlace
				if asNewest {
					order = replay.AsNewest
				}
				return p.Replay(cmd.Context(), plan, tables, order)
			})
		},
	}
	flags.register(cmd, "warn")
	cmd.Flags().StringVar(&table, "table", "", "only the table of this `name`")
	cmd.Flags().BoolVar(&asNewest, "as-newest", false, "apply the letters as if they had only now arrived, even over newer data")
	return cmd
}
