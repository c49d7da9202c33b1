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
		Short: "Retry a job's dead letters, and apply the ones that now succeed",
		Long: `Send each dead letter through the current version of the job. A dead letter that now succeeds is merged
into its table and removed in one commit, so it is applied exactly once. The other dead letters stay.

The result is as if the record had succeeded when it first arrived. To work that result out, merger may read
the sources again. The job may be running.`,
		Example: "  merger replay job.sql",
		Args:    needJobFiles,
		RunE: func(cmd *cobra.Command, files []string) error {
			order := replay.InPlace
			if asNewest {
				order = replay.AsNewest
			}
			work := func(p *process, plan *config.Plan, tables []*catalog.Table) error {
				return p.Replay(cmd.Context(), plan, tables, order)
			}
			return flags.onTables(cmd, files, table, work)
		},
	}
	flags.register(cmd, "warn")
	cmd.Flags().StringVar(&table, "table", "", "replay only the dead letters of the table with this `name`")
	cmd.Flags().BoolVar(&asNewest, "as-newest", false,
		"apply the dead letters as if they had only just arrived, even if that overwrites newer data")
	return cmd
}
