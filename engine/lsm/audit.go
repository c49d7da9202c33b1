package lsm

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"strconv"

	"go.uber.org/zap"
)

// A state is one table's part of the database. It is a cache of the table's rows, and its label names the version of
// the table that the rows come from. Row files hold the rows that are too long to keep in Pebble. Each bucket has a
// ledger, an entry in Pebble that lists the bucket's row files.

// bootIDFile holds a random id that Linux draws at each boot.
const bootIDFile = "/proc/sys/kernel/random/boot_id"

// audit checks the database as the last process left it. It deletes the states that are damaged, temporary or without a
// label, and the row files that belong to no state. Unless the machine is known to have stayed up, audit also verifies
// every checksum, since a power cut leaves holes in files that were never synced.
//
// An error means that the database as a whole is unusable.
func (db *DB) audit(log *zap.Logger) error {
	bootID, _ := os.ReadFile(bootIDFile)
	verifiedBootID, _ := os.ReadFile(db.path(bootFileName))
	rebooted := len(bootID) == 0 || !bytes.Equal(bootID, verifiedBootID)
	if rebooted {
		if err := db.pebble.CheckLevels(nil); err != nil {
			return err
		}
	}
	if err := db.deleteUntrustedStates(rebooted, log); err != nil {
		return err
	}
	if err := db.removeUnusedRowFiles(); err != nil {
		return err
	}
	if !rebooted {
		return nil
	}
	return os.WriteFile(db.path(bootFileName), bootID, 0o600)
}

func (db *DB) deleteUntrustedStates(rebooted bool, log *zap.Logger) error {
	statesBefore := len(db.states)
	for _, state := range db.states {
		if state.label != "" && !state.isTemporary() {
			err := state.verify(rebooted)
			if err == nil {
				continue
			}
			if !errors.Is(err, errDamaged) {
				return err
			}
			log.Warn("the local state cannot be read, so it will be rebuilt from the table",
				zap.String("state", state.id), zap.Error(err))
		}
		if err := db.deleteState(state); err != nil {
			return err
		}
	}
	if len(db.states) == statesBefore {
		return nil
	}
	// The caller is about to write the boot file, after which no start verifies checksums until the next reboot. So a
	// crash must not undo the deletion of a damaged state.
	return db.flush()
}

// verify checks that the state's row files exist and are long enough. With readRows, it also checks every row in those
// files against its checksum.
func (s *State) verify(readRows bool) error {
	files, err := s.rowFiles()
	if err != nil {
		return err
	}
	for _, file := range files {
		info, err := os.Stat(s.db.rowFilePath(file.ID))
		if err != nil || info.Size() < file.Bytes {
			return fmt.Errorf("%w: %s is missing or cut short", errDamaged, s.db.rowFilePath(file.ID))
		}
	}
	if !readRows {
		return nil
	}
	return s.verifyRows()
}

func (s *State) verifyRows() error {
	entries, err := s.db.newIterator(s.spaceKeys(bucketsSpace))
	if err != nil {
		return err
	}
	defer entries.Close()
	reader := rowReader{db: s.db}
	defer reader.close()
	for entries.First(); entries.Valid(); entries.Next() {
		if entries.Key()[s.sectionOffset(entries.Key())] == ledgerSection {
			reader.close() // The ledger is a bucket's last key, and the next bucket has other files.
			continue
		}
		entry := entries.Value()
		if len(entry) == 0 || entry[0] != pointerTag {
			continue
		}
		if _, err := reader.read(pointerOf(entry)); err != nil {
			return err
		}
	}
	return entries.Error()
}

// removeUnusedRowFiles deletes the row files that no ledger lists, which a crash has left behind.
func (db *DB) removeUnusedRowFiles() error {
	used := map[int64]bool{}
	for _, state := range db.states {
		files, err := state.rowFiles()
		if err != nil {
			return err
		}
		for _, file := range files {
			used[file.ID] = true
		}
	}
	entries, err := os.ReadDir(db.path(rowFilesFolder))
	if err != nil {
		return err
	}
	for _, entry := range entries {
		id, _ := strconv.ParseInt(entry.Name(), 10, 64)
		db.lastRowFile.Store(max(db.lastRowFile.Load(), id))
		if !used[id] {
			db.removeRowFiles([]rowFile{{ID: id}})
		}
	}
	return nil
}
