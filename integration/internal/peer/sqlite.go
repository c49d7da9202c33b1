package peer

import (
	"context"
	"os/exec"
)

// SQLite starts the program in sqlite_program.go, which needs only Go. It is compiled without optimisation, which saves
// more time than the small queries of a test lose.
func SQLite(ctx context.Context) (*Tool, error) {
	const unoptimised = "-gcflags=github.com/ncruces/...=-N -l -dwarf=false"
	command := exec.CommandContext(ctx, "go", "run", unoptimised, Path("internal/peer/sqlite_program.go"))
	return Start(command, "CGO_ENABLED=0")
}
