package command

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"merger/checkpoint"
	"merger/config"
	"merger/internal/catalog"
	"merger/internal/command/output"
	"merger/internal/paimon"
	"merger/internal/runtime"
	"merger/internal/value"
)

// Check is merger check. It says what a plan would do. It also connects to the job's sources, and checks that the
// positions (Kafka offsets, or line numbers in files) that the job's tables have stored are still valid there. It
// writes nothing to the warehouse.
//
// In the format output.Table it prints a report, which ends early if a check fails. In the other formats it prints one
// row for each column of each table.
func (r *Runner) Check(ctx context.Context, plan *config.Plan) error {
	var report strings.Builder
	err := r.checkPlan(ctx, &report, plan)
	if r.Format == output.Table {
		_, writeErr := io.WriteString(r.Out, output.Printable(report.String()))
		return errors.Join(err, writeErr)
	}
	if err != nil {
		return err
	}
	return r.printColumns(plan.Job)
}

func (r *Runner) checkPlan(ctx context.Context, report *strings.Builder, plan *config.Plan) error {
	for _, step := range plan.Before {
		if change, isChange := step.(*config.CatalogChange); isChange {
			fmt.Fprintf(report, "A run will %s.\n", change.What)
		}
	}
	if plan.Job == nil {
		report.WriteString("The script is valid. No INSERT reads a source, so there is no job.\n")
		return nil
	}
	rebuilds, err := r.rebuilder(plan, r.Options).Check(ctx)
	if err != nil {
		return err
	}
	for _, table := range plan.Job.Tables {
		if action := rebuilds[table]; action != "" {
			fmt.Fprintf(report, "A run will %s.\n", action)
		}
	}
	for _, table := range plan.Job.Tables {
		describeTable(report, plan.Job, table)
	}
	job, err := runtime.Open(plan.Job, r.Options)
	if err != nil {
		return err
	}
	defer job.Close()
	report.WriteString("\n")
	keys := map[*config.Source]sourceKey{}
	for _, source := range plan.Job.Sources {
		keys[source], err = r.findKey(ctx, source)
		if err != nil {
			return err
		}
	}
	for _, table := range plan.Job.Tables {
		if rebuilds[table] != "" {
			continue // Its stored state does not fit the job yet.
		}
		if err := checkSources(ctx, report, plan, job, table, keys); err != nil {
			return err
		}
	}
	fmt.Fprintf(report, "\nThe job is valid, and commits every %s.\n", plan.Job.CheckpointInterval)
	return nil
}

// printColumns prints a row for each column of each of the job's tables. The job may be nil.
func (r *Runner) printColumns(job *config.Job) error {
	printer := output.NewPrinter(r.Out, r.Format, paimon.ListFields("table column type merged_as fed_by*"))
	if job == nil {
		return printer.Finish()
	}
	for _, table := range job.Tables {
		fedBy := sourcesOfColumns(job, table)
		for column, field := range table.Schema.Fields {
			var sources []value.Value
			for _, name := range fedBy[column] {
				sources = append(sources, value.Text(name))
			}
			row := []value.Value{
				value.Text(table.Name),
				value.Text(field.Name),
				value.Text(field.Type.Nullable().String()),
				value.Text(table.Rules.Describe(column)),
				value.Nest(sources),
			}
			if err := printer.Print(row); err != nil {
				return err
			}
		}
	}
	return printer.Finish()
}

// sourcesOfColumns returns, for each column of a table, the names of the sources that fill it.
func sourcesOfColumns(job *config.Job, table *catalog.Table) [][]string {
	fedBy := make([][]string, len(table.Schema.Fields))
	for _, source := range job.Sources {
		for _, filled := range source.OutputsTo(table) {
			if !slices.Contains(fedBy[filled.Column], source.Name) {
				fedBy[filled.Column] = append(fedBy[filled.Column], source.Name)
			}
		}
	}
	for _, query := range job.QueriesInto(table) {
		for _, column := range query.Columns {
			for _, source := range query.Sources {
				if !slices.Contains(fedBy[column], source.Name) {
					fedBy[column] = append(fedBy[column], source.Name)
				}
			}
		}
	}
	return fedBy
}

func describeTable(report *strings.Builder, job *config.Job, table *catalog.Table) {
	fmt.Fprintf(report, "\nTable %s at %s\n", table.Name, table.Location())
	// Writing to a strings.Builder cannot fail.
	aligned := tabwriter.NewWriter(report, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(aligned, "  COLUMN\tTYPE\tMERGED AS\tFED BY")
	for column, sources := range sourcesOfColumns(job, table) {
		if sources == nil {
			sources = []string{"nothing"}
		}
		field := table.Schema.Fields[column]
		_, _ = fmt.Fprintf(aligned, "  %s\t%s\t%s\t%s\n",
			field.Name, field.Type.Nullable(), table.Rules.Describe(column), strings.Join(sources, ", "))
	}
	_ = aligned.Flush()
	for i, stage := range job.Stages(table) {
		fmt.Fprintf(report, "  Stage %d, %s\n", i+1, stage)
	}
	if job.KeepsState(table) {
		report.WriteString("  With --group, one instance writes all of this table's buckets\n")
	}
	report.WriteString(job.TimingReport(table))
}

// checkSources reports where a table would start to read each of its sources, and what it keeps of each. It fails if
// the stored positions are not valid in the sources, or if the job has renamed a source.
func checkSources(
	ctx context.Context, report *strings.Builder, plan *config.Plan, job *runtime.Job, table *catalog.Table,
	keys map[*config.Source]sourceKey,
) error {
	var snapshot *paimon.Snapshot
	var err error
	stored := plan.StoredAs(table)
	if stored == nil {
		stored = table
	} else {
		snapshot, err = stored.LatestSnapshot(ctx)
	}
	if err != nil {
		return err
	}
	progress, err := checkpoint.ProgressAt(ctx, stored.Table, snapshot)
	if err != nil {
		return err
	}
	starts, err := job.Starts(ctx, table.Location(), progress)
	if err != nil {
		return err
	}
	copies, err := readCopies(ctx, plan.Job, table, stored.Table, snapshot, progress)
	if err != nil {
		return err
	}
	for _, source := range plan.Job.Sources {
		positions, feedsTable := starts[source.Name]
		if !feedsTable {
			continue
		}
		from := "from its start setting"
		if _, hasRead := progress.Sources[source.Name]; hasRead {
			from = fmt.Sprint("on from snapshot ", snapshot.ID)
		}
		streams := output.Count(int64(len(positions)), "stream")
		fmt.Fprintf(report, "Source %s: %s; %s reads %s %s\n", source.Name, source, table.Name, streams, from)
		read := reading{sourceKey: keys[source], storedCopy: copies[source], source: source, table: table}
		for _, line := range read.describe() {
			fmt.Fprintf(report, "  %s\n", line)
		}
	}
	return progress.CheckNames(starts)
}
