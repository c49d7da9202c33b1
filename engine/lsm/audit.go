package lsm

import (
	"bytes"
	"encoding/binary"
	"errors"
	"os"
	"slices"
	"strconv"

	"github.com/cockroachdb/pebble/v2"

	"merger/internal/value"
)

// audit looks at the store as the last process has left it. It removes the row files that no bucket has. Unless the
// machine is known to have stayed up, it also reads everything against its checksum.
func (s *Store) audit() error {
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	checked, _ := os.ReadFile(s.path("boot"))
	rebooted := len(boot) == 0 || !bytes.Equal(boot, checked)
	if rebooted {
		if err := s.db.CheckLevels(nil); err != nil {
			return err
		}
	}
	it, err := s.db.NewIter(&pebble.IterOptions{LowerBound: []byte{'r'}, UpperBound: []byte{'r' + 1}})
	if err != nil {
		return err
	}
	sizes, err := s.auditBuckets(it, rebooted)
	if err := errors.Join(err, it.Close()); err != nil {
		return err
	}
	if err := s.auditRowFiles(sizes); err != nil || !rebooted {
		return err
	}
	return os.WriteFile(s.path("boot"), boot, 0o600)
}

// auditBuckets returns the sizes that the row files should have.
func (s *Store) auditBuckets(it *pebble.Iterator, readsRows bool) (map[int64]int64, error) {
	sizes := map[int64]int64{}
	reader := rowReader{store: s}
	defer reader.close()
	for it.First(); it.Valid(); it.Next() {
		_, rest := value.CutSized(it.Key()[1:])
		_, n := binary.Uvarint(rest)
		ledgerKey := append(slices.Clone(it.Key()[:len(it.Key())-len(rest)+n]), ledgerSection)
		for ; readsRows && it.Valid() && bytes.Compare(it.Key(), ledgerKey) < 0; it.Next() {
			if entry := it.Value(); len(entry) > 0 && entry[0] == pointerTag {
				if _, err := reader.read(pointerOf(entry)); err != nil {
					return nil, err
				}
			}
		}
		reader.close()
		if !it.SeekGE(ledgerKey) || !bytes.Equal(it.Key(), ledgerKey) {
			return nil, errDamaged
		}
		l, err := parseLedger(it.Value())
		if err != nil {
			return nil, err
		}
		for _, f := range l.Files {
			sizes[f.ID] = f.Bytes
		}
	}
	return sizes, nil
}

func (s *Store) auditRowFiles(sizes map[int64]int64) error {
	entries, err := os.ReadDir(s.path(rowFilesFolder))
	for _, entry := range entries {
		id, _ := strconv.ParseInt(entry.Name(), 10, 64)
		s.rowFiles.Store(max(s.rowFiles.Load(), id))
		if info, _ := entry.Info(); sizes[id] == 0 {
			s.removeRowFiles([]int64{id})
		} else if info != nil && info.Size() >= sizes[id] {
			delete(sizes, id)
		}
	}
	if err == nil && len(sizes) > 0 {
		err = errors.New("a file of rows is missing or cut short")
	}
	return err
}
