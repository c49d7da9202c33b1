//go:build !linux

package source

import "os"

// isOpenForWriting always reports false, because only Linux offers a way to tell.
func isOpenForWriting(*os.File) bool { return false }
