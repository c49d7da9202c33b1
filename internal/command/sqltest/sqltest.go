// Package sqltest plans and runs SQL inside a test's own process. Its functions panic on any error.
package sqltest

import (
	"context"
	"os"
	"strings"

	"go.uber.org/zap"

	"merger/config"
	"merger/internal/command"
	"merger/internal/command/output"
	"merger/internal/runtime"
	"merger/internal/sql"
)

// Evolving holds the options of a Paimon data-evolution table (one without a primary key, whose columns can be
// rewritten separately), for a WITH clause. As few as two files trigger a compaction.
const Evolving = "'row-tracking.enabled' = 'true', 'data-evolution.enabled' = 'true', 'compaction.min.file-num' = '2'"

// Options returns runtime options with a small memory budget and no logging.
func Options() runtime.Options {
	return runtime.Options{StateFolder: os.TempDir(), MemoryBytes: 64 << 20, Log: zap.NewNop()}
}

// Plan plans a script, without running it.
func Plan(warehouse, text string) *config.Plan {
	session := must(config.NewSession(warehouse, nil))
	statements := must(sql.Parse("SQL", text, nil))
	return must(command.Plan(context.Background(), session, statements))
}

// Run runs a script on tables without a primary key. It returns the result of the script's query on one line, without a
// header: commas separate the values, and spaces separate the rows.
func Run(warehouse, text string) string {
	var out strings.Builder
	runner := &command.Runner{Options: Options(), Out: &out, Format: output.RawCSV}
	if err := runner.Run(context.Background(), Plan(warehouse, text)); err != nil {
		panic(err)
	}
	_, rows, _ := strings.Cut(out.String(), "\n")
	return strings.ReplaceAll(strings.TrimSuffix(rows, "\n"), "\n", " ")
}

func must[T any](result T, err error) T {
	if err != nil {
		panic(err)
	}
	return result
}
