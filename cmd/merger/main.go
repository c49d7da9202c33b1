// Command merger turns Kafka change streams into one wide Paimon table, exactly once.
//
// This package handles flags, signals, logs, the prompt and the exit status. Each subcommand has a file of its own, and
// leaves its real work to the package internal/command.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"merger/internal/base/disk"
	"merger/internal/command/output"
	"merger/internal/sql"
)

// The exit statuses.
const (
	exitDone   = 0
	exitFailed = 1
	// exitUsage is for a mistake on the command line or in the SQL, which a retry cannot fix.
	exitUsage = 2
)

// usageError is a mistake on the command line.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// main cancels the command's context at the first signal, and exits at the second.
func main() {
	ctx, stop := context.WithCancel(context.Background())
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		<-signals
		fmt.Fprintln(os.Stderr,
			"\nmerger: stopping after a last commit; signal again to stop at once, which loses nothing either")
		stop()
		<-signals
		os.Exit(exitFailed)
	}()
	os.Exit(run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}

// run runs one command, and returns the exit status.
func run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	cobra.EnableCommandSorting = false
	root := &cobra.Command{
		Use:     "merger",
		Short:   "merger turns Kafka change streams into one wide Paimon table, exactly once",
		Version: fullVersion(),
		Example: `  merger demo
  merger init --brokers localhost:9092 --topics orders,payments > job.sql
  merger run job.sql --warehouse lake --http 9090
  merger sql --warehouse lake 'SELECT * FROM wide LIMIT 10'`,

		SilenceErrors: true, SilenceUsage: true,
	}
	// cobra's own errors, such as an unknown flag, have no type to recognise them by. So every error that occurs before
	// a RunE has begun counts as a mistake on the command line.
	begun := false
	for _, cmd := range []*cobra.Command{
		demoCommand(), initCommand(), checkCommand(), runCommand(), sqlCommand(), explainCommand(),
		offsetsCommand(), replayCommand(), verifyCommand(), adoptCommand(), versionCommand(),
	} {
		registerCompletions(cmd)
		work := cmd.RunE
		cmd.RunE = func(cmd *cobra.Command, args []string) error {
			begun = true
			return work(cmd, args)
		}
		root.AddCommand(cmd)
	}
	root.SetArgs(args)
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)
	cmd, err := root.ExecuteContextC(ctx)
	switch {
	case err == nil:
		return exitDone
	case errors.As(err, new(*sql.Error)):
		_, _ = fmt.Fprintln(stderr, output.Printable(err.Error()))
		return exitUsage
	case !begun || errors.As(err, new(usageError)):
		_, _ = fmt.Fprintln(stderr, "merger:", output.Printable(err.Error()))
		_, _ = fmt.Fprintf(stderr, "Run '%s --help' for usage.\n", cmd.CommandPath())
		return exitUsage
	}
	if disk.IsFailure(err) {
		err = fmt.Errorf("%w\n  hint: %s", err, disk.Hint)
	}
	_, _ = fmt.Fprintln(stderr, "merger:", output.Printable(err.Error()))
	return exitFailed
}

// registerCompletions tells a shell how to complete a command's arguments and the values of its flags.
func registerCompletions(cmd *cobra.Command) {
	cmd.ValidArgsFunction = cobra.NoFileCompletions
	if strings.Contains(cmd.Use, "JOB.sql") {
		cmd.ValidArgsFunction = cobra.FixedCompletions([]string{"sql"}, cobra.ShellCompDirectiveFilterFileExt)
	}
	// The calls below fail for the flags that this command does not have, which is harmless.
	for flag, choices := range map[string][]string{
		"output":     output.Formats,
		"log-format": logFormats,
		"log-level":  logLevels,
		"reset":      {"available", "earliest", "latest"},
	} {
		_ = cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp))
	}
	for _, flag := range []string{"warehouse", "state-dir", "dir", "from"} {
		_ = cmd.MarkFlagDirname(flag)
	}
}
