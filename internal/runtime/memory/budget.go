package memory

// Budget is the memory of a process in bytes, as --memory gives it. Each method returns the bytes for one purpose, for
// all tables together. What the methods leave over is room for the garbage collector.
type Budget int64

// Events returns the size of the Pool that holds buffered events: the rows that wait for a commit.
func (b Budget) Events() int64 { return b.percent(48) }

// EventsBesideStages is Events for a job whose commits run stages. A stage sorts its output while the pool fills again,
// and reads the spilled events through buffers, so the pool must leave room for both.
func (b Budget) EventsBesideStages() int64 { return b.Events() - b.Sorter() - b.percent(8) }

// Fetches returns the bytes for records that the sources have fetched and that are not decoded yet.
func (b Budget) Fetches() int64 { return b.percent(8) }

// State returns the bytes for Pebble's cache and memtables.
func (b Budget) State() int64 { return b.percent(8) }

// Writers returns the bytes for the row groups of open Parquet files.
func (b Budget) Writers() int64 { return b.percent(8) }

// Sorter returns the bytes for a short-lived external sort that runs at the same time as commits, such as the sort of
// the rows of an UPDATE.
func (b Budget) Sorter() int64 { return b.percent(12) }

func (b Budget) percent(percent int64) int64 { return int64(b) / 100 * percent }
