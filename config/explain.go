package config

import (
	"fmt"
	"slices"
	"strings"

	"merger/internal/catalog"
	"merger/internal/plan"
	"merger/internal/sql"
)

// A job is all the INSERTs of a script that read a source (Kafka topics or files), and a feed is one SELECT of such an
// INSERT. A stage is a step of a table's commit. The stage called fold merges each incoming row, or event, into the
// stored row of its key. What a stage "keeps" is the state that it holds from one commit to the next.

// explain returns a query whose only row is the text of the plans of some statements.
//
// The statements are bound by a planner of their own, whose Plan is dropped. So they do not become part of the script's
// job. Nor do they shift the identity under which a later statement is recorded as run, which counts the earlier
// statements with the same text.
func (p *planner) explain(s *sql.Explain) *Query {
	scratch := newPlanner(p.ctx, p.Session)
	scratch.explaining = true
	for _, statement := range s.Statements {
		if insert, isInsert := statement.(*sql.Insert); isInsert {
			scratch.noteEvolvedFields(insert.Table)
		}
	}
	var text strings.Builder
	for _, statement := range s.Statements {
		text.WriteString(plan.Explain(scratch.tree(statement)) + "\n")
	}

	if job := scratch.plan.Job; job != nil {
		for _, table := range job.Tables {
			explainStages(&text, table, job.Stages(table), job.TimingReport(table))
		}
	}
	explained := map[string]bool{}
	for _, step := range slices.Concat(scratch.plan.Before, scratch.plan.After) {
		change := step.(*DataChange)
		location := change.Table.Location()
		if scratch.tables[location] == nil && !explained[location] {
			explainStages(&text, change.Table, change.stages(), "")
			explained[location] = true
		}
	}
	return listing(s.Pos, "result", strings.TrimRight(text.String(), "\n"))
}

// tree binds a statement of an EXPLAIN. The parser allows only the kinds of statement that are named here.
func (p *planner) tree(statement sql.Statement) plan.Node {
	p.relations = 0
	var change *DataChange
	switch s := statement.(type) {
	case *sql.Query:
		return p.query(s).Root
	case *sql.Insert:
		return p.insert(s)
	case *sql.Modify:
		change = p.modify(s)
	case *sql.Merge:
		change = p.merge(s)
	}
	p.add(change)
	return change.Root
}

// noteEvolvedFields adds to the sources the fields that schema evolution has added or widened, which a table records in
// its options. The start of a job does the same.
func (p *planner) noteEvolvedFields(table sql.Name) {
	for source, fields := range evolvedFields(table.Pos, p.findTable(table).latest()) {
		p.evolved[source] = widest(p.evolved[source], fields)
	}
}

// InsertStages describes the stages that new rows pass on their way into a table.
func InsertStages(table *catalog.Table) []string {
	if !table.Supports(catalog.LookUpByKey) {
		return []string{"append: keeps nothing"}
	}
	return []string{"fold: keeps one row for each key (" + strings.Join(table.Key, ", ") + ")"}
}

// stages describes the stages that the statement's commit runs.
func (c *DataChange) stages() []string {
	edit, isEdit := c.Root.(*plan.Edit)
	switch {
	case isEdit && edit.Key == nil:
		return []string{"edit in place: keeps nothing"}
	case isEdit:
		return append([]string{"edit: turns stored rows into events, and keeps nothing"}, InsertStages(c.Table)...)
	case c.Root.(*plan.Insert).Overwrite != nil:
		return []string{"overwrite: keeps nothing"}
	}
	return InsertStages(c.Table)
}

func explainStages(text *strings.Builder, table *catalog.Table, stages []string, timingReport string) {
	fmt.Fprintf(text, "Stages of %s\n", table.Name)
	for i, stage := range stages {
		fmt.Fprintf(text, "  %d. %s\n", i+1, stage)
	}
	text.WriteString(timingReport + "\n")
}

// TimingReport returns indented lines that say what in one of the job's tables depends on timing: on the order in which
// the records of different Kafka partitions or files arrive, on the clock, or on chance. It returns "" if nothing does.
func (j *Job) TimingReport(table *catalog.Table) string {
	var notes []string
	if !j.hasOneRowForEachKey(table) {
		notes = table.Rules.OrderNotes()
	}
	for _, source := range j.Sources {
		outputs := source.OutputsTo(table)
		if note := source.OrderNote(); note != "" && outputs != nil {
			notes = append(notes, "the columns of "+source.Name+": "+note)
		}
		var noted []int
		for _, output := range outputs {
			if output.Volatile && !slices.Contains(noted, output.Column) {
				notes = append(notes, table.Schema.Fields[output.Column].Name+
					": computed from the clock or a random value")
				noted = append(noted, output.Column)
			}
		}
	}
	for _, query := range j.QueriesInto(table) {
		notes = append(notes, query.timingNotes()...)
	}
	if len(notes) == 0 {
		return ""
	}
	return "  Timing, such as the order of arrival, can affect\n    " + strings.Join(notes, "\n    ") + "\n"
}

// OutputsTo returns the column expressions of all feeds from the source into a table.
func (s *Source) OutputsTo(table *catalog.Table) (outputs []plan.Output) {
	for _, feed := range s.Feeds {
		if feed.Table == table {
			outputs = append(outputs, feed.Outputs...)
		}
	}
	return outputs
}
