package iceberg

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	ice "github.com/apache/iceberg-go"
	"github.com/google/uuid"

	"merger/internal/paimon"
	"merger/internal/storage"
)

// This package makes a Paimon table readable in Apache Iceberg's table format. In both formats, a snapshot is the table
// as of one commit. Each Iceberg snapshot is derived from a Paimon snapshot.
//
// A version is one numbered Iceberg metadata file, which holds the table's schemas and its list of snapshots. Readers
// find the newest version's number in the hint file, version-hint.text. When Paimon snapshots expire, the versions that
// were derived from them are deleted.

const (
	metadataFolder = "metadata"
	filesFolder    = "files"
	versionFormat  = "v%d.metadata.json"
	formatVersion  = 3
	// snapshotsMax limits how many snapshots a version lists. Every version repeats the whole list.
	snapshotsMax = 100
	// identityKey is the key, in an Iceberg snapshot's summary, of the Paimon snapshot's UUID.
	identityKey = "paimon-commit-identity"
)

// version is the JSON of one metadata file. iceberg-go has these types too, but in a package that would add a whole
// query engine to the binary.
type version struct {
	number int64

	Format          int                  `json:"format-version"`
	UUID            string               `json:"table-uuid"`
	Location        string               `json:"location"`
	LastSequence    int64                `json:"last-sequence-number"`
	UpdatedMillis   int64                `json:"last-updated-ms"`
	LastColumnID    int                  `json:"last-column-id"`
	NextRowID       int64                `json:"next-row-id"`
	SchemaID        int64                `json:"current-schema-id"`
	Schemas         []*ice.Schema        `json:"schemas"`
	SpecID          int                  `json:"default-spec-id"`
	Specs           json.RawMessage      `json:"partition-specs"`
	LastPartitionID int                  `json:"last-partition-id"`
	SortOrderID     int                  `json:"default-sort-order-id"`
	SortOrders      json.RawMessage      `json:"sort-orders"`
	Properties      map[string]string    `json:"properties"`
	SnapshotID      int64                `json:"current-snapshot-id,omitempty"`
	Refs            map[string]reference `json:"refs"`
	Snapshots       []snapshot           `json:"snapshots"`
	Log             []reference          `json:"snapshot-log"`
}

// reference names a snapshot. It serves both as a branch in version.Refs and as an entry of version.Log.
type reference struct {
	SnapshotID int64  `json:"snapshot-id"`
	Type       string `json:"type,omitempty"`
	Millis     int64  `json:"timestamp-ms,omitempty"`
}

// snapshot is an Iceberg snapshot in a metadata file. Its ID is the Paimon snapshot's id. Its Sequence is Iceberg's own
// counter of snapshots.
type snapshot struct {
	ID         int64             `json:"snapshot-id"`
	ParentID   *int64            `json:"parent-snapshot-id,omitempty"`
	Sequence   int64             `json:"sequence-number"`
	Millis     int64             `json:"timestamp-ms"`
	SchemaID   int64             `json:"schema-id"`
	FirstRowID int64             `json:"first-row-id"`
	AddedRows  int64             `json:"added-rows"`
	List       string            `json:"manifest-list"`
	Summary    map[string]string `json:"summary"`
}

// current returns the version's newest snapshot, or the zero snapshot if it has none.
func (v *version) current() snapshot {
	if len(v.Snapshots) == 0 {
		return snapshot{}
	}
	return v.Snapshots[len(v.Snapshots)-1]
}

// successor starts the version that follows v. It keeps the snapshots whose id is at least from. If the table has been
// moved or copied, the paths in v are wrong, so the successor starts as a new Iceberg table without snapshots.
func (p *Publisher) successor(v *version, from int64) *version {
	next := *v
	if !p.isForThisLocation(v) {
		next = version{UUID: uuid.NewString(), LastSequence: v.LastSequence}
	}
	next.number = v.number + 1
	next.Location = p.location()
	isExpired := func(s snapshot) bool { return s.ID < from }
	// The list is copied, so that v stays unchanged. The copy must not be nil, which JSON would encode as null.
	next.Snapshots = slices.DeleteFunc(append([]snapshot{}, next.Snapshots...), isExpired)
	return &next
}

// complete sets all the fields of a version that follow from its snapshots and from the table's definition.
func (p *Publisher) complete(v *version) (err error) {
	v.Snapshots = v.Snapshots[max(0, len(v.Snapshots)-snapshotsMax):]
	v.Format = formatVersion
	v.UpdatedMillis = max(v.UpdatedMillis, v.current().Millis, time.Now().UnixMilli())
	// Keep the older schemas that some snapshot uses, followed by the current schema.
	v.Schemas = slices.DeleteFunc(slices.Clone(v.Schemas), func(old *ice.Schema) bool {
		isUsed := slices.ContainsFunc(v.Snapshots, func(s snapshot) bool { return s.SchemaID == int64(old.ID) })
		return !isUsed || old.ID == p.schema.ID
	})
	v.Schemas = append(v.Schemas, p.schema)
	v.SchemaID = int64(p.schema.ID)
	v.LastColumnID = max(v.LastColumnID, p.schema.HighestFieldID())
	v.LastPartitionID = firstPartitionID - 1 + p.spec.NumFields()
	v.SortOrders = json.RawMessage(`[{"order-id":0,"fields":[]}]`)
	// Iceberg's garbage collection would delete data files that Paimon still needs.
	v.Properties = map[string]string{"gc.enabled": "false"}
	v.Refs = map[string]reference{}
	v.Log = []reference{}
	for _, s := range v.Snapshots {
		v.SnapshotID = s.ID
		v.Refs["main"] = reference{SnapshotID: s.ID, Type: "branch"}
		v.Log = append(v.Log, reference{SnapshotID: s.ID, Millis: s.Millis})
	}
	v.Specs, err = json.Marshal([]ice.PartitionSpec{p.spec})
	return err
}

func (p *Publisher) location() string { return storage.URL(p.table.Store, p.folder) }

// isForThisLocation reports whether a version was written for the table's present location. The schemes s3a:// and
// s3:// count as equal.
func (p *Publisher) isForThisLocation(v *version) bool {
	return strings.Replace(v.Location, "s3a://", "s3://", 1) == p.table.Store.Location(p.folder)
}

func (p *Publisher) path(parts ...string) string {
	return path.Join(p.folder, metadataFolder, path.Join(parts...))
}

// listVersions returns the numbers of the stored versions, in ascending order.
func (p *Publisher) listVersions(ctx context.Context) (numbers []int64, err error) {
	names, err := p.table.Store.List(ctx, p.path())
	for _, name := range names {
		var number int64
		_, _ = fmt.Sscanf(name, versionFormat, &number) // The comparison below rejects every other name.
		if name == fmt.Sprintf(versionFormat, number) {
			numbers = append(numbers, number)
		}
	}
	slices.Sort(numbers)
	return numbers, err
}

// readVersion returns the version with the given number, or nil if its file is missing.
func (p *Publisher) readVersion(ctx context.Context, number int64) (*version, error) {
	name := p.versionPath(number)
	v := &version{number: number}
	data, err := storage.ReadFile(ctx, p.table.Store, name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	if err := json.Unmarshal(data, v); err != nil {
		return nil, fmt.Errorf("%s is damaged; delete its parent folder, and merger writes the metadata anew: %w",
			p.table.Store.Location(name), err)
	}
	return v, nil
}

// findNewest sets p.newest to the newest stored version, and makes the hint file name that version. The argument hinted
// is the number that the caller has just written to the hint file, or 0 if it has written none.
func (p *Publisher) findNewest(ctx context.Context, hinted int64) error {
	return storage.UntilReadsAgree(p.table.Store, func() (listedButMissing string, err error) {
		hinted, err = p.hintNewest(ctx, hinted)
		switch {
		case err != nil:
			return "", err
		case hinted == 0:
			p.newest = &version{}
			return "", nil
		case p.newest != nil && p.newest.number == hinted:
			return "", nil
		}
		p.newest, err = p.readVersion(ctx, hinted)
		if p.newest == nil && err == nil {
			return p.versionPath(hinted), nil
		}
		return "", err
	})
}

// hintNewest makes the hint file name the newest version, and returns that version's number, or 0 if there is none.
//
// It lists the versions again after each write of the hint. So if this writer stalls, and then overwrites a newer hint
// with an older number, it notices and corrects the hint.
func (p *Publisher) hintNewest(ctx context.Context, hinted int64) (newest int64, err error) {
	for {
		numbers, err := p.listVersions(ctx)
		if err != nil || len(numbers) == 0 {
			return 0, err
		}
		newest = numbers[len(numbers)-1]
		if newest == hinted {
			return newest, nil
		}
		if err := p.hint(ctx, newest); err != nil {
			return 0, err
		}
		hinted = newest
	}
}

func (p *Publisher) versionPath(number int64) string {
	return p.path(fmt.Sprintf(versionFormat, number))
}

func (p *Publisher) hint(ctx context.Context, number int64) error {
	return p.table.Store.Replace(ctx, p.path("version-hint.text"), strconv.AppendInt(nil, number, 10))
}

// commitVersion tries to store v as the version after p.newest. Another writer may have taken that number, which is not
// an error. Either way, p.newest is afterwards the newest stored version.
func (p *Publisher) commitVersion(ctx context.Context, v *version) error {
	if err := p.complete(v); err != nil {
		return err
	}
	data, err := json.Marshal(v)
	if err != nil {
		return err
	}
	err = p.table.Store.Publish(ctx, p.versionPath(v.number), data)
	if errors.Is(err, fs.ErrExist) {
		return p.findNewest(ctx, 0)
	}
	if err != nil {
		return err
	}
	// p.newest is still the version before v. If its Paimon snapshot has expired, this writer may have stalled for so
	// long that v's number was free only because an earlier version with that number has been deleted. v would then be
	// outdated, and the hint file must not send readers to it.
	if exists, err := p.hasPaimonSnapshot(ctx, p.newest); !exists {
		findErr := p.findNewest(ctx, 0)
		return errors.Join(err, findErr)
	}
	p.newest = v
	if err := p.hint(ctx, v.number); err != nil {
		return p.findNewest(ctx, 0) // This tries the hint again.
	}
	return p.findNewest(ctx, v.number)
}

// hasPaimonSnapshot reports whether the table still has the Paimon snapshot that a version was derived from.
func (p *Publisher) hasPaimonSnapshot(ctx context.Context, v *version) (bool, error) {
	return p.table.HasSnapshot(ctx, &paimon.Snapshot{ID: v.SnapshotID, UUID: v.current().Summary[identityKey]})
}
