package runtime

import (
	"errors"
	"fmt"
	"path/filepath"

	"github.com/cespare/xxhash/v2"

	"merger/engine/lsm"
	"merger/internal/catalog"
)

// openState has open take a folder for a table's state. In the default folder, which no process locks as a whole, a run that
// is about to be fenced may still hold it, so a new one takes the next slot.
func openState(plan *catalog.Table, folder string, open func(slotFolder string) error) (slotFolder string, err error) {
	for slot := range 16 {
		slotFolder = filepath.Join(folder, fmt.Sprintf("table-%016x-%d", xxhash.Sum64String(plan.Location()), slot))
		err = open(slotFolder)
		if !errors.Is(err, lsm.ErrLocked) {
			break
		}
	}
	return slotFolder, err
}
