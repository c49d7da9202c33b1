// Package status holds what a running job reports about itself. The job writes to a Board, and the HTTP server reads
// from it: as the JSON of /v1/status, as Prometheus metrics, and for the health checks. The JSON is documented for
// users, so the tags must not change.
//
// A job turns the records of its sources into events: rows bound for a table. A checkpoint commits the events that a
// table has buffered. A dead letter is a bad record that is stored in a separate table, until a replay applies it. An
// instance group is several processes (instances) that share one job, and divide its tables' buckets.
//
// A Board lasts as long as the process, so its counters continue when the job restarts with a new schema or with
// different buckets. A Board is safe for concurrent use. The Status inside it may be touched only within Board.Update.
package status

import (
	"slices"
	"time"
)

// State is what the process is doing.
type State string

const (
	// Starting means that the job is opening its tables, or is waiting for its brokers or its buckets.
	Starting State = "starting"
	// Running means that the job is reading its sources.
	Running State = "running"
	// Spare means that the instance belongs to an instance group that has no bucket for it.
	Spare State = "spare"
)

// Status is the whole report. Its lists are empty rather than nil, so that their JSON is never null.
type Status struct {
	// Version is merger's release.
	Version string `json:"version"`
	State   State  `json:"state"`
	// Group is the name of the instance group, or empty if the job runs alone.
	Group string `json:"group,omitempty"`
	// Started is when the process started.
	Started time.Time `json:"started"`
	// Now is when the report was made.
	Now             time.Time      `json:"now"`
	IntervalSeconds float64        `json:"checkpoint_interval_seconds"`
	MemoryBytes     int64          `json:"memory_bytes"`
	BudgetBytes     int64          `json:"memory_budget_bytes"`
	Sources         []*Source      `json:"sources"`
	Tables          []*TableStatus `json:"tables"`
	// Stall says why the job cannot commit. It is empty if the job is healthy.
	Stall string `json:"stall,omitempty"`
	// History has one sample for each recent second, oldest first.
	History []Sample `json:"history"`
}

// Source is the status of one of the job's source tables.
type Source struct {
	Name string `json:"name"`
	// Reads describes the topics or files, and their format.
	Reads string `json:"reads"`
	// Records counts the records read since the process started.
	Records int64 `json:"records"`
	// BadRecords counts those of them that became dead letters, or could be decoded only in part.
	BadRecords int64 `json:"bad_records"`
	// Lag estimates the records that are available but have not been read.
	Lag int64 `json:"lag"`
	// Newest is the timestamp of the last record that was read.
	Newest time.Time `json:"newest_record,omitzero"`
	// BrokerError says why the source's brokers cannot be reached. It is empty if they can.
	BrokerError string `json:"trouble,omitempty"`
}

// TableStatus is the status of one table that the job writes.
type TableStatus struct {
	Name string `json:"name"`
	// Key names the columns by which a row can be looked up.
	Key []string `json:"key"`
	// Snapshot is the id of the table's latest snapshot.
	Snapshot int64 `json:"snapshot"`
	// Written is when that snapshot was committed.
	Written time.Time `json:"snapshot_time"`
	// Rows is the number of rows that a reader of that snapshot sees.
	Rows int64 `json:"rows"`
	// Events counts the events committed since the process started.
	Events int64 `json:"events"`
	// Freshness holds, for each source, the age in seconds of the oldest record that the job has read and that readers
	// of the table cannot see yet. It is 0 if there is no such record.
	Freshness map[string]float64 `json:"freshness_seconds"`
	Groups    []*ColumnGroup     `json:"groups"`
	// Checkpoints holds the latest checkpoints, newest first.
	Checkpoints []Checkpoint `json:"checkpoints"`
	Levels      []Level      `json:"levels"`
	// DebtBytes is the size of the data files that are due for compaction.
	DebtBytes int64 `json:"compaction_debt_bytes"`
	// StateBytes holds the size of the durable state of each stage, such as a join.
	StateBytes map[string]int64 `json:"state_bytes,omitempty"`
	// DeadLetters counts the dead letters that have not been replayed or deleted.
	DeadLetters int64 `json:"dead_letters"`
	// LatestDeadLetters holds the latest of them, newest first.
	LatestDeadLetters []DeadLetter `json:"latest_dead_letters"`
	// Instances lists the instances that own the table's buckets. It is empty if the job runs alone.
	Instances []Instance `json:"instances"`
}

// ColumnGroup is a set of a table's columns that are updated together, such as those of a 'sequence-group' option,
// where a sequence column orders the updates.
type ColumnGroup struct {
	Name    string   `json:"name"`
	Columns []string `json:"columns"`
	// Sources names the sources that fill the columns.
	Sources []string `json:"sources"`
	// Ordered is set if a sequence column decides which event wins. Otherwise the last event to arrive wins, and the
	// three counters below stay 0.
	Ordered bool `json:"ordered"`
	// Events counts the events that had a sequence value for these columns.
	Events int64 `json:"events"`
	// Late counts the events that arrived after an event with the same key and a higher sequence value.
	Late int64 `json:"late_events"`
	// Unsequenced counts the events whose values for these columns were ignored, because their sequence value was null.
	Unsequenced int64 `json:"unsequenced_events"`
	// Freshness is the largest of the table's Freshness values for Sources.
	Freshness float64 `json:"freshness_seconds"`
}

// Checkpoint describes one commit of events.
type Checkpoint struct {
	Snapshot int64     `json:"snapshot"`
	Time     time.Time `json:"time"`
	Events   int64     `json:"events"`
	// Seconds is how long the checkpoint took, from when it began to merge its events into the rows until its snapshot
	// was committed.
	Seconds float64 `json:"seconds"`
}

// Level sums up the data files on one level of a table's LSM tree, over all buckets.
type Level struct {
	Level int32 `json:"level"`
	Files int64 `json:"files"`
	Bytes int64 `json:"bytes"`
}

// DeadLetter is the summary of one dead letter.
type DeadLetter struct {
	Source string `json:"source"`
	// Record says where the bad record is, such as its topic, partition and offset.
	Record string `json:"record"`
	// Stage names the step that rejected the record.
	Stage  string `json:"stage"`
	Reason string `json:"reason"`
	// Value is the beginning of the record's value.
	Value string `json:"value"`
}

// Instance is one member of an instance group, according to the table's latest snapshot.
type Instance struct {
	Name    string  `json:"name"`
	Buckets []int32 `json:"buckets"`
	// Self is set for the instance that makes the report.
	Self bool `json:"self"`
	// Behind is the number of records by which the instance's buckets trail the bucket that has read the furthest.
	Behind int64 `json:"behind"`
}

// Sample holds one second's measurements. Its maps are keyed by the name of the source.
type Sample struct {
	Time      time.Time          `json:"time"`
	Rate      map[string]float64 `json:"records_per_second"`
	Freshness map[string]float64 `json:"freshness_seconds"`
}

// findOrAdd returns the first element of a list that matches. If none does, it appends fresh and returns that.
func findOrAdd[T any](list *[]*T, matches func(*T) bool, fresh *T) *T {
	if at := slices.IndexFunc(*list, matches); at >= 0 {
		return (*list)[at]
	}
	*list = append(*list, fresh)
	return fresh
}

// Source returns the status of the named source, and adds it first if it is missing.
func (s *Status) Source(name string) *Source {
	return findOrAdd(&s.Sources, func(known *Source) bool { return known.Name == name }, &Source{Name: name})
}

// Table returns the status of the named table, and adds it first if it is missing.
func (s *Status) Table(name string) *TableStatus {
	return findOrAdd(&s.Tables, func(known *TableStatus) bool { return known.Name == name }, &TableStatus{
		Name:              name,
		Freshness:         map[string]float64{},
		Checkpoints:       []Checkpoint{},
		Levels:            []Level{},
		LatestDeadLetters: []DeadLetter{},
		Instances:         []Instance{},
	})
}

// Group returns the named ColumnGroup, and adds it first if it is missing.
func (t *TableStatus) Group(name string) *ColumnGroup {
	return findOrAdd(&t.Groups, func(known *ColumnGroup) bool { return known.Name == name }, &ColumnGroup{Name: name})
}
