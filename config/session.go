package config

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"merger/internal/base/option"
	"merger/internal/catalog"
	"merger/internal/sql"
	"merger/internal/storage"
	"merger/schema"
)

// The catalog that Flink starts in, and the name of the one that a warehouse flag stands for.
const (
	memoryCatalog  = "default_catalog"
	memoryDatabase = "default_database"
	flagCatalog    = "paimon"
)

// Session is the state that statements leave for later ones: catalogs, sources, views and settings.
type Session struct {
	// Restartable marks a job file, and passes over the statements that an earlier run of it has carried out.
	Restartable bool
	// Follows makes a plan's last statement a *Follow.
	Follows bool
	// Adopted, if set, defines the first table that an INSERT names and the script does not create.
	Adopted *schema.Table

	catalog  catalog.Catalog
	catalogs map[string]*namedCatalog
	// flagged is the catalog of the warehouse that the session was opened with, or nil.
	flagged *namedCatalog
	// storeOptions are the settings that its store has read.
	storeOptions []string
	current      namespace
	objects      map[objectName]*object
	settings     settings
	// declared holds, by location, the version of a table that the script is written for, if it has said.
	declared map[string]*schema.Table
	// obeyed is read from the settings whenever they change, since that may load a time zone.
	obeyed obeyed
}

type namedCatalog struct {
	// store is nil for a catalog in memory, which has only its databases.
	store           storage.Store
	databases       []string
	defaultDatabase string
	tableDefaults   sql.Options
}

// NewSession starts in the catalog of a warehouse, which may be "". The options are those of its store.
func NewSession(warehouse string, options map[string]string) (*Session, error) {
	s := &Session{
		catalogs: map[string]*namedCatalog{memoryCatalog: {databases: []string{memoryDatabase}, defaultDatabase: memoryDatabase}},
		current:  namespace{memoryCatalog, memoryDatabase}, objects: map[objectName]*object{}, settings: settings{},
	}
	s.refreshObeyed()
	if warehouse == "" {
		return s, nil
	}
	r := option.NewReader(options)
	store, err := storage.Open(warehouse, r)
	if r.Err() != nil {
		return nil, r.Err()
	} else if err != nil {
		return nil, fmt.Errorf("--warehouse: %w; %s", err, storage.Hint)
	}
	s.storeOptions = r.Asked()
	return s.startIn(store), nil
}

// NewSessionIn is NewSession for a store that is open.
func NewSessionIn(store storage.Store) *Session {
	s, _ := NewSession("", nil)
	return s.startIn(store)
}

func (s *Session) startIn(store storage.Store) *Session {
	s.flagged = &namedCatalog{store: store, defaultDatabase: catalog.DefaultDatabase}
	s.catalogs[flagCatalog] = s.flagged
	s.current = namespace{flagCatalog, catalog.DefaultDatabase}
	return s
}

// planner makes one Plan.
type planner struct {
	*Session
	ctx  context.Context
	plan *Plan
	// tables and sources are those of the job, by location and by name.
	tables  map[string]*catalog.Table
	sources map[string]*jobSource
	// statements counts, by their text, those that a job file runs only once.
	statements map[string]int
	// edits holds the places of the statements that change or remove stored rows.
	edits []sql.Pos
	// created marks, by location, the tables and databases that the script creates.
	created map[string]bool
	// mismatched holds, by location, the declarations that match no definition of their tables so far.
	mismatched map[string]declaration
	unused     []string
	// written marks the tables that a statement writes, and replayed holds the last version that an ALTER has stood for.
	written  map[string]bool
	replayed map[string]int
	// evolved holds, by source, the fields that have outgrown its definition. It is known only when the job is bound again.
	evolved   map[string]schema.Fields
	rebinding bool
	// relations counts what the current statement has expanded to.
	relations, depth int
}

func newPlanner(ctx context.Context, s *Session) *planner {
	return &planner{
		Session: s, ctx: ctx, plan: &Plan{}, tables: map[string]*catalog.Table{}, sources: map[string]*jobSource{},
		statements: map[string]int{}, written: map[string]bool{}, replayed: map[string]int{},
		created: map[string]bool{}, mismatched: map[string]declaration{},
	}
}

// Plan checks statements. A mistake in them is an *sql.Error, and the plan is then good only for its warnings, which
// may explain it. Run or drop a plan before making another.
func (s *Session) Plan(ctx context.Context, statements []sql.Statement) (plan *Plan, err error) {
	defer sql.Catch(&err)
	defer s.catalog.Forget()
	s.declared = map[string]*schema.Table{}
	p := newPlanner(ctx, s)
	plan = p.plan
	for i, statement := range statements {
		p.relations = 0
		if s.Follows && i == len(statements)-1 {
			p.add(p.follow(statement))
		} else {
			p.statement(statement)
		}
	}
	p.checkDeclarations()
	if plan.Job != nil && plan.Job.hasEvolved() {
		p.rebind()
	}
	p.linkValues()
	if p.Restartable {
		p.checkUpgrade()
	}
	if len(p.unused) > 0 {
		p.plan.Warnings = append(p.plan.Warnings, "unused, since only Flink needs them: "+strings.Join(p.unused, ", "))
	}
	return plan, nil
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
		p.insert(s)
	case *sql.Modify:
		p.add(p.modify(s))
	case *sql.Merge:
		p.checkTarget(s.Target.Name)
		p.add(p.merge(s))
	case *sql.Truncate:
		p.truncate(s.Pos, s.Table, s.Spelling, func(table *catalog.Table) sql.Expr {
			return anyPartition(s.Pos, table, s.Partitions)
		})
	case *sql.Query:
		p.add(p.query(s))
	case *sql.Show:
		p.add(p.show(s))
	case *sql.Describe:
		p.add(p.describe(s))
	case *sql.Procedure:
		p.procedure(s)
	}
}

func (p *planner) add(step Step) {
	if p.plan.Job == nil {
		p.plan.Before = append(p.plan.Before, step)
	} else {
		p.plan.After = append(p.plan.After, step)
	}
}

// change adds a change of the catalog. They all come before the job, whose later INSERTs may need them.
func (p *planner) change(at sql.Pos, place catalog.Place, what string, action catalog.Action) *Change {
	if p.tables[place.String()] != nil {
		at.Fail("move this statement in front of the INSERTs", "the job already writes %s, so it cannot be changed here", place)
	}
	change := &Change{Pos: at, What: what, Apply: action}
	p.plan.Before = append(p.plan.Before, change)
	return change
}

func (p *planner) noteUnused(what string) {
	if !slices.Contains(p.unused, what) {
		p.unused = append(p.unused, what)
	}
}

func (p *planner) warn(at sql.Pos, format string, args ...any) {
	p.plan.Warnings = append(p.plan.Warnings, at.String()+": "+fmt.Sprintf(format, args...))
}

// check fails the statement if there is an error. One about an option is placed where the option was written.
func check(at sql.Pos, options sql.Options, err error) {
	if err == nil {
		return
	}
	fault, isOption := errors.AsType[*option.Error](err)
	if !isOption {
		at.Fail("check the warehouse's path and permissions", "%v", err)
	}
	for _, o := range options {
		if o.Key == fault.Key {
			at = o.Pos
		}
	}
	at.Fail(fault.Hint, "%s", fault.Cause())
}
