package main

import (
	"errors"
	"os"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"merger/config"
	"merger/internal/base/option"
	"merger/internal/catalog"
	"merger/internal/command"
	"merger/internal/command/output"
	"merger/internal/runtime"
	"merger/internal/sql"
	"merger/schema"
)

const (
	memoryBytesMin = 64 << 20
	// codeBytes is the part of the budget that the Go runtime does not see: the program itself, and some room.
	codeBytes = 48 << 20
)

// common are the flags of every command that takes SQL.
type common struct {
	warehouse, memory, output string
	logFormat, logLevel       string
	settings                  []string
	// adopted is set by the command of that name.
	adopted *schema.Table
}

func (f *common) register(cmd *cobra.Command, logLevel string) {
	flags := cmd.Flags()
	flags.StringVar(&f.warehouse, "warehouse", "", "the folder or s3:// `location` of the tables, for SQL that creates no catalog")
	flags.StringArrayVarP(&f.settings, "set", "D", nil, "`KEY=VALUE`, as a SET before the first statement")
	flags.StringVar(&f.memory, "memory", "1GiB", "the memory budget, as a `size` such as 512MiB")
	flags.StringVar(&f.output, "output", "table", "the `format` of query results: table, jsonl, csv or raw-csv")
	flags.StringVar(&f.logFormat, "log-format", "text", "the `format` of logs: text or json")
	flags.StringVar(&f.logLevel, "log-level", logLevel, "the lowest `level` to log: debug, info, warn or error")
}

// options returns what -D gives.
func (f *common) options() map[string]string {
	options := map[string]string{}
	for _, setting := range f.settings {
		key, text, _ := strings.Cut(setting, "=")
		options[key] = text
	}
	return options
}

// process is what a command needs to plan and run SQL.
type process struct {
	*command.Runner
	session *config.Session
	console *console
	// prelude holds the SETs of the command line, until they have been planned.
	prelude []sql.Statement
}

func (f *common) start(cmd *cobra.Command) (*process, error) {
	memory, ok := option.ParseSize(f.memory)
	if !ok || memory < memoryBytesMin {
		return nil, usagef("--memory cannot be %q; give a whole number and a unit, from 64MiB on", f.memory)
	}
	format := output.Format(f.output)
	if !slices.Contains(output.Formats, f.output) {
		return nil, usagef("--output cannot be %q; the choices are table, jsonl, csv and raw-csv", f.output)
	}
	if f.logFormat != "text" && f.logFormat != "json" {
		return nil, usagef("--log-format cannot be %q; the choices are text and json", f.logFormat)
	}
	level, err := zapcore.ParseLevel(f.logLevel)
	if err != nil {
		return nil, usagef("--log-level cannot be %q; the choices are debug, info, warn and error", f.logLevel)
	}
	p := &process{console: newConsole(cmd.ErrOrStderr(), f.logFormat == "json")}
	p.Runner = &command.Runner{
		Options: runtime.Options{MemoryBytes: memory, Log: p.console.logger(level)}, Out: cmd.OutOrStdout(), Format: format,
		WatchStatement: p.console.watchStatement,
	}
	zap.ReplaceGlobals(p.Log) // The stores warn through it.
	for i, setting := range f.settings {
		key, text, found := strings.Cut(setting, "=")
		if !found {
			return nil, usagef("-D takes KEY=VALUE, and number %d has no =", i+1)
		}
		p.prelude = append(p.prelude, &sql.Set{Option: sql.Option{Pos: sql.Pos{File: "-D", Line: i + 1, Column: 1}, Key: key, Value: text}})
	}
	p.session, err = config.NewSession(f.warehouse, f.options())
	if err != nil {
		return nil, usageError{err}
	}
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(memory - min(memory/5, codeBytes))
	}
	return p, nil
}

func (p *process) plan(cmd *cobra.Command, statements []sql.Statement) (*config.Plan, error) {
	statements = append(p.prelude, statements...)
	p.prelude = nil
	plan, err := command.Plan(cmd.Context(), p.session, statements)
	for _, warning := range plan.Warnings {
		p.Log.Warn(warning)
	}
	return plan, err
}

// startJob is start, and then the plan of job files as one script.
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
	plan, err := p.plan(cmd, statements)
	return p, plan, err
}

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
		statements = append(statements, parsed...)
		if len(parsed) == 0 {
			return nil, usagef("%s holds no SQL statement", file)
		}
	}
	return statements, nil
}

func needJobFiles(_ *cobra.Command, args []string) error {
	if len(args) == 0 {
		return usagef("name a job file, such as job.sql")
	}
	return nil
}

// onTables calls work, with temporary state, for the tables that a job writes, or the one of a name that is not "".
func (f *common) onTables(cmd *cobra.Command, files []string, name string, work func(*process, *config.Plan, []*catalog.Table) error) error {
	p, plan, err := f.startJob(cmd, files)
	if err != nil {
		return err
	} else if plan.Job == nil {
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

// withTemporaryState is for commands other than run. A job may be using its own state, so they load what they need afresh.
func (p *process) withTemporaryState(work func() error) (err error) {
	p.StateFolder, err = os.MkdirTemp("", "merger-state-")
	if err != nil {
		return err
	}
	return errors.Join(work(), os.RemoveAll(p.StateFolder))
}
