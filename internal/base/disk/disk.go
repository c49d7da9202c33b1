// Package disk recognises the errors of a full or broken local disk. It has no state.
package disk

import (
	"errors"
	"slices"
	"syscall"
)

// Hint tells the user what to do about an error that IsFailure recognises.
const Hint = "make room on that disk, or repair it, and start again; nothing is lost"

var failures = []syscall.Errno{syscall.ENOSPC, syscall.EDQUOT, syscall.EFBIG, syscall.EROFS, syscall.EIO}

// IsFailure reports whether an error comes from a disk that is full, or that takes no more writes.
func IsFailure(err error) bool {
	errno, _ := errors.AsType[syscall.Errno](err)
	return slices.Contains(failures, errno)
}
