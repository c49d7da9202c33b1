// Package status holds what a running job says about itself. It is the JSON of /v1/status, and the source of the metrics.
//
// A Board lasts as long as the process, so counts go on when the job begins again with another schema or other buckets.
package status

import (
	"slices"
	"time"
)

// State is what the process is doing.
type State string

// The states.
const (
	Starting State = "starting"
	Running  State = "running"
	// Spare is an instance for which its group has no bucket.
	Spare State = "spare"
)

// Status is all that is known. Its lists are never null.
type Status struct {
	Version         string    `json:"version"`
	State           State     `json:"state"`
	Group           string    `json:"group,omitempty"`
	Started         time.Time `json:"started"`
	Now             time.Time `json:"now"`
	IntervalSeconds float64   `json:"checkpoint_interval_seconds"`
	MemoryBytes     int64     `json:"memory_bytes"`
	BudgetBytes     int64     `json:"memory_budget_bytes"`
	Sources         []*Source `json:"sources"`
	Tables          []*Table  `json:"tables"`
	// Stall says why the job cannot commit.
	Stall string `json:"stall,omitempty"`
	// History has a sample a second, oldest first.
	History []Sample `json:"history"`
}

// Source is one of the job's.
type Source struct {
	Name  string `json:"name"`
	Reads string `json:"reads"`
	// Records and BadRecords count from the start of the process, and Lag those that have not been read.
	Records    int64 `json:"records"`
	BadRecords int64 `json:"bad_records"`
	Lag        int64 `json:"lag"`
	// Newest is the timestamp of the last record that was read.
	Newest time.Time `json:"newest_record,omitzero"`
	// Trouble says why its brokers cannot be asked.
	Trouble string `json:"trouble,omitempty"`
}

// Table is one that the job writes.
type Table struct {
	Name     string    `json:"name"`
	Key      []string  `json:"key"`
	Snapshot int64     `json:"snapshot"`
	Written  time.Time `json:"snapshot_time"`
	Rows     int64     `json:"rows"`
	Events   int64     `json:"events"`
	// Freshness holds, by source, the age in seconds of the oldest record that is not readable yet, or 0.
	Freshness map[string]float64 `json:"freshness_seconds"`
	Groups    []*Group           `json:"groups"`
	// Checkpoints and Letters come newest first.
	Checkpoints []Checkpoint `json:"checkpoints"`
	Levels      []Level      `json:"levels"`
	DebtBytes   int64        `json:"compaction_debt_bytes"`
	DeadLetters int64        `json:"dead_letters"`
	Letters     []Letter     `json:"latest_dead_letters"`
	Instances   []Instance   `json:"instances"`
}

// Group is columns that are merged together.
type Group struct {
	Name    string   `json:"name"`
	Columns []string `json:"columns"`
	Sources []string `json:"sources"`
	// Events and Late are counted only if it is Ordered.
	Ordered bool  `json:"ordered"`
	Events  int64 `json:"events"`
	Late    int64 `json:"late_events"`
	// Unsequenced counts the events that had values for the group, and took no part in it as their sequence was null.
	Unsequenced int64 `json:"unsequenced_events"`
	// Freshness is that of its stalest source.
	Freshness float64 `json:"freshness_seconds"`
}

// Checkpoint is one commit of events.
type Checkpoint struct {
	Snapshot int64     `json:"snapshot"`
	Time     time.Time `json:"time"`
	Events   int64     `json:"events"`
	Seconds  float64   `json:"seconds"`
}

// Level is the files of one level, in all buckets.
type Level struct {
	Level int32 `json:"level"`
	Files int64 `json:"files"`
	Bytes int64 `json:"bytes"`
}

// Letter is the start of a dead letter.
type Letter struct {
	Source string `json:"source"`
	Record string `json:"record"`
	Stage  string `json:"stage"`
	Reason string `json:"reason"`
	Value  string `json:"value"`
}

// Instance is one of a group, as the table's last snapshot has it.
type Instance struct {
	Name    string  `json:"name"`
	Buckets []int32 `json:"buckets"`
	Self    bool    `json:"self"`
	// Behind counts the records by which its buckets trail the furthest.
	Behind int64 `json:"behind"`
}

// Sample is one second, by source.
type Sample struct {
	Time      time.Time          `json:"time"`
	Rate      map[string]float64 `json:"records_per_second"`
	Freshness map[string]float64 `json:"freshness_seconds"`
}

func entry[T any](list *[]*T, matches func(*T) bool, fresh *T) *T {
	if at := slices.IndexFunc(*list, matches); at >= 0 {
		return (*list)[at]
	}
	*list = append(*list, fresh)
	return fresh
}

// Source returns the one of a name, which it adds if need be.
func (s *Status) Source(name string) *Source {
	return entry(&s.Sources, func(known *Source) bool { return known.Name == name }, &Source{Name: name})
}

// Table is the same for a table.
func (s *Status) Table(name string) *Table {
	return entry(&s.Tables, func(known *Table) bool { return known.Name == name }, &Table{
		Name: name, Freshness: map[string]float64{}, Checkpoints: []Checkpoint{}, Levels: []Level{}, Letters: []Letter{}, Instances: []Instance{},
	})
}

// Group is the same for a group.
func (t *Table) Group(name string) *Group {
	return entry(&t.Groups, func(known *Group) bool { return known.Name == name }, &Group{Name: name})
}
