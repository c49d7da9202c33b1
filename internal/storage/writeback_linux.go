package storage

import (
	"os"

	"golang.org/x/sys/unix"
)

// startWriteback does not wait. The sync that follows reports any fault.
func startWriteback(file *os.File) {
	_ = unix.SyncFileRange(int(file.Fd()), 0, 0, unix.SYNC_FILE_RANGE_WRITE)
}
