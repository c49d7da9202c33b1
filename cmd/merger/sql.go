package main

import (
	"errors"
	"io"
	"os"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"

	"merger/internal/command/output"
	"merger/internal/sql"
)

func sqlCommand() *cobra.Command {
	var flags common
	var files []string
	var profile string
	var follow bool
	cmd := &cobra.Command{
		Use:   "sql [SQL]",
		Short: "Query, change and maintain tables",
		Long: `Run SQL statements. They come from the argument, from the files given with -f, or from standard input.
If standard input is a terminal, merger shows a prompt.`,
		Example: `  merger sql --warehouse lake 'SELECT * FROM wide WHERE id = 7'
  merger sql --warehouse lake "CALL sys.compact('default.wide')"
  merger sql --warehouse lake --output jsonl -f report.sql
  merger sql --warehouse lake --follow 'SELECT id, status FROM wide'`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 1 || (len(args) == 1 && len(files) > 0) {
				return errors.New("give the statements as one quoted argument, or with -f")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			p, err := flags.start(cmd)
			if err != nil {
				return err
			}
			p.session.Follows = follow
			// Most statements have a small heap, and with Go's default they would spend a quarter of their time in
			// garbage collection. The memory limit from --memory still applies.
			if os.Getenv("GOGC") == "" {
				debug.SetGCPercent(800)
			}
			return p.withTemporaryState(func() error {
				return profiled(profile, func() error { return p.runSQL(cmd, files, args) })
			})
		},
	}
	flags.register(cmd, "warn")
	cmd.Flags().StringArrayVarP(&files, "file", "f", nil, "read the statements from this `file`")
	cmd.Flags().BoolVar(&follow, "follow", false,
		"after the last query's rows, keep printing its table's changes, until a signal or the query's LIMIT")
	cmd.Flags().StringVar(&profile, "cpu-profile", "", "write a CPU profile to this `file`")
	return cmd
}

// runSQL runs the statements from the files, from the argument, from a prompt or from standard input.
func (p *process) runSQL(cmd *cobra.Command, files, args []string) error {
	switch {
	case len(files) > 0:
		statements, err := parseFiles(files)
		if err != nil {
			return err
		}
		return p.runStatements(cmd, statements)
	case len(args) > 0 && strings.HasSuffix(args[0], ".sql") && !strings.Contains(args[0], " "):
		return usagef("to run a file, write -f %s", args[0])
	case len(args) > 0:
		return p.runText(cmd, "SQL", args[0])
	case output.IsTerminal(cmd.InOrStdin()):
		return p.prompt(cmd)
	}
	text, err := io.ReadAll(cmd.InOrStdin())
	if err != nil {
		return err
	}
	return p.runText(cmd, "stdin", string(text))
}

// runText parses and runs SQL text. Errors use name in place of a file's name.
func (p *process) runText(cmd *cobra.Command, name, text string) error {
	statements, err := sql.Parse(name, text, os.LookupEnv)
	if err != nil {
		return err
	}
	return p.runStatements(cmd, statements)
}

// runStatements plans and runs statements. It refuses a streaming job, which is for merger run.
func (p *process) runStatements(cmd *cobra.Command, statements []sql.Statement) error {
	plan, err := p.plan(cmd, statements)
	if err != nil {
		return err
	}
	if plan.Job != nil {
		insert := plan.Job.Position()
		return insert.Errorf("save the script, and give it to merger run", "an INSERT that reads a source is a job")
	}
	return p.Run(cmd.Context(), plan)
}
