package main

import (
	"bufio"
	"errors"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"merger/config"
	"merger/internal/catalog"
	"merger/internal/command"
	"merger/internal/command/adopt"
	"merger/internal/source"
)

// adoptFlags holds the flags of merger adopt.
type adoptFlags struct {
	common
	from    string
	table   string
	offsets []string
	yes     bool
}

func adoptCommand() *cobra.Command {
	var flags adoptFlags
	cmd := &cobra.Command{
		Use:   "adopt JOB.sql... --from PATH",
		Short: "Take over from a Flink or Spark job: copy its table, and continue at its offsets",
		Long: `Copy the rows of a Paimon primary-key table that Flink or Spark wrote into this job's new table,
and record where each source continues. The original table is only read.

Stop the original job with a savepoint first. Each source continues from the first of these that is given:
  1. the flag --offsets;
  2. the specific offsets or the timestamp in the source's options;
  3. the committed offsets of the source's consumer group, which you are asked to confirm.`,
		Example: `  merger adopt job.sql --from old/default.db/wide
  merger adopt job.sql --from old/default.db/wide --offsets 'orders=partition:0,offset:42;partition:1,offset:7'`,
		Args: needJobFiles,
		RunE: flags.run,
	}
	flags.register(cmd, "warn")
	set := cmd.Flags()
	set.StringVar(&flags.from, "from", "", "the original table's own `folder`, or its s3:// location")
	set.StringArrayVar(&flags.offsets, "offsets", nil,
		"`SOURCE=TARGET`: where a source continues; earliest, latest, timestamp:MILLIS or 'partition:0,offset:42;…'")
	set.BoolVarP(&flags.yes, "yes", "y", false, "accept the offsets of consumer groups without asking")
	set.StringVar(&flags.table, "table", "", "the `name` of the table to fill, if the job writes several")
	requireFlags(cmd, "from")
	return cmd
}

func (f *adoptFlags) run(cmd *cobra.Command, files []string) error {
	original, err := adopt.Open(cmd.Context(), f.from, f.options())
	if err != nil {
		return usagef("--from: %w", err)
	}
	f.adopted = original.Schema
	return f.onTables(cmd, files, f.table, func(p *process, plan *config.Plan, tables []*catalog.Table) error {
		if len(tables) > 1 {
			return usagef("the job writes several tables; name the one to fill with --table")
		}
		table := tables[0]
		if table.Location() == original.Location() {
			return usagef("the job writes the original itself; give it another warehouse, or its table another name")
		}
		if queries := plan.Job.QueriesInto(table); len(queries) > 0 {
			return queries[0].Errorf("let merger run fill a new table from the start of the sources",
				"%s cannot be adopted, since this query needs its sources' earlier rows", table.Name)
		}
		fit, err := original.Fit(table)
		if err != nil {
			return usageError{err}
		}
		offsets, err := parseOffsets(f.offsets, command.Readings(plan.Job, f.table, ""))
		if err != nil {
			return err
		}
		confirm := func(offsets string) error {
			if f.yes {
				return nil
			}
			return askToConfirm(cmd, offsets)
		}
		adoption := command.Adoption{Table: table, Fit: fit, Offsets: offsets, Confirm: confirm}
		return p.Adopt(cmd.Context(), plan, adoption)
	})
}

// parseOffsets parses the values of --offsets, and returns, by source name, where each source is to continue. Each
// reading pairs the new table with one of its sources.
func parseOffsets(given []string, readings []command.Reading) (map[string]*source.Target, error) {
	targets := map[string]*source.Target{}
	for _, text := range given {
		name, targetText, _ := strings.Cut(text, "=")
		target, ok := source.ParseTarget(targetText)
		// The target "available" only moves stored offsets that Kafka no longer has to the nearest valid ones, and a
		// new table has no stored offsets.
		if !ok || targetText == "available" {
			return nil, usagef("--offsets cannot be %q; "+
				"write SOURCE=earliest, latest, timestamp:MILLIS or 'partition:0,offset:42;…'", text)
		}
		if !slices.ContainsFunc(readings, func(r command.Reading) bool { return r.Source.Name == name }) {
			return nil, usagef("--offsets names %s, which is no source of the table; merger check lists them", name)
		}
		targets[name] = &target
	}
	return targets, nil
}

// askToConfirm shows the offsets of consumer groups, and fails unless the user answers yes.
func askToConfirm(cmd *cobra.Command, offsets string) error {
	cmd.PrintErrf("These offsets come from consumer groups:\n%s", offsets)
	cmd.PrintErr("They match the copied rows only if the other job has stopped with a savepoint. Use them? [y/N] ")
	// A read of standard input cannot be cancelled, so it runs in a goroutine that a signal can abandon.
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
	cmd.PrintErrln()
	return errors.New("the offsets were not confirmed, and nothing was written; answer y, or give --yes or --offsets")
}
