package source

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// isOpenForWriting reports whether any process has the file open for writing. It asks for a read lease (see fcntl(2)),
// which Linux refuses while a writer exists. It reports false when it cannot tell: for files that other users own, and
// on some network file systems.
func isOpenForWriting(file *os.File) bool {
	_, err := unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_RDLCK)
	if err == nil {
		_, _ = unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_UNLCK) // Closing the file also ends the lease.
		return false
	}
	// NFS and SMB refuse a lease unless the server has delegated the file, so there a refusal proves nothing.
	var system unix.Statfs_t
	if unix.Fstatfs(int(file.Fd()), &system) != nil {
		return false
	}
	switch uint32(system.Type) {
	case unix.NFS_SUPER_MAGIC, unix.CIFS_SUPER_MAGIC, unix.SMB2_SUPER_MAGIC:
		return false
	}
	return errors.Is(err, unix.EAGAIN)
}
