package main

import (
	"os"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"merger/config"
	"merger/internal/base/option"
	"merger/internal/command"
	"merger/internal/command/output"
	"merger/internal/command/rebuild"
	"merger/internal/runtime"
	"merger/internal/sql"
	"merger/schema"
)

const (
	memoryBytesMin = 64 << 20
	// unmanagedBytes is the part of the memory budget that is reserved for what Go's memory limit does not count: the
	// program's own code, and a safety margin.
	unmanagedBytes = 48 << 20
)

var (
	logFormats = []string{"text", "json"}
	logLevels  = []string{"debug", "info", "warn", "error"}
)

// common holds the flags of every command that takes SQL.
type common struct {
	warehouse string
	memory    string
	output    string
	logFormat string
	logLevel  string
	// settings holds the values of -D, each KEY=VALUE.
	settings []string
	// rebuild holds the flags of registerRebuild.
	rebuild rebuild.Request
	// adopted is not a flag. The command merger adopt sets it to the definition of the table that it copies. The job
	// file then needs no CREATE TABLE for the copy.
	adopted *schema.Table
}

// register adds the common flags to a command. The argument logLevel is the default of --log-level.
func (f *common) register(cmd *cobra.Command, logLevel string) {
	flags := cmd.Flags()
	flags.StringVar(&f.warehouse, "warehouse", "",
		"the folder or s3:// `location` of the tables, if the SQL has no CREATE CATALOG")
	flags.StringArrayVarP(&f.settings, "set", "D", nil, "`KEY=VALUE`, as if the SQL began with that SET statement")
	flags.StringVar(&f.memory, "memory", "1GiB", "the memory budget, as a `size` such as 512MiB")
	flags.StringVar(&f.output, "output", "table", "the `format` of query results: table, jsonl, csv or raw-csv")
	flags.StringVar(&f.logFormat, "log-format", "text", "the `format` of logs: text or json")
	flags.StringVar(&f.logLevel, "log-level", logLevel, "the lowest `level` to log: debug, info, warn or error")
}

// registerRebuild adds the flags that ask for a rebuild.
func (f *common) registerRebuild(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&f.rebuild.IsGiven, "rebuild", false,
		"first compute anew the tables whose query has changed, while readers see their old rows")
	cmd.Flags().BoolVar(&f.rebuild.DiscardsOtherWrites, "discard-other-writes", false,
		"let --rebuild drop what other jobs, statements and engines have written into those tables")
}

// requireFlags makes flags mandatory. The command must have defined them.
func requireFlags(cmd *cobra.Command, names ...string) {
	for _, name := range names {
		_ = cmd.MarkFlagRequired(name) // This fails only for an undefined flag.
	}
}

// options returns the values of -D, by key.
func (f *common) options() map[string]string {
	options := map[string]string{}
	for _, setting := range f.settings {
		key, text, _ := strings.Cut(setting, "=")
		options[key] = text
	}
	return options
}

// setStatements returns a SET statement for each -D. An error in the nth statement is reported as if it were on line n
// of a file named "-D".
func (f *common) setStatements() (statements []sql.Statement, err error) {
	for i, setting := range f.settings {
		key, text, found := strings.Cut(setting, "=")
		if !found {
			return nil, usagef("-D takes KEY=VALUE, and -D number %d has no =", i+1)
		}
		position := sql.Pos{File: "-D", Line: i + 1, Column: 1}
		statements = append(statements, &sql.Set{Option: sql.Option{Pos: position, Key: key, Value: text}})
	}
	return statements, nil
}

// start checks the common flags, and sets up the process: its logger, its SQL session, and Go's memory limit.
func (f *common) start(cmd *cobra.Command) (*process, error) {
	memory, ok := option.ParseSize(f.memory)
	if !ok || memory < memoryBytesMin {
		return nil, usagef("--memory cannot be %q; give a whole number and a unit, from 64MiB on", f.memory)
	}
	if !slices.Contains(output.Formats, f.output) {
		return nil, usagef("--output cannot be %q; the choices are table, jsonl, csv and raw-csv", f.output)
	}
	if !slices.Contains(logFormats, f.logFormat) {
		return nil, usagef("--log-format cannot be %q; the choices are text and json", f.logFormat)
	}
	level, err := zapcore.ParseLevel(f.logLevel)
	if err != nil {
		return nil, usagef("--log-level cannot be %q; the choices are debug, info, warn and error", f.logLevel)
	}
	p := &process{console: newConsole(cmd.ErrOrStderr(), f.logFormat == "json")}
	p.Runner = &command.Runner{
		Options:        runtime.Options{MemoryBytes: memory, Log: p.console.logger(level)},
		Out:            cmd.OutOrStdout(),
		Format:         output.Format(f.output),
		WatchStatement: p.console.watchStatement,
	}
	zap.ReplaceGlobals(p.Log) // The package storage logs outages through the global logger.
	p.prelude, err = f.setStatements()
	if err != nil {
		return nil, err
	}
	p.session, err = config.NewSession(f.warehouse, f.options())
	if err != nil {
		return nil, usageError{err}
	}
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(memory - min(memory/5, unmanagedBytes))
	}
	return p, nil
}
