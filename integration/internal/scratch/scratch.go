// Package scratch gives tests temporary folders that are fast to write to. It is safe for concurrent use.
package scratch

import (
	"os"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// Folder is like t.TempDir, but uses the in-memory file system /dev/shm if that exists and has room. Every commit calls
// fsync, which costs nothing there.
func Folder(t *testing.T) string {
	const inMemory, freeBytesMin = "/dev/shm", 1 << 30
	usage, err := vfs.Default.GetDiskUsage(inMemory)
	if err != nil || usage.AvailBytes < freeBytesMin {
		return t.TempDir()
	}
	folder, err := os.MkdirTemp(inMemory, "merger-")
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
