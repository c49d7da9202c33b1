package checkpoint

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"merger/internal/paimon"
	"merger/internal/source"
)

// Every snapshot repeats these properties, since Paimon does not carry them on.
const (
	formatProperty   = "merger.format-version"
	progressProperty = "merger.progress"

	formatVersion = "3"
)

// firstReleaseVersions are the format versions that the first release wrote.
var firstReleaseVersions = []string{"1", "2"}

// Progress is how far a table has read. The snapshot that holds it is the only record of that.
type Progress struct {
	Sources map[string]SourceProgress `json:"sources"`
	// Statements identifies the statements of job files that have been applied.
	Statements []string `json:"statements,omitempty"`
	// FirstRelease lists the sources that only the first release has claimed. It ran most statements of a job file at
	// every start, and took the machine's time zone.
	FirstRelease []string `json:"firstRelease,omitempty"`
	// Routings has one for each source that has Shares.
	Routings map[string]Routing `json:"routings,omitempty"`
	// Resets holds the latest ones, oldest first.
	Resets []Reset `json:"resets,omitempty"`
	// Edits counts the other statements that have changed rows, and Replays the commits that have applied dead letters.
	Edits   int64 `json:"edits,omitempty"`
	Replays int64 `json:"replays,omitempty"`
	// Expiries counts the commits that have removed old rows or partitions.
	Expiries int64 `json:"expiries,omitempty"`
	// Adopted names the table that the first rows have come from, if they have.
	Adopted string `json:"adopted,omitempty"`
	// Sweeps counts the removals of orphans. A writer that sees it rise must write its unpublished files again.
	Sweeps int64 `json:"sweeps,omitempty"`
	// Rounds holds the last one of each program, and Lost the sources whose positions another engine has expired.
	Rounds map[string]int64 `json:"rounds,omitempty"`
	Lost   []string         `json:"lost,omitempty"`

	epoch string
	// outbox is the latest outbox file, and OutboxAfter the one before it.
	outbox      string
	OutboxAfter string `json:"outboxAfter,omitempty"`
	// Delivered, in a table of dead letters, is the last outbox file that it has taken.
	Delivered string `json:"delivered,omitempty"`
}

// SourceProgress is how far a table has read one source.
type SourceProgress struct {
	// Owner is the token of the run that may advance the positions.
	Owner     string            `json:"owner"`
	Positions []source.Position `json:"positions"`
	// Shares is nil while those two hold for all buckets. Otherwise there is no Owner, and the Positions are the lowest.
	Shares []Share `json:"shares,omitempty"`
}

// IsOurs reports whether merger committed a snapshot.
func IsOurs(snapshot *paimon.Snapshot) bool { return snapshot.Properties[formatProperty] != "" }

// ReadProgress returns the progress in a table's snapshot, which may be nil. It fails if merger did not write it.
func ReadProgress(table *paimon.Table, snapshot *paimon.Snapshot) (Progress, error) {
	p := Progress{Sources: map[string]SourceProgress{}}
	if snapshot == nil {
		return p, nil
	}
	version, ours := snapshot.Properties[formatProperty]
	switch {
	case !ours:
		return p, fmt.Errorf("snapshot %d of %s was committed by another engine (commit user %s), so merger cannot tell "+
			"what the table has read, nor trust its hidden state; fill a new table from it with merger adopt, or CALL sys.rollback_to with "+
			"merger's last snapshot", snapshot.ID, table.Location(), snapshot.CommitUser)
	case version != formatVersion && !slices.Contains(firstReleaseVersions, version):
		return p, fmt.Errorf("%s has merger's format version %s, and this release knows up to %s; upgrade merger",
			table.Location(), version, formatVersion)
	}
	p.outbox = snapshot.Outbox()
	p.epoch = snapshot.Epoch()
	if err := json.Unmarshal([]byte(snapshot.Properties[progressProperty]), &p); err != nil || p.Sources == nil || !p.isSound() {
		return p, fmt.Errorf("the positions in snapshot %d of %s are damaged; restore the file from a backup",
			snapshot.ID, table.Location())
	}
	if version != formatVersion {
		p.FirstRelease = slices.Sorted(maps.Keys(p.Sources))
	}
	return p, nil
}

func (p Progress) isSound() bool {
	for _, s := range p.Sources {
		if slices.ContainsFunc(s.Shares, func(share Share) bool {
			return !slices.EqualFunc(share.Positions, s.Positions, source.Position.SameStream)
		}) {
			return false
		}
	}
	return true
}

// Outbox returns the name of the latest outbox file, or "" if the table has never had a dead letter.
func (p Progress) Outbox() string { return p.outbox }

func (p Progress) clone() Progress {
	p.Sources = maps.Clone(p.Sources)
	p.Statements = slices.Clone(p.Statements)
	p.Resets = slices.Clone(p.Resets)
	return p
}

func (p Progress) properties(parent *paimon.Snapshot) (map[string]string, error) {
	p.Routings = p.routingsInUse()
	data, err := json.Marshal(p)
	properties := map[string]string{formatProperty: formatVersion, progressProperty: string(data)}
	if parent != nil {
		properties[paimon.ParentProperty] = parent.UUID
	}
	properties[paimon.OutboxProperty], properties[paimon.EpochProperty] = p.outbox, p.epoch
	maps.DeleteFunc(properties, func(_, text string) bool { return text == "" })
	return properties, err
}

// CheckNames refuses a source that is new to the table but reads what another, now absent, has read. It would start
// over, and count everything twice.
func (p Progress) CheckNames(starts map[string][]source.Position) error {
	readBy := map[source.Stream]string{}
	for name, stored := range p.Sources {
		if _, present := starts[name]; !present {
			for _, position := range stored.Positions {
				readBy[position.Stream] = name
			}
		}
	}
	for name, positions := range starts {
		for _, position := range positions {
			old, taken := readBy[position.Stream]
			if taken && !slices.ContainsFunc(p.Sources[name].Positions, position.SameStream) {
				return fmt.Errorf("the table has read %s under the source name %s, and the job now calls it %s, which would "+
					"read it again; rename the source back, or give it 'merger.source-name' = '%[2]s'", position.Stream, old, name)
			}
		}
	}
	return nil
}
