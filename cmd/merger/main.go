// Command merger turns Kafka change streams into one wide Paimon table, exactly once.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"github.com/spf13/cobra"

	"merger/internal/sql"
	"merger/internal/storage"
)

// The exit statuses.
const (
	exitDone = iota
	exitFailed
	exitUsage
)

// version is set by the Makefile.
var version = "devel"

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
	root := &cobra.Command{
		Use:     "merger",
		Short:   "merger turns Kafka change streams into one wide Paimon table, exactly once",
		Version: fullVersion(),
		Example: "  merger demo\n  merger run job.sql\n  merger sql --warehouse lake 'SELECT * FROM wide LIMIT 10'",

		SilenceErrors: true, SilenceUsage: true,
	}
	// Whatever fails before a command's own work has begun is a mistake in how it was called.
	begun := false
	for _, command := range []*cobra.Command{demoCommand(), runCommand(), checkCommand(), sqlCommand(), offsetsCommand(), replayCommand(), verifyCommand(), adoptCommand()} {
		work := command.RunE
		command.RunE = func(command *cobra.Command, args []string) error {
			begun = true
			return work(command, args)
		}
		root.AddCommand(command)
	}
	root.SetArgs(args)
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)
	command, err := root.ExecuteContextC(ctx)
	switch {
	case err == nil:
		return exitDone
	case errors.As(err, new(*sql.Error)):
		_, _ = fmt.Fprintln(stderr, err)
		return exitUsage
	case !begun || errors.As(err, new(usageError)):
		_, _ = fmt.Fprintf(stderr, "merger: %v\nRun '%s --help' for usage.\n", err, command.CommandPath())
		return exitUsage
	}
	if storage.IsDiskTrouble(err) {
		err = fmt.Errorf("%w\n  hint: %s", err, storage.DiskHint)
	}
	_, _ = fmt.Fprintln(stderr, "merger:", err)
	return exitFailed
}

func fullVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok && version == "devel" && info.Main.Version != "(devel)" && info.Main.Version != "" {
		return info.Main.Version
	}
	return version
}
