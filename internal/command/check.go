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

// Check says what a plan would do, and tries its sources against its tables' positions. It writes nothing.
func (r *Runner) Check(ctx context.Context, plan *config.Plan) (err error) {
	var report strings.Builder
	defer func() {
		if r.Format == output.Table {
			_, writeErr := io.WriteString(r.Out, output.Printable(report.String()))
			err = errors.Join(err, writeErr)
		} else if err == nil {
			err = r.printColumns(plan.Job)
		}
	}()
	for _, step := range plan.Before {
		if change, is := step.(*config.Change); is {
			fmt.Fprintf(&report, "A run will %s.\n", change.What)
		}
	}
	if plan.Job == nil {
		report.WriteString("The script is valid. No INSERT reads a source, so there is no job.\n")
		return nil
	}
	for _, table := range plan.Job.Tables {
		describeTable(&report, plan.Job, table)
	}
	job, err := runtime.Open(plan.Job, r.Options)
	if err != nil {
		return err
	}
	defer job.Close()
	report.WriteString("\n")
	for _, table := range plan.Job.Tables {
		if err := checkSources(ctx, &report, plan, job, table); err != nil {
			return err
		}
	}
	fmt.Fprintf(&report, "\nThe job is valid, and commits every %s.\n", plan.Job.CheckpointInterval)
	return nil
}

// printColumns is the report for programs.
func (r *Runner) printColumns(job *config.Job) error {
	out := output.NewPrinter(r.Out, r.Format, paimon.ListFields("table column type merged_as fed_by*"))
	for i := 0; job != nil && i < len(job.Tables); i++ {
		table := job.Tables[i]
		fedBy, _ := traceColumns(job, table)
		for column, f := range table.Schema.Fields {
			var sources []value.Value
			for _, name := range fedBy[column] {
				sources = append(sources, value.Text(name))
			}
			if err := out.Print([]value.Value{
				value.Text(table.Name), value.Text(f.Name), value.Text(f.Type.Nullable().String()), value.Text(table.Rules.Describe(column)), value.Nest(sources),
			}); err != nil {
				return err
			}
		}
	}
	return out.Finish()
}

// traceColumns returns the sources of each column, and what lets the order of arrival show.
func traceColumns(job *config.Job, table *catalog.Table) (fedBy [][]string, notes []string) {
	fields := table.Schema.Fields
	notes = table.Rules.OrderNotes()
	fedBy = make([][]string, len(fields))
	for _, source := range job.Sources {
		if note := source.OrderNote(); note != "" && slices.ContainsFunc(source.Feeds, func(f *config.Feed) bool { return f.Table == table }) {
			notes = append(notes, "the columns of "+source.Name+": "+note)
		}
		for _, feed := range source.Feeds {
			for _, o := range feed.Outputs {
				if feed.Table != table || slices.Contains(fedBy[o.Column], source.Name) {
					continue
				}
				fedBy[o.Column] = append(fedBy[o.Column], source.Name)
				if o.Volatile {
					notes = append(notes, fields[o.Column].Name+": the clock, or chance")
				}
			}
		}
	}
	return fedBy, notes
}

func describeTable(report *strings.Builder, job *config.Job, table *catalog.Table) {
	fields := table.Schema.Fields
	fedBy, notes := traceColumns(job, table)
	fmt.Fprintf(report, "\nTable %s at %s\n", table.Name, table.Location())
	columns := tabwriter.NewWriter(report, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(columns, "  COLUMN\tTYPE\tMERGED AS\tFED BY")
	for i, f := range fields {
		if fedBy[i] == nil {
			fedBy[i] = []string{"nothing"}
		}
		_, _ = fmt.Fprintf(columns, "  %s\t%s\t%s\t%s\n", f.Name, f.Type.Nullable(), table.Rules.Describe(i), strings.Join(fedBy[i], ", "))
	}
	_ = columns.Flush()
	if len(notes) > 0 {
		fmt.Fprintf(report, "  The order of arrival can show in\n    %s\n", strings.Join(notes, "\n    "))
	}
}

func checkSources(ctx context.Context, report *strings.Builder, plan *config.Plan, job *runtime.Job, table *catalog.Table) error {
	snapshot, err := table.LatestSnapshot(ctx)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(plan.Before, func(step config.Step) bool {
		change, is := step.(*config.Change)
		return is && change.Drops == table.Location()
	}) {
		snapshot = nil
	}
	progress, err := checkpoint.ProgressAt(ctx, table.Table, snapshot)
	if err != nil {
		return err
	}
	starts, err := job.Starts(ctx, table.Location(), progress)
	if err != nil {
		return err
	}
	for _, source := range plan.Job.Sources {
		positions, feeds := starts[source.Name]
		from := "from its start setting"
		if _, known := progress.Sources[source.Name]; known {
			from = fmt.Sprint("on from snapshot ", snapshot.ID)
		}
		if feeds {
			fmt.Fprintf(report, "Source %s: %s; %s reads %s %s\n", source.Name, source, table.Name, output.Count(int64(len(positions)), "stream"), from)
		}
	}
	return progress.CheckNames(starts)
}
