package main

import (
	"strings"

	"github.com/spf13/cobra"

	"merger/config"
	"merger/internal/catalog"
	"merger/internal/runtime"
)

func explainCommand() *cobra.Command {
	var flags common
	var table string
	var texts []string
	cmd := &cobra.Command{
		Use:   "explain JOB.sql... --key K",
		Short: "Show what each event of one key did to its row, and why",
		Long: `Read the sources again, and print the history of one key: which columns each event changed, and why.
The history also shows the events that were filtered out, that failed, or that are not committed yet.
For a table that a join or a group fills, it shows the commits that changed the row instead.
Nothing is written, so the job may be running.`,
		Example: `  merger explain job.sql --key 7
  merger explain job.sql --table wide --key 2026-01-31 --key 7 --output jsonl`,
		Args: needJobFiles,
		RunE: func(cmd *cobra.Command, files []string) error {
			explain := func(p *process, plan *config.Plan, tables []*catalog.Table) error {
				if len(tables) > 1 {
					return usagef("the job writes several tables; name one with --table")
				}
				keyColumns := len(tables[0].Key)
				if len(texts) == 1 && keyColumns > 1 {
					texts = strings.Split(texts[0], ",")
				}
				key, err := runtime.ParseKey(tables[0], texts)
				if err != nil {
					return usagef("--key: %w", err)
				}
				return p.Explain(cmd.Context(), plan.Job, key)
			}
			return flags.onTables(cmd, files, table, explain)
		},
	}
	flags.register(cmd, "info")
	cmd.Flags().StringVar(&table, "table", "", "the `name` of the table, if the job writes several")
	cmd.Flags().StringArrayVar(&texts, "key", nil,
		"the key's `value`; for a key of several columns, repeat the flag or put commas between the values")
	requireFlags(cmd, "key")
	return cmd
}
