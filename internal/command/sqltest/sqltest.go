// Package sqltest runs SQL inside a test's own process.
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

// Evolving are the options of a data-evolution table whose few small files are compacted.
const Evolving = "'row-tracking.enabled' = 'true', 'data-evolution.enabled' = 'true', 'compaction.min.file-num' = '2'"

// Options returns modest resources.
func Options() runtime.Options {
	return runtime.Options{StateFolder: os.TempDir(), MemoryBytes: 64 << 20, Log: zap.NewNop()}
}

// Plan plans a script. It panics if that fails.
func Plan(warehouse, text string) *config.Plan {
	session := must(config.NewSession(warehouse, nil))
	return must(command.Plan(context.Background(), session, must(sql.Parse("SQL", text, nil))))
}

// Run runs a script on tables without a key, and returns the rows of its query as CSV with spaces between them. It panics
// if that fails.
func Run(warehouse, text string) string {
	var out strings.Builder
	must(0, (&command.Runner{Options: Options(), Out: &out, Format: output.RawCSV}).Run(context.Background(), Plan(warehouse, text)))
	_, rows, _ := strings.Cut(out.String(), "\n")
	return strings.ReplaceAll(strings.TrimSuffix(rows, "\n"), "\n", " ")
}

func must[T any](result T, err error) T {
	if err != nil {
		panic(err)
	}
	return result
}
