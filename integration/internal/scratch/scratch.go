// Package scratch gives the simulations their folders.
package scratch

import (
	"os"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// Folder is t.TempDir, but in memory if there is room. Every commit syncs, so that is much faster.
func Folder(t *testing.T) string {
	const memory, roomMin = "/dev/shm", 1 << 30
	if usage, err := vfs.Default.GetDiskUsage(memory); err != nil || usage.AvailBytes < roomMin {
		return t.TempDir()
	}
	folder, err := os.MkdirTemp(memory, "merger-")
	if err != nil {
		return t.TempDir()
	}
	t.Cleanup(func() {
		if err := os.RemoveAll(folder); err != nil {
			t.Error(err)
		}
	})
	return folder
}
