package main

import (
	"errors"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"merger/config"
	"merger/internal/catalog"
	"merger/internal/command"
	"merger/internal/sql"
)

// process holds what a command needs to plan and run SQL.
type process struct {
	*command.Runner
	session *config.Session
	console *console
	// prelude holds the SET statements that -D stands for. They are planned once, before the first of the user's
	// statements.
	prelude []sql.Statement
}

// plan plans statements in the process's session, and logs the planner's warnings.
func (p *process) plan(cmd *cobra.Command, statements []sql.Statement) (*config.Plan, error) {
	statements = append(p.prelude, statements...)
	p.prelude = nil
	plan, err := command.Plan(cmd.Context(), p.session, statements)
	for _, warning := range plan.Warnings {
		p.Log.Warn(warning)
	}
	return plan, err
}

// withTemporaryState runs work with an empty folder for local state, and deletes the folder afterwards. Local state is
// an on-disk cache of the tables' rows. Only merger run uses the permanent folder for it; the other commands stay out
// of that folder, because a running job may be using it.
func (p *process) withTemporaryState(work func() error) (err error) {
	p.StateFolder, err = os.MkdirTemp("", "merger-state-")
	if err != nil {
		return err
	}
	workErr := work()
	removeErr := os.RemoveAll(p.StateFolder)
	return errors.Join(workErr, removeErr)
}

// needJobFiles checks the arguments of a command that takes job files.
func needJobFiles(_ *cobra.Command, args []string) error {
	if len(args) == 0 {
		return usagef("name a job file, such as job.sql")
	}
	return nil
}

// parseFiles parses SQL files as one script.
func parseFiles(files []string) (statements []sql.Statement, err error) {
	for _, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			return nil, usagef("cannot read the file %q: %w", file, errors.Unwrap(err))
		}
		parsed, err := sql.Parse(file, string(text), os.LookupEnv)
		if err != nil {
			return nil, err
		}
		if len(parsed) == 0 {
			return nil, usagef("%s holds no SQL statement", file)
		}
		statements = append(statements, parsed...)
	}
	return statements, nil
}

// startJob sets up the process, and plans job files as one script. It runs nothing.
func (f *common) startJob(cmd *cobra.Command, files []string) (*process, *config.Plan, error) {
	p, err := f.start(cmd)
	if err != nil {
		return nil, nil, err
	}
	statements, err := parseFiles(files)
	if err != nil {
		return nil, nil, err
	}
	p.session.Restartable = true
	p.session.Adopted = f.adopted
	p.session.Rebuilds = f.rebuild.IsGiven
	p.Rebuild = f.rebuild
	if f.rebuild.DiscardsOtherWrites && !f.rebuild.IsGiven {
		return nil, nil, usagef("--discard-other-writes needs --rebuild")
	}
	plan, err := p.plan(cmd, statements)
	return p, plan, err
}

// tablesWork is the work of a command on some of the tables that a job writes.
type tablesWork func(p *process, plan *config.Plan, tables []*catalog.Table) error

// onTables plans job files, and calls work once, with temporary local state. It passes the table with the given name,
// or every table that the job writes if the name is "".
func (f *common) onTables(cmd *cobra.Command, files []string, name string, work tablesWork) error {
	p, plan, err := f.startJob(cmd, files)
	if err != nil {
		return err
	}
	if plan.Job == nil {
		return usagef("no INSERT reads a source, so there is no job")
	}
	var tables []*catalog.Table
	for _, reading := range command.Readings(plan.Job, name, "") {
		if !slices.Contains(tables, reading.Table) {
			tables = append(tables, reading.Table)
		}
	}
	if tables == nil {
		return usagef("the job writes no table %s; merger check lists them", name)
	}
	return p.withTemporaryState(func() error { return work(p, plan, tables) })
}
