package config

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"merger/internal/base/option"
	"merger/internal/catalog"
	"merger/internal/expr"
	"merger/internal/sql"
	"merger/schema"
)

// planner holds what is known only while one Plan is being made. Its maps of tables are keyed by the table's location,
// the path or URL of its folder.
//
// The job is all the INSERTs of the script that stream from a source (Kafka topics or files). A version is one of the
// definitions that a table has had.
type planner struct {
	*Session
	ctx  context.Context
	plan *Plan
	// explaining is set while the statements of an EXPLAIN are bound. No table must then be created or altered.
	explaining bool
	// rebinding is set while a job's INSERTs are bound again, after a change of schema.
	rebinding bool
	// reading is set while the query of an INSERT is bound.
	reading *tableReading

	// tables are the tables of the job.
	tables map[string]*catalog.Table
	// sources are the sources of the job, by name.
	sources map[string]*jobSource
	// evolved maps a source's name to the fields that schema evolution has added to it or widened. The job's tables
	// record these fields in an option, so they are known only once all INSERTs have been bound.
	evolved map[string]schema.Fields

	// created marks the tables and the databases that the script creates.
	created map[string]bool
	// written marks the tables that an INSERT has written so far.
	written map[string]bool
	// renamed marks the tables that have got their names from the script.
	renamed map[string]bool
	// laterRenames holds the script's statements that rename a table, and have not been planned yet.
	laterRenames []*sql.Alter
	// mismatched holds each CREATE TABLE that matches no version of its table so far.
	mismatched map[string]declaration
	// replayed holds, for each table, the index of the version that the script's latest ALTER TABLE has made, in this
	// run of the script or in an earlier one.
	replayed map[string]int
	// statements counts the statements so far that have each text. The count is part of the identity under which a
	// statement is recorded as run.
	statements map[string]int
	// unused lists the options and statements that have no effect, for one warning at the end.
	unused []string

	// relations counts the SELECTs that the current statement has expanded to.
	relations int
	// viewDepth counts the views that are being expanded inside one another.
	viewDepth int
	// views holds the views and WITH clauses with joins or groups that the current statement has bound.
	views map[*object]relation
	// outer is the scope of the query around the subquery that is being bound, or nil.
	outer *expr.Scope
}

func newPlanner(ctx context.Context, s *Session) *planner {
	return &planner{
		Session:    s,
		ctx:        ctx,
		plan:       &Plan{},
		tables:     map[string]*catalog.Table{},
		sources:    map[string]*jobSource{},
		evolved:    map[string]schema.Fields{},
		created:    map[string]bool{},
		written:    map[string]bool{},
		renamed:    map[string]bool{},
		mismatched: map[string]declaration{},
		replayed:   map[string]int{},
		statements: map[string]int{},
		views:      map[*object]relation{},
	}
}

// Plan checks statements, and returns what they ask for. Run or discard each plan before making another, since the next
// plan sees only the changes that have been stored.
//
// A mistake in the statements is an *sql.Error. The plan is then good only for its warnings, which may explain the
// mistake. Commands call Plan through command.Plan, which also checks the plan against what the tables have recorded of
// earlier runs.
func (s *Session) Plan(ctx context.Context, statements []sql.Statement) (planned *Plan, err error) {
	defer sql.Catch(&err)
	defer s.catalog.Forget()
	s.declared = map[string]*schema.Table{}
	s.script = digestScript(statements)
	p := newPlanner(ctx, s)
	p.laterRenames = renamesIn(statements)
	planned = p.plan
	for i, statement := range statements {
		p.relations = 0
		p.obeyed.NarrowsNumbers = false
		clear(p.views)
		if s.Follows && i == len(statements)-1 {
			p.add(p.follow(statement))
		} else {
			p.statement(statement)
		}
	}
	p.checkDeclarations()
	if planned.Job != nil && planned.Job.hasEvolved() {
		p.rebind()
	}
	p.linkSiblings()
	if len(p.unused) > 0 {
		warning := "unused, since they have no effect in merger: " + strings.Join(p.unused, ", ")
		planned.Warnings = append(planned.Warnings, warning)
	}
	return planned, nil
}

func (p *planner) statement(statement sql.Statement) {
	switch s := statement.(type) {
	case *sql.Create:
		p.create(s)
	case *sql.Alter:
		p.alter(s)
	case *sql.Drop:
		p.drop(s)
	case *sql.Use:
		p.use(s)
	case *sql.Set:
		p.set(s)
	case *sql.Unused:
		p.noteUnused(s.What)
	case *sql.Insert:
		p.checkTarget(s.Table)
		p.createAdopted(s.Table)
		p.insert(s)
	case *sql.Modify:
		p.add(p.modify(s))
	case *sql.Merge:
		p.checkTarget(s.Target.Name)
		p.add(p.merge(s))
	case *sql.Truncate:
		p.truncate(s.Pos, s.Table, s.Text, func(table *catalog.Table) sql.Expr {
			return anyPartition(s.Pos, table, s.Partitions)
		})
	case *sql.Query:
		p.add(refuseSources(p.query(s)))
	case *sql.Explain:
		p.add(p.explain(s))
	case *sql.Show:
		p.add(p.show(s))
	case *sql.Describe:
		p.add(p.describe(s))
	case *sql.Procedure:
		p.procedure(s)
	}
}

// add appends a step to the plan: before the job, or after it once the job has an INSERT.
func (p *planner) add(step Step) {
	if p.plan.Job == nil {
		p.plan.Before = append(p.plan.Before, step)
	} else {
		p.plan.After = append(p.plan.After, step)
	}
}

// change appends a change of the catalog. All such changes run before the job, since a later INSERT of the job may need
// the table that a change creates.
func (p *planner) change(at sql.Pos, place catalog.Place, what string, action catalog.Action) *CatalogChange {
	if p.tables[place.String()] != nil {
		at.Fail("move this statement in front of the INSERTs",
			"the job already writes %s, so it cannot be changed here", place)
	}
	change := &CatalogChange{Pos: at, What: what, Apply: action}
	p.plan.Before = append(p.plan.Before, change)
	return change
}

// schemas returns all versions of the table at a place, the oldest first. There are none if no table is there.
func (p *planner) schemas(at sql.Pos, place catalog.Place) []*schema.Table {
	schemas, err := p.catalog.Schemas(p.ctx, place)
	check(at, nil, err)
	return schemas
}

func (p *planner) noteUnused(what string) {
	if !slices.Contains(p.unused, what) {
		p.unused = append(p.unused, what)
	}
}

func (p *planner) warn(at sql.Pos, format string, args ...any) {
	p.plan.Warnings = append(p.plan.Warnings, at.String()+": "+fmt.Sprintf(format, args...))
}

// check fails the statement if there is an error. An error about one of the written options is reported at that option.
// Any error that is not about an option comes from reading the warehouse.
func check(at sql.Pos, written sql.Options, err error) {
	if err == nil {
		return
	}
	optionErr, isAboutOption := errors.AsType[*option.Error](err)
	if !isAboutOption {
		at.Fail(WarehouseHint, "%v", err)
	}
	for _, o := range written {
		if o.Key == optionErr.Key {
			at = o.Pos
		}
	}
	at.Fail(optionErr.Hint, "%s", optionErr.Cause())
}

// WarehouseHint is the hint for an error in reading the warehouse while a script is checked.
const WarehouseHint = "check the warehouse's path and permissions"

// attempt runs work, and reports whether it ends without a call of sql.Pos.Fail.
func attempt(work func()) bool {
	caught := func() (err error) {
		defer sql.Catch(&err)
		work()
		return nil
	}
	return caught() == nil
}
