package main

import (
	"bufio"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"merger/config"
	"merger/internal/catalog"
	"merger/internal/command"
	"merger/internal/command/adopt"
	"merger/internal/source"
)

func adoptCommand() *cobra.Command {
	var flags common
	var from, table string
	var offsets []string
	var yes bool
	cmd := &cobra.Command{
		Use:   "adopt JOB.sql... --from PATH",
		Short: "Fill a job's table from one that Flink or Spark wrote, and set its positions",
		Long: "Copy the rows of a Paimon table with a primary key into the job's own, new table. The original is only read.\n" +
			"Stop its job with a savepoint first. A source goes on from --offsets, from the specific offsets or the time in its\n" +
			"options, or else, once you have confirmed them, from the offsets of its consumer group.",
		Example: "  merger adopt job.sql --from old/default.db/wide\n" +
			"  merger adopt job.sql --from old/default.db/wide --offsets 'orders=partition:0,offset:42;partition:1,offset:7'",
		Args: needJobFiles,
		RunE: func(cmd *cobra.Command, files []string) error {
			original, err := adopt.Open(cmd.Context(), from, flags.options())
			if err != nil {
				return usagef("--from: %w", err)
			}
			flags.adopted = original.Schema
			return flags.onTables(cmd, files, table, func(p *process, plan *config.Plan, tables []*catalog.Table) (err error) {
				a := command.Adoption{Table: tables[0], Confirm: func(offsets string) error { return confirm(cmd, offsets, yes) }}
				if len(tables) > 1 {
					return usagef("the job writes several tables; name the one to fill with --table")
				} else if a.Table.Location() == original.Location() {
					return usagef("the job writes the original itself; give it another warehouse, or its table another name")
				} else if a.Fit, err = original.Fit(a.Table); err != nil {
					return usageError{err}
				} else if a.Offsets, err = parseOffsets(offsets, command.Readings(plan.Job, table, "")); err != nil {
					return err
				}
				return p.Adopt(cmd.Context(), plan, a)
			})
		},
	}
	flags.register(cmd, "warn")
	cmd.Flags().StringVar(&from, "from", "", "the original table's own `folder`, or its s3:// location")
	cmd.Flags().StringArrayVar(&offsets, "offsets", nil, "`SOURCE=TARGET`: where a source goes on; earliest, latest, timestamp:MILLIS or 'partition:0,offset:42;…'")
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "take the offsets of consumer groups without asking")
	cmd.Flags().StringVar(&table, "table", "", "the `name` of the table to fill, if the job has several")
	_ = cmd.MarkFlagRequired("from") // It has just been defined.
	return cmd
}

func parseOffsets(given []string, readings []command.Reading) (map[string]*source.Target, error) {
	targets := map[string]*source.Target{}
	for _, text := range given {
		name, place, _ := strings.Cut(text, "=")
		target, ok := source.ParseTarget(place)
		if !ok || place == "available" {
			return nil, usagef("--offsets cannot be %q; write SOURCE=earliest, latest, timestamp:MILLIS or 'partition:0,offset:42;…'", text)
		} else if !slices.ContainsFunc(readings, func(r command.Reading) bool { return r.Source.Name == name }) {
			return nil, usagef("--offsets names %s, which is no source of the table; merger check lists them", name)
		}
		targets[name] = &target
	}
	return targets, nil
}

func confirm(cmd *cobra.Command, offsets string, given bool) error {
	if given {
		return nil
	}
	cmd.PrintErrf("These offsets come from consumer groups:\n%sThey fit the rows only if the other job has stopped with a savepoint. Take them? [y/N] ", offsets)
	answers := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(cmd.InOrStdin()).ReadString('\n')
		answers <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case answer := <-answers:
		if answer == "y" || answer == "yes" {
			return nil
		}
	case <-cmd.Context().Done():
	}
	_, _ = fmt.Fprintln(cmd.ErrOrStderr())
	return errors.New("the offsets were not confirmed, and nothing was written; answer y, or give --yes or --offsets")
}
