package runtime

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/cespare/xxhash/v2"

	"merger/engine/lsm"
	"merger/internal/catalog"
)

const (
	// slotsMax bounds the processes that write one table from a user's default state folder.
	slotsMax = 16
	// locationFile, in a table's state, says which table it is.
	locationFile = "table"
)

// LockState keeps other processes out of a state folder that the user has named.
func LockState(folder string) (io.Closer, error) { return lsm.Lock(folder) }

// openState has open take a folder for a table's state. In the default folder, which no process locks as a whole, a run that
// is about to be fenced may still hold it, so a new one takes the next slot.
func openState(plan *catalog.Table, folder string, open func(slotFolder string) error) (slotFolder string, err error) {
	for slot := range slotsMax {
		slotFolder = filepath.Join(folder, fmt.Sprintf("%016x-%d", xxhash.Sum64String(plan.Location()), slot))
		err = open(slotFolder)
		if !errors.Is(err, lsm.ErrLocked) {
			break
		}
	}
	if err == nil {
		_ = os.WriteFile(filepath.Join(slotFolder, locationFile), []byte(plan.Location()), 0o600) // It only serves DefaultState.
	}
	return slotFolder, err
}

// DefaultState returns the user's default state folder, less the state of local tables that no longer exist.
func DefaultState() string {
	folder := filepath.Join(os.TempDir(), "merger-state-"+strconv.Itoa(os.Getuid()))
	if cache, err := os.UserCacheDir(); err == nil {
		folder = filepath.Join(cache, "merger", "state")
	}
	markers, _ := filepath.Glob(filepath.Join(folder, "*-*", locationFile))
	for _, marker := range markers {
		location, _ := os.ReadFile(marker)
		if _, err := os.Stat(string(location)); strings.HasPrefix(string(location), "/") && errors.Is(err, fs.ErrNotExist) {
			_ = os.RemoveAll(filepath.Dir(marker)) // What is left costs only space.
		}
	}
	return folder
}
