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
		Short: "Replay one key's events, and say what each did and why",
		Long: "Read the sources again, and print a timeline of one key: what each event did to each group of columns, and why.\n" +
			"It also shows events that were filtered out, have failed or are not committed yet. Nothing is written, and the job may be running.",
		Example: "  merger explain job.sql --key 7\n  merger explain job.sql --table wide --key 2026-01-31 --key 7 --output jsonl",
		Args:    needJobFiles,
		RunE: func(cmd *cobra.Command, files []string) error {
			return flags.onTables(cmd, files, table, func(p *process, plan *config.Plan, tables []*catalog.Table) error {
				if len(tables) > 1 {
					return usagef("the job writes several tables; name one with --table")
				} else if len(texts) == 1 && len(tables[0].Key) > 1 {
					texts = strings.Split(texts[0], ",")
				}
				key, err := runtime.ParseKey(tables[0], texts)
				if err != nil {
					return usagef("--key: %w", err)
				}
				return p.Explain(cmd.Context(), plan.Job, key)
			})
		},
	}
	flags.register(cmd, "info")
	cmd.Flags().StringVar(&table, "table", "", "the `name` of the table, if the job has several")
	cmd.Flags().StringArrayVar(&texts, "key", nil, "the key's `value`; for several columns, repeat the flag or put commas between them")
	_ = cmd.MarkFlagRequired("key") // It has just been defined.
	return cmd
}
