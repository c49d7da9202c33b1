package source

import (
	"errors"
	"strings"
	"time"

	"merger/internal/paimon"
)

// A table source is a Paimon table that a job reads. It has one stream, which is like a file that only grows: first the
// rows of one snapshot, and then the changes of each later snapshot. The records of one snapshot are a step. This file
// describes such a source, and package runtime/tablesource reads it.

// tablePrefix starts the Stream.Path of a table source. The path of a file is absolute, and so never starts like this.
const tablePrefix = "table/"

// TableStream returns the stream of the table source with a name.
func TableStream(name string) Stream { return Stream{Path: tablePrefix + name} }

// IsTable reports whether the stream is that of a table source.
func (s Stream) IsTable() bool { return strings.HasPrefix(s.Path, tablePrefix) }

// TablePosition is the part of a Position that only a table source has. Position.Offset counts the records from 1, and
// the end of each step takes one offset too.
type TablePosition struct {
	// Snapshot is the id of the last snapshot whose step has been read, or 0. With IsLoading, it is the next step's.
	Snapshot int64 `json:"snapshot"`
	// Fingerprint is that of the snapshot, or "" if the snapshot has not been seen.
	Fingerprint string `json:"fingerprint,omitempty"`
	// IsLoading is set if the next step gives all rows of the snapshot.
	IsLoading bool `json:"isLoading,omitempty"`
	// Truncates is set if that step starts with a truncate, since its rows replace those that have been read before.
	Truncates bool `json:"truncates,omitempty"`
	// Records counts the records of the next step that have been read.
	Records int64 `json:"records,omitempty"`
	// Columns is a hash of the columns with which those records were read, if there are any.
	Columns uint32 `json:"columns,omitempty"`
	// LacksRows is set if the reading began with a snapshot's changes, and not with its rows.
	LacksRows bool `json:"lacksRows,omitempty"`
}

// IsWithinStep reports whether some of a step's records have been read, and not all.
func (p TablePosition) IsWithinStep() bool { return p.Records > 0 }

// TableConfig is the Config of a table source.
type TableConfig struct {
	Table *paimon.Table
	// Name is the source's name.
	Name string
	// Start selects the first snapshot.
	Start paimon.Version
	// OnlyChanges leaves out the rows that the table had before. The first step is then the changes of snapshot
	// Start.ID, or else those of the snapshot after the selected one.
	OnlyChanges bool
	// IsPinned is set if only the rows of the selected snapshot are read.
	IsPinned bool
	// IsBatch is set if the reading ends at the snapshot that was the newest when it began.
	IsBatch bool
	// IsFilledByJob is set if the job that reads the table also writes it. The source then ends if the others do.
	IsFilledByJob bool
	// IgnoresRemovals lets the reading of a table without a key go on after rows have been removed from it.
	IgnoresRemovals bool
	// PollInterval is 0 for the default.
	PollInterval time.Duration

	// Wanted marks the columns to read. If it is nil, all are read.
	Wanted []bool
	// Consumer keeps the snapshots that are yet to be read from expiring. Its ID is "" if there is none.
	Consumer paimon.Consumer
	// IgnoresConsumer is set if a first reading must not go on from where another engine has left the consumer.
	IgnoresConsumer bool
}

// Open implements Config. It fails, since reading a table takes packages that this one must not import.
func (c *TableConfig) Open(Runtime) (Source, error) {
	return nil, errors.New("bug: a table source must be opened by package runtime")
}

// Bounded implements Config.
func (c *TableConfig) Bounded() bool { return c.IsPinned || c.IsBatch || c.IsFilledByJob }

// Reads implements Config.
func (c *TableConfig) Reads(s Stream) bool { return s.IsTable() }

// String implements Config.
func (c *TableConfig) String() string { return "table " + c.Table.Location() }
