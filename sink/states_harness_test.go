package sink

import (
	"context"
	"fmt"
	"maps"
	"net/http/httptest"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"

	"merger/checkpoint"
	"merger/engine/lsm"
	"merger/internal/base/option"
	"merger/internal/catalog"
	"merger/internal/paimon"
	"merger/internal/source"
	"merger/internal/state"
	"merger/internal/state/manifest"
	"merger/internal/storage"
)

// In these tests a job keeps a durable state under the name of its source. After the record N, that state holds a key
// for each of the last three records, and the key "count". The count is computed from the state, so it equals N only if
// each commit has read the right state, and has changed it exactly once.

func openFakeS3(t *testing.T) storage.Store {
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	t.Setenv("AWS_CONFIG_FILE", filepath.Join(t.TempDir(), "none"))
	t.Setenv("AWS_REGION", "us-east-1")
	backend := s3mem.New()
	must(t, backend.CreateBucket("lake"))
	server := httptest.NewServer(gofakes3.New(backend).Server())
	t.Cleanup(server.Close)
	store, err := storage.Open("s3://lake/wh", option.NewReader(map[string]string{
		"s3.endpoint": server.URL, "s3.access-key": "key", "s3.secret-key": "secret", "s3.path.style.access": "true",
	}))
	must(t, err)
	return store
}

func openLocal(t *testing.T) storage.Store {
	store, err := storage.Open(t.TempDir(), nil)
	must(t, err)
	return store
}

// sleepOnlyClock moves only when a job sleeps, so that waiting for another job's lease takes no time.
type sleepOnlyClock struct{ now time.Time }

func (c *sleepOnlyClock) Now() time.Time        { return c.now }
func (c *sleepOnlyClock) Sleep(d time.Duration) { c.now = c.now.Add(d) }

// forEachStore runs a test on new warehouses: for each kind of table on a local disk, and for one kind on S3.
func forEachStore(t *testing.T, test func(t *testing.T, start func(sourceName string) *job)) {
	for _, c := range []struct {
		name string
		open func(*testing.T) storage.Store
		kind paimon.Kind
	}{
		{"primary key", openLocal, paimon.PrimaryKeyTable},
		{"append", openLocal, paimon.AppendTable},
		{"patched", openLocal, paimon.PatchedTable},
		{"S3", openFakeS3, paimon.PrimaryKeyTable},
	} {
		t.Run(c.name, func(t *testing.T) {
			store := c.open(t)
			clock := &sleepOnlyClock{time.Now()}
			test(t, func(sourceName string) *job { return startJobIn(t, store, clock, c.kind, sourceName) })
		})
	}
}

func (j *job) offset() (offset int) {
	for _, position := range j.Progress().Sources[j.sourceName].Positions {
		offset += int(position.Offset)
	}
	return offset
}

func recordKey(record int) string { return fmt.Sprintf("%05d", record) }

// remember commits the next record of the job's source with its changes to the state, and counts the derivations.
func (j *job) remember() (derivations int, err error) {
	record := j.offset() + 1
	next := source.Position{Stream: source.Stream{Topic: j.sourceName}, Offset: int64(record)}
	err = j.Write(j.t.Context(), Batch{
		Checkpoint:  checkpoint.Checkpoint{Positions: map[string][]source.Position{j.sourceName: {next}}},
		IgnoresRows: true,
		Derive: func(ctx context.Context, from Derivation) (Derived, error) {
			derivations++
			entries, err := entriesOf(ctx, from.States, j.sourceName)
			if err != nil {
				return Derived{}, err
			}
			count, _ := strconv.Atoi(entries["count"])
			from.States.Describe(j.sourceName, []byte(`{"of":"test"}`))
			w := from.States.NewWriter(ctx, j.sourceName)
			if record > 3 {
				must(j.t, w.Delete([]byte(recordKey(record-3))))
			}
			must(j.t, w.Put([]byte(recordKey(record)), []byte("read")))
			must(j.t, w.Put([]byte("count"), []byte(strconv.Itoa(count+1))))
			return Derived{Events: j.eventThatAdds(1)}, w.Finish()
		},
	})
	return derivations, err
}

// run commits some records as a job does, with maintenance after each.
func (j *job) run(records int) {
	j.t.Helper()
	for range records {
		_, err := j.remember()
		must(j.t, err)
		must(j.t, j.Maintain(j.t.Context()))
	}
}

func entriesOf(ctx context.Context, states *state.Draft, name string) (map[string]string, error) {
	r, err := states.NewReader(ctx, name)
	if err != nil {
		return nil, err
	}
	entries := map[string]string{}
	for found := r.Seek(nil); found; found = r.Next() {
		entries[string(r.Key())] = string(r.Value())
	}
	return entries, r.Close()
}

func (j *job) latest() *paimon.Snapshot {
	snapshot, err := j.Table.LatestSnapshot(j.t.Context())
	must(j.t, err)
	return snapshot
}

// expectEntries checks the job's state at a snapshot. It reads the table's own files, and no cache.
func (j *job) expectEntries(snapshot *paimon.Snapshot, want map[string]string) {
	j.t.Helper()
	states, err := ReadStates(j.t.Context(), j.Table.Table, snapshot)
	must(j.t, err)
	got, err := entriesOf(j.t.Context(), states, j.sourceName)
	must(j.t, err)
	if !maps.Equal(got, want) {
		j.t.Errorf("at snapshot %d, the state %s holds %v, want %v", snapshot.ID, j.sourceName, got, want)
	}
}

// expectState checks that at a snapshot the job's state is that after some number of records.
func (j *job) expectState(snapshot *paimon.Snapshot, records int) {
	j.t.Helper()
	want := map[string]string{"count": strconv.Itoa(records)}
	for record := max(1, records-2); record <= records; record++ {
		want[recordKey(record)] = "read"
	}
	j.expectEntries(snapshot, want)
}

func (j *job) statesAt(snapshot *paimon.Snapshot) manifest.Manifest {
	states, err := manifest.Read(j.t.Context(), j.store, "t", snapshot.StateManifest())
	must(j.t, err)
	return states
}

func statePath(name string) string { return path.Join("t", manifest.Folder, name) }

// expectNoStrayFiles checks that the folder of the states holds exactly the files that snapshots and tags name.
func (j *job) expectNoStrayFiles() {
	j.t.Helper()
	ctx := j.t.Context()
	var snapshots []*paimon.Snapshot
	ids, err := j.Table.SnapshotIDs(ctx)
	must(j.t, err)
	for _, id := range ids {
		snapshot, err := j.Table.Snapshot(ctx, id)
		must(j.t, err)
		snapshots = append(snapshots, snapshot)
	}
	tags, err := j.Table.Tags(ctx)
	must(j.t, err)
	for _, tag := range tags {
		snapshots = append(snapshots, tag.Snapshot)
	}
	named := map[string]manifest.File{}
	for _, snapshot := range snapshots {
		named[snapshot.StateManifest()] = manifest.File{}
		maps.Copy(named, j.statesAt(snapshot).Files())
	}
	delete(named, "")
	stored, err := j.store.List(ctx, statePath(""))
	must(j.t, err)
	slices.Sort(stored)
	if want := slices.Sorted(maps.Keys(named)); !slices.Equal(stored, want) {
		j.t.Errorf("the folder has %d files, and %d are named:\n%v\n%v", len(stored), len(want), stored, want)
	}
}

func (j *job) keepSnapshots(count int64) {
	j.t.Helper()
	_, err := j.Expire(j.t.Context(), paimon.Retention{Min: count, Max: count})
	must(j.t, err)
}

func (j *job) truncate() error {
	all := func(*paimon.State) (func(paimon.BucketID) bool, error) { return everyBucket, nil }
	return j.Drop(j.t.Context(), checkpoint.Checkpoint{Empties: true}, all)
}

// beforeNextPublish runs another writer's work just before the job's next snapshot is created.
func (j *job) beforeNextPublish(work func()) {
	j.store.hook = func(create func() error) error {
		work()
		return create()
	}
}

// detach returns resources like the job's, with local state of their own.
func (j *job) detach() *Resources {
	db, err := lsm.OpenDB(j.t.TempDir(), lsm.Options{MemoryBytes: 1 << 20, Log: j.Log})
	must(j.t, err)
	j.t.Cleanup(func() { must(j.t, db.Close()) })
	resources := *j.resources
	resources.OpenState = func(table *catalog.Table) (*lsm.State, error) { return db.OpenState(table.Location()) }
	return &resources
}
