//go:build interop

package integration

import (
	"net/http"
	"path/filepath"
	"syscall"
	"testing"

	"merger/internal/runtime/status"
)

// The health check fails once a table's writer has made no progress for 30 seconds. The test has to wait that long.
func TestSlowHealthFailsWhileTheStoreHangs(t *testing.T) {
	t.Parallel()
	k := onOwnBroker(t)
	s := k.serve(k.job("t", earliest))
	s.await("the start", func(*status.Status) bool { return true })
	s.answers("/healthz", http.StatusOK, "running")

	// Opening a named pipe without a writer blocks, like a read from a file system that has stopped answering.
	k.must(syscall.Mkfifo(filepath.Join(tableFolder(k.warehouse, "t"), "snapshot", "snapshot-2"), 0o600))
	s.await("the stall", func(current *status.Status) bool { return current.Stall != "" })
	s.answers("/healthz", http.StatusServiceUnavailable, "default.t has made no progress")
	s.awaitMetrics("merger_ready 0")
	k.kill(s.running)
}
