// Command merger turns Kafka change streams into one wide Paimon table, exactly once.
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

	"merger/internal/command/output"
	"merger/internal/sql"
	"merger/internal/storage"
)

// The exit statuses.
const (
	exitDone = iota
	exitFailed
	exitUsage
)

// usageError is a mistake on the command line.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

func main() {
	ctx, stop := context.WithCancel(context.Background())
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		<-signals
		fmt.Fprintln(os.Stderr, "\nmerger: stopping after a last commit; signal again to stop at once, which loses nothing either")
		stop()
		<-signals
		os.Exit(exitFailed)
	}()
	os.Exit(run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}

func run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	cobra.EnableCommandSorting = false
	root := &cobra.Command{
		Use:     "merger",
		Short:   "merger turns Kafka change streams into one wide Paimon table, exactly once",
		Version: fullVersion(),
		Example: "  merger demo\n  merger init --brokers localhost:9092 --topics orders,payments > job.sql\n" +
			"  merger run job.sql --warehouse lake --http 9090\n  merger sql --warehouse lake 'SELECT * FROM wide LIMIT 10'",

		SilenceErrors: true, SilenceUsage: true,
	}
	// Whatever fails before a command's own work has begun is a mistake in how it was called.
	begun := false
	for _, cmd := range []*cobra.Command{
		demoCommand(), initCommand(), checkCommand(), runCommand(), sqlCommand(), explainCommand(),
		offsetsCommand(), replayCommand(), verifyCommand(), adoptCommand(), versionCommand(),
	} {
		complete(cmd)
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
		_, _ = fmt.Fprintf(stderr, "merger: %v\nRun '%s --help' for usage.\n", output.Printable(err.Error()), cmd.CommandPath())
		return exitUsage
	}
	if storage.IsDiskTrouble(err) {
		err = fmt.Errorf("%w\n  hint: %s", err, storage.DiskHint)
	}
	_, _ = fmt.Fprintln(stderr, "merger:", output.Printable(err.Error()))
	return exitFailed
}

// complete tells a shell what a command's arguments and flags can be.
func complete(cmd *cobra.Command) {
	cmd.ValidArgsFunction = cobra.NoFileCompletions
	if strings.Contains(cmd.Use, "JOB.sql") {
		cmd.ValidArgsFunction = cobra.FixedCompletions([]string{"sql"}, cobra.ShellCompDirectiveFilterFileExt)
	}
	// These fail only for a flag that the command lacks.
	for flag, choices := range map[string][]string{
		"output": output.Formats, "log-format": {"text", "json"}, "log-level": {"debug", "info", "warn", "error"}, "reset": {"available", "earliest", "latest"},
	} {
		_ = cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp))
	}
	for _, flag := range []string{"warehouse", "state-dir", "dir", "from"} {
		_ = cmd.MarkFlagDirname(flag)
	}
}
