package checkpoint

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"merger/internal/paimon"
	"merger/internal/source"
)

// A source consists of streams (Kafka partitions or files), and a position says how far the table has read one stream.
// A dead letter is a bad record that is kept in a second table. A commit writes its dead letters to an outbox file,
// from which they are then copied to that table. "The first release" is merger's first release.

// Every snapshot repeats these properties, since Paimon does not carry properties from one snapshot to the next.
const (
	// formatProperty holds the version of the JSON in progressProperty.
	formatProperty = paimon.FormatProperty
	// progressProperty holds a Progress as JSON.
	progressProperty = "merger.progress"

	formatVersion = "5"
)

// readableVersions are the format versions that are read as they are. Version 3 has no durable states, and version 4
// has none for stateful queries.
var readableVersions = []string{"3", "4", formatVersion}

// firstReleaseVersions are the format versions that the first release wrote.
var firstReleaseVersions = []string{"1", "2"}

// Progress is how far a table has read its sources, and what else has changed its rows. Each snapshot holds the whole
// Progress, and nothing else records it.
type Progress struct {
	// Sources is keyed by source name.
	Sources map[string]SourceProgress `json:"sources"`
	// Queries identifies the queries with which the table has read each source. It lacks a source that only a release
	// with format version 4 or lower has read.
	Queries map[string]Query `json:"queries,omitempty"`
	// Statements identifies the SQL statements of job files that have taken effect, so that a restart does not run them
	// again.
	Statements []string `json:"statements,omitempty"`
	// FirstRelease names the sources that only the first release has read. That release ran most statements of a job
	// file at every start, and used the machine's time zone.
	FirstRelease []string `json:"firstRelease,omitempty"`
	// Routings records how the job computes the bucket key, for each source whose positions are stored by bucket.
	Routings map[string]Routing `json:"routings,omitempty"`
	// Resets lists the last times that a user has moved a source's positions, oldest first.
	Resets []Reset `json:"resets,omitempty"`
	// Edits counts the SQL statements and the commits of the Go API that have changed rows. A statement that Statements
	// lists counts only if it updates, deletes or overwrites rows.
	Edits int64 `json:"edits,omitempty"`
	// HasForeignWrites is set once another engine has changed the table's rows.
	HasForeignWrites bool `json:"foreignWrites,omitempty"`
	// Replays counts the commits that have merged dead letters into the table after all.
	Replays int64 `json:"replays,omitempty"`
	// Rebuilds counts the commits that have replaced the table's rows by rows that were computed anew.
	Rebuilds int64 `json:"rebuilds,omitempty"`
	// Expiries counts the commits that have removed expired rows or partitions.
	Expiries int64 `json:"expiries,omitempty"`
	// Adopted names the table from which the first rows were copied, if any.
	Adopted string `json:"adopted,omitempty"`
	// OrphanRemovals counts how often a writer has set out to delete the files that no snapshot names. A writer that
	// sees the count rise must write its unpublished files again.
	OrphanRemovals int64 `json:"sweeps,omitempty"`
	// Rounds holds the last Round.Number of each Round.Writer.
	Rounds map[string]int64 `json:"rounds,omitempty"`
	// Lost names the sources and statements whose progress was in snapshots that another engine has expired.
	Lost []string `json:"lost,omitempty"`
	// PreviousOutbox names the outbox file before the latest.
	PreviousOutbox string `json:"outboxAfter,omitempty"`
	// Delivered, in a table of dead letters, names the last outbox file that has been copied into the table.
	Delivered string `json:"delivered,omitempty"`

	// The remaining fields are stored as snapshot properties of their own.

	// StateManifest names the file that lists the table's durable states (see package state), or is "" if it has none.
	StateManifest string `json:"-"`
	// outbox names the latest outbox file.
	outbox string
	// epoch changes with each rollback.
	epoch string
}

// IsOurs reports whether merger has committed a snapshot.
func IsOurs(snapshot *paimon.Snapshot) bool { return snapshot.Properties[formatProperty] != "" }

// ReadProgress returns the progress in a table's snapshot, which may be nil. It fails for another engine's snapshot.
func ReadProgress(table *paimon.Table, snapshot *paimon.Snapshot) (Progress, error) {
	p := Progress{Sources: map[string]SourceProgress{}}
	if snapshot == nil {
		return p, nil
	}
	version, ours := snapshot.Properties[formatProperty]
	if !ours {
		return p, fmt.Errorf("snapshot %d of %s was committed by another engine (commit user %s), so merger cannot "+
			"tell what the table has read, nor trust the merge state in its rows; fill a new table from it with "+
			"merger adopt, or CALL sys.rollback_to with merger's last snapshot",
			snapshot.ID, table.Location(), snapshot.CommitUser)
	}
	isFirstRelease := slices.Contains(firstReleaseVersions, version)
	if !slices.Contains(readableVersions, version) && !isFirstRelease {
		return p, fmt.Errorf("%s has merger's format version %s, and this release knows up to %s; upgrade merger",
			table.Location(), version, formatVersion)
	}
	p.StateManifest = snapshot.StateManifest()
	p.outbox = snapshot.Outbox()
	p.epoch = snapshot.Epoch()
	err := json.Unmarshal([]byte(snapshot.Properties[progressProperty]), &p)
	if err != nil || p.Sources == nil || !p.bucketsListSameStreams() {
		return p, fmt.Errorf("the positions in snapshot %d of %s are damaged; restore the file from a backup",
			snapshot.ID, table.Location())
	}
	if isFirstRelease {
		p.FirstRelease = slices.Sorted(maps.Keys(p.Sources))
	}
	return p, nil
}

func (p Progress) bucketsListSameStreams() bool {
	for _, read := range p.Sources {
		for _, buckets := range read.ByBucket {
			if !slices.EqualFunc(buckets.Positions, read.Positions, source.Position.SameStream) {
				return false
			}
		}
	}
	return true
}

// properties returns the properties of a snapshot that holds the progress, and follows parent. The parent may be nil.
func (p Progress) properties(parent *paimon.Snapshot) (map[string]string, error) {
	p.Routings = p.routingsInUse()
	data, err := json.Marshal(p)
	properties := map[string]string{
		formatProperty:        formatVersion,
		progressProperty:      string(data),
		paimon.OutboxProperty: p.outbox,
		paimon.EpochProperty:  p.epoch,
		paimon.StateProperty:  p.StateManifest,
	}
	if parent != nil {
		properties[paimon.ParentProperty] = parent.UUID
	}
	maps.DeleteFunc(properties, func(_, text string) bool { return text == "" })
	return properties, err
}

// clone returns a copy in which Sources, Statements and Resets can be changed in place.
func (p Progress) clone() Progress {
	p.Sources = maps.Clone(p.Sources)
	p.Statements = slices.Clone(p.Statements)
	p.Resets = slices.Clone(p.Resets)
	return p
}

// Outbox returns the name of the latest outbox file, or "" if the table has never had a dead letter.
func (p Progress) Outbox() string { return p.outbox }

// WithOutbox returns the progress with a new outbox file.
func (p Progress) WithOutbox(name string) Progress {
	p.PreviousOutbox = p.outbox
	p.outbox = name
	return p
}

// Epoch returns a text that changes with each rollback. A writer that finds another epoch stops with ErrReplaced.
func (p Progress) Epoch() string { return p.epoch }

// RolledBackTo returns the progress after a rollback, which starts a new epoch. It is the target's progress, except for
// the fields that order concurrent writers. Those are the counts of replays and of orphan removals, and the names of
// the outbox files. They must never go back.
func (p Progress) RolledBackTo(target Progress, epoch string) Progress {
	target.Replays = p.Replays
	target.OrphanRemovals = p.OrphanRemovals
	target.outbox = p.outbox
	target.PreviousOutbox = p.PreviousOutbox
	target.epoch = epoch
	return target
}

// CheckNames refuses a job that has renamed a source. Under its new name the source would start over, and the table
// would count every record twice. The job's sources and their streams are given by starts.
func (p Progress) CheckNames(starts map[string][]source.Position) error {
	// oldNames holds the streams that the table has read under names which the job does not use.
	oldNames := map[source.Stream]string{}
	for name, stored := range p.Sources {
		if _, inJob := starts[name]; inJob {
			continue
		}
		for _, position := range stored.Positions {
			oldNames[position.Stream] = name
		}
	}
	for name, positions := range starts {
		for _, position := range positions {
			oldName, wasRead := oldNames[position.Stream]
			if wasRead && !slices.ContainsFunc(p.Sources[name].Positions, position.SameStream) {
				return fmt.Errorf("the table has read %s under the source name %s, and the job now calls it %s, which "+
					"would read it again; rename the source back, or give it 'merger.source-name' = '%[2]s'",
					position.Stream, oldName, name)
			}
		}
	}
	return nil
}
