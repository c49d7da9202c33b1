package jobs

import (
	"context"
	"encoding/json"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"merger/integration/internal/faulty"
	"merger/internal/paimon"
	"merger/internal/storage"
)

// sourceProgress is the stored form of a source's progress. The audit parses it without the code under test.
type sourceProgress struct {
	Owner     string
	Positions []struct {
		Partition int32
		Offset    int64
	}
}

func (p sourceProgress) offsets() (read offsets) {
	for _, position := range p.Positions {
		read[position.Partition] = position.Offset
	}
	return read
}

// snapshot is one that has been the newest of its table.
type snapshot struct {
	paimon.Snapshot
	Sources map[string]sourceProgress
	// owners holds, by source, the process that has claimed the source last.
	owners map[string]*faulty.Store
	// reader has opened the files that a query of the snapshot needs.
	reader *faulty.Store
}

// audit is a faulty.Auditor that checks each snapshot of the job's tables at the moment at which it appears.
type audit struct {
	*world
	tables []table
	// mu guards histories against retainedSnapshot. The store's own lock orders all other uses.
	mu sync.Mutex
	// histories holds the retained snapshots of each table, oldest first.
	histories map[string][]*snapshot
}

func (a *audit) newest(table string) *snapshot {
	history := a.histories[table]
	if len(history) == 0 {
		return &snapshot{}
	}
	return history[len(history)-1]
}

// retainedSnapshot returns the id of one of a table's retained snapshots, or 0. Any number chooses one.
func (a *audit) retainedSnapshot(table string, choice int) int64 {
	a.mu.Lock()
	defer a.mu.Unlock()
	history := a.histories[table]
	if len(history) == 0 {
		return 0
	}
	return history[choice%len(history)].ID
}

// tableOfSnapshot reports whether a file is a snapshot of one of the job's tables, and returns that table.
func (a *audit) tableOfSnapshot(file string) (table, bool) {
	name := path.Base(path.Dir(path.Dir(file)))
	at := slices.IndexFunc(a.tables, func(t table) bool { return t.name == name })
	if at < 0 || !strings.HasPrefix(path.Base(file), "snapshot-") {
		return table{}, false
	}
	return a.tables[at], true
}

func (a *audit) Published(by *faulty.Store, file string, data []byte) {
	table, isSnapshot := a.tableOfSnapshot(file)
	if !isSnapshot {
		return
	}
	next := &snapshot{owners: map[string]*faulty.Store{}}
	if err := json.Unmarshal(data, &next.Snapshot); err != nil {
		a.fail("%s is no JSON: %w", file, err)
		return
	}
	parent := a.newest(table.name)
	// A stalled writer can create a name that expiry has freed. Such a snapshot is no part of the table.
	if next.Parent() != parent.UUID {
		return
	}
	progress := next.Properties["merger.progress"]
	a.trace("%s commits %s: %s %s", by.Process, file, next.CommitKind, progress)
	if err := json.Unmarshal([]byte(progress), &struct{ Sources any }{&next.Sources}); err != nil {
		a.fail("%s has no progress: %w", file, err)
		return
	}
	a.mu.Lock()
	a.histories[table.name] = append(a.histories[table.name], next)
	a.mu.Unlock()
	a.totals.commits++
	a.checkPositions(by, table, parent, next)
	a.checkRows(table, next)
	a.checkState(path.Dir(path.Dir(file)), next)
}

// checkPositions fails if a position goes back, or is moved by a process that does not own its source. Only a
// rollback, which starts a new epoch, may do either.
func (a *audit) checkPositions(by *faulty.Store, table table, parent, next *snapshot) {
	if next.Epoch() != parent.Epoch() {
		a.totals.rollbacks++
		// The restored token still names its run. That run goes on if it reopens the table, as after ALTER TABLE.
		a.mu.Lock()
		defer a.mu.Unlock()
		for _, earlier := range a.histories[table.name] {
			for topic, owner := range earlier.owners {
				if owner != nil && earlier.Sources[topic].Owner == next.Sources[topic].Owner {
					next.owners[topic] = owner
				}
			}
		}
		return
	}
	for _, topic := range table.topics {
		before := parent.Sources[topic]
		after := next.Sources[topic]
		next.owners[topic] = parent.owners[topic]
		if after.Owner != before.Owner {
			next.owners[topic] = by
		}
		for partition, to := range after.offsets() {
			from := before.offsets()[partition]
			if to < from || (to > from && next.owners[topic] != by) {
				a.fail("in snapshot %d of %s, %s moves partition %d of %s from %d to %d: backwards, or as no owner",
					next.ID, table.name, by.Process, partition, topic, from, to)
			}
		}
	}
}

// checkRows fails unless the newest snapshot of a table holds the batch answer at the snapshot's own positions.
func (a *audit) checkRows(table table, newest *snapshot) {
	newest.reader = a.files.Inspector()
	read := func(topic string) offsets { return newest.Sources[topic].offsets() }
	if err := table.checkRows(read, a.query(newest.reader, table.query)); err != nil {
		a.fail("in snapshot %d, %w", newest.ID, err)
	}
}

// checkState fails unless all files of a snapshot's durable state exist. It opens them with the snapshot's reader, so
// that Deleted knows them.
func (a *audit) checkState(tableFolder string, newest *snapshot) {
	read := func(name string) []byte {
		data, err := storage.ReadFile(context.Background(), newest.reader, path.Join(tableFolder, "state", name))
		if err != nil {
			a.fail("snapshot %d of %s lacks a file of its state: %w", newest.ID, tableFolder, err)
		}
		return data
	}
	if manifest := newest.Properties["merger.state"]; manifest != "" {
		for _, name := range stateFileName.FindAllString(string(read(manifest)), -1) {
			read(name)
			a.totals.stateFiles++
		}
	}
}

var stateFileName = regexp.MustCompile(`run-[0-9a-f-]+\.sst`)

// Deleted fails if a retained snapshot needs the file.
func (a *audit) Deleted(file string) {
	if table, isSnapshot := a.tableOfSnapshot(file); isSnapshot {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.histories[table.name] = slices.DeleteFunc(a.histories[table.name], func(s *snapshot) bool {
			return path.Base(file) == fmt.Sprint("snapshot-", s.ID)
		})
		return
	}
	// Readers open the LATEST hint, but do not need it.
	if path.Base(file) == "LATEST" {
		return
	}
	for table, history := range a.histories {
		for _, s := range history {
			if s.reader.HasOpened(file) {
				a.fail("%s was deleted, but snapshot %d of %s needs it", file, s.ID, table)
			}
		}
	}
}

// checkCaughtUp fails unless every table has all the records of its topics, each as a row or as one dead letter.
func (a *audit) checkCaughtUp() {
	for _, table := range a.tables {
		err := table.checkRows(a.endOffsets, a.query(a.files.Inspector(), table.query))
		if err == nil && table.checkDeadLetters != nil {
			query := "SELECT source, `partition`, `offset` FROM " + table.name + "_dead_letters"
			err = table.checkDeadLetters(a.endOffsets, a.query(a.files.Inspector(), query))
		}
		if err != nil {
			a.fail("after all records, %w", err)
		}
	}
}

// query returns the sorted rows of a SELECT, as CSV.
func (a *audit) query(inspector *faulty.Store, text string) []string {
	output, err := a.runSQL(context.Background(), inspector, text, launch{stateFolder: a.stateFolder("audit")})
	if err != nil {
		a.fail("the audit cannot run %s: %w", text, err)
		return nil
	}
	_, rows, _ := strings.Cut(output, "\n")
	rowsAfterHeader := strings.Fields(rows)
	slices.Sort(rowsAfterHeader)
	return rowsAfterHeader
}
