package runtime

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"time"

	"go.uber.org/zap"

	"merger/engine/lsm"
)

// Local state is a cache of the latest row of each key of a table, which can be rebuilt from the table's files. A state
// folder holds slots: subfolders named slot-0, slot-1 and so on, each with one lsm.DB. A process locks one slot and
// keeps the local state of all its tables there, under each table's location as the state's id.
//
// All of a user's processes share the default state folder, so that folder may have many slots in use. A folder that
// the user names is also locked as a whole.

// tablesFileName is a slot's list of table locations, in JSON. It lets a process choose a slot without opening any. The
// list is only a hint: a wrong list costs a cold start (rebuilding the local state) or some disk space.
const tablesFileName = "tables"

var (
	slotName = regexp.MustCompile(`^slot-\d+$`)
	// perTableFolderName matches the folders of earlier releases, which kept one database for each table.
	perTableFolderName = regexp.MustCompile(`^[0-9a-f]{16}-\d+$`)
)

// DefaultState returns the user's default state folder.
func DefaultState() string {
	cache, err := os.UserCacheDir()
	if err != nil {
		return filepath.Join(os.TempDir(), "merger-state-"+strconv.Itoa(os.Getuid()))
	}
	return filepath.Join(cache, "merger", "state")
}

// LockState keeps other processes out of a state folder that the user has named.
func LockState(folder string) (io.Closer, error) { return lsm.Lock(folder) }

// openPebble locks a slot in a state folder, and opens the slot's database. Tables lists the locations of the
// tables that the process will write. openPebble also deletes the local state that no process can use any more.
func openPebble(stateFolder string, tables []string, options lsm.Options) (*lsm.DB, error) {
	removePerTableFolders(stateFolder, options.Log)
	db, err := openFreeSlot(stateFolder, tables, options)
	if err != nil {
		return nil, err
	}
	if err := tidySlot(db, tables); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	for _, other := range listSlots(stateFolder) {
		logCleanupError(options.Log, other.folder, tidyOtherSlot(other, options))
	}
	return db, nil
}

// slot describes a slot by what its list of tables says, without opening its database.
type slot struct {
	folder string
	tables []string
	// lastOpened is when the list was last written.
	lastOpened time.Time
}

func listSlots(stateFolder string) (slots []slot) {
	for _, folder := range subfolders(stateFolder, slotName) {
		slots = append(slots, readSlot(folder))
	}
	return slots
}

// readSlot reads a slot's list of tables. A list that cannot be read counts as empty.
func readSlot(folder string) slot {
	found := slot{folder: folder}
	path := filepath.Join(folder, tablesFileName)
	if data, err := os.ReadFile(path); err == nil {
		_ = json.Unmarshal(data, &found.tables)
	}
	if info, err := os.Stat(path); err == nil {
		found.lastOpened = info.ModTime()
	}
	return found
}

// subfolders returns the paths of the subfolders whose names match.
func subfolders(folder string, name *regexp.Regexp) (paths []string) {
	entries, _ := os.ReadDir(folder) // If the folder cannot be read, locking a slot in it reports why.
	for _, entry := range entries {
		if entry.IsDir() && name.MatchString(entry.Name()) {
			paths = append(paths, filepath.Join(folder, entry.Name()))
		}
	}
	return paths
}

// countHeld returns how many of the given tables the slot holds.
func (s slot) countHeld(tables []string) (held int) {
	for _, table := range tables {
		if slices.Contains(s.tables, table) {
			held++
		}
	}
	return held
}

// openFreeSlot prefers the slot that holds most of the tables, so that a restart finds its state. If no free slot holds
// any, it takes an empty slot. Taking the slot of another job would make that job start cold while this process runs.
func openFreeSlot(stateFolder string, tables []string, options lsm.Options) (*lsm.DB, error) {
	slots := listSlots(stateFolder)
	slices.SortStableFunc(slots, func(a, b slot) int {
		return cmp.Or(b.countHeld(tables)-a.countHeld(tables), b.lastOpened.Compare(a.lastOpened))
	})
	for _, candidate := range slots {
		if len(tables) > 0 && candidate.countHeld(tables) == 0 {
			break
		}
		db, err := lsm.OpenDB(candidate.folder, options)
		if !errors.Is(err, lsm.ErrLocked) {
			return db, err
		}
	}
	for number := 0; ; number++ {
		folder := filepath.Join(stateFolder, fmt.Sprint("slot-", number))
		if len(readSlot(folder).tables) > 0 {
			continue
		}
		db, err := lsm.OpenDB(folder, options)
		// Other processes account for a few locked slots. If more slots than that seem locked, the file system must be
		// refusing all locks, so the search ends.
		if !errors.Is(err, lsm.ErrLocked) || number > len(slots)+concurrentStartsMax {
			return db, err
		}
	}
}

// concurrentStartsMax bounds the processes that may create slots in one state folder at the same moment.
const concurrentStartsMax = 64

// tidySlot drops the states of the tables that no longer exist, and writes the slot's list of tables. The wanted tables
// are kept and listed in any case.
func tidySlot(db *lsm.DB, wanted []string) error {
	tables := slices.Clone(wanted)
	for _, table := range db.StateIDs() {
		if slices.Contains(wanted, table) {
			continue
		}
		if !isGone(table) {
			tables = append(tables, table)
			continue
		}
		if err := db.DropState(table); err != nil {
			return err
		}
	}
	data, err := json.Marshal(tables)
	if err != nil {
		return err
	}
	_ = os.WriteFile(filepath.Join(db.Folder(), tablesFileName), data, 0o600) // The list is only a hint.
	return nil
}

// tidyOtherSlot deletes from a slot the local state of the tables that no longer exist. It fails if a process has
// locked the slot.
func tidyOtherSlot(other slot, options lsm.Options) error {
	if !slices.ContainsFunc(other.tables, isGone) {
		return nil
	}
	stillExists := func(table string) bool { return !isGone(table) }
	if !slices.ContainsFunc(other.tables, stillExists) {
		return lsm.Remove(other.folder)
	}
	db, err := lsm.OpenDB(other.folder, options)
	if err != nil {
		return err
	}
	tidyErr := tidySlot(db, nil)
	return errors.Join(tidyErr, db.Close())
}

// isGone reports whether a table is known to exist no longer. That can be known only of a table on the local file
// system, since the process may have no credentials for another job's object store.
func isGone(location string) bool {
	if !filepath.IsAbs(location) {
		return false
	}
	_, err := os.Stat(location)
	return errors.Is(err, fs.ErrNotExist)
}

// removePerTableFolders deletes the state of earlier releases, except where a process of such a release still runs.
func removePerTableFolders(stateFolder string, log *zap.Logger) {
	for _, folder := range subfolders(stateFolder, perTableFolderName) {
		// The lock file tells a database from a folder of the user's that happens to have such a name.
		if _, err := os.Stat(filepath.Join(folder, "LOCK")); err == nil {
			logCleanupError(log, folder, lsm.Remove(folder))
		}
	}
}

// logCleanupError only warns, since state that is left behind costs nothing but disk space.
func logCleanupError(log *zap.Logger, folder string, err error) {
	if err != nil && !errors.Is(err, lsm.ErrLocked) {
		log.Warn("could not remove local state that is no longer needed", zap.String("folder", folder), zap.Error(err))
	}
}
