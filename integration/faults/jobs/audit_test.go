package jobs

import (
	"context"
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strings"

	"merger/integration/internal/faulty"
	"merger/internal/paimon"
)

// sourceProgress is the stored form of a source's progress. The audit parses it without the code under test.
type sourceProgress struct {
	Owner     string
	Positions []struct {
		Partition int32
		Offset    int64
	}
}

func (p sourceProgress) offsets() (offsets [partitions]int64) {
	for _, position := range p.Positions {
		offsets[position.Partition] = position.Offset
	}
	return offsets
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

// tableOfSnapshot reports whether a file is a snapshot of one of the job's tables, and returns that table.
func tableOfSnapshot(file string) (tableModel, bool) {
	name := path.Base(path.Dir(path.Dir(file)))
	at := slices.IndexFunc(tables, func(m tableModel) bool { return m.name == name })
	if at < 0 || !strings.HasPrefix(path.Base(file), "snapshot-") {
		return tableModel{}, false
	}
	return tables[at], true
}

func (a *audit) Published(by *faulty.Store, file string, data []byte) {
	table, isSnapshot := tableOfSnapshot(file)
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
	a.histories[table.name] = append(a.histories[table.name], next)
	a.totals.commits++
	a.checkPositions(by, table, parent, next)
	a.checkRows(table, next)
}

// checkPositions fails if a position goes back, or is moved by a process that does not own its source.
func (a *audit) checkPositions(by *faulty.Store, table tableModel, parent, next *snapshot) {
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
func (a *audit) checkRows(table tableModel, newest *snapshot) {
	newest.reader = a.files.Inspector()
	got := a.query(newest.reader, "SELECT id, records, weight FROM "+table.name)
	want := table.rowsOf(a.recordsUpTo(table, func(topic string) [partitions]int64 {
		return newest.Sources[topic].offsets()
	}))
	if !slices.Equal(got, want) {
		a.fail("snapshot %d of %s has the rows\n%v, but its positions make\n%v", newest.ID, table.name, got, want)
	}
}

// Deleted fails if a retained snapshot needs the file.
func (a *audit) Deleted(file string) {
	if table, isSnapshot := tableOfSnapshot(file); isSnapshot {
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
	for _, table := range tables {
		records := a.recordsUpTo(table, a.endOffsets)
		got := a.query(a.files.Inspector(), "SELECT id, records, weight FROM "+table.name)
		if want := table.rowsOf(records); !slices.Equal(got, want) {
			a.fail("in the end %s has the rows\n%v, but its topics make\n%v", table.name, got, want)
		}
		got = a.query(a.files.Inspector(), "SELECT source, `partition`, `offset` FROM "+table.name+"_dead_letters")
		if want := deadLettersOf(records); !slices.Equal(got, want) {
			a.fail("in the end %s has the dead letters\n%v, but the bad records are\n%v", table.name, got, want)
		}
	}
}

// recordsUpTo returns the records of a table's topics that lie below some offsets.
func (a *audit) recordsUpTo(table tableModel, ends func(topic string) [partitions]int64) (records []record) {
	for _, topic := range table.topics {
		for partition, end := range ends(topic) {
			for offset := range end {
				records = append(records, recordAt(a.seed, topic, int32(partition), offset))
			}
		}
	}
	return records
}

// query returns the sorted rows of a SELECT, as CSV.
func (a *audit) query(inspector *faulty.Store, text string) []string {
	output, err := a.runSQL(context.Background(), inspector, text, launch{stateFolder: a.stateFolder("audit")})
	if err != nil {
		a.fail("the audit cannot run %s: %w", text, err)
		return nil
	}
	rowsAfterHeader := strings.Fields(output)[1:]
	slices.Sort(rowsAfterHeader)
	return rowsAfterHeader
}
