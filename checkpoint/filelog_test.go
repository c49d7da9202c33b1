package checkpoint

import (
	"context"
	"errors"
	"io/fs"
	"testing"

	"github.com/google/uuid"
	"go.uber.org/zap"

	"merger/internal/paimon"
	"merger/internal/storage"
)

// hookedStore lets a test take over the next create-if-absent.
type hookedStore struct {
	storage.Store
	hook func(create func() error) error
}

func (s *hookedStore) Publish(ctx context.Context, name string, data []byte) error {
	create := func() error { return s.Store.Publish(ctx, name, data) }
	hook := s.hook
	if hook == nil {
		return create()
	}
	s.hook = nil
	return hook(create)
}

// childOf returns a new snapshot of merger's. The parent may be nil.
func childOf(parent *paimon.Snapshot) *paimon.Snapshot {
	id, _ := parent.Next()
	properties, _ := Progress{}.properties(parent)
	return &paimon.Snapshot{
		ID: id, UUID: uuid.NewString(), BaseManifestList: "base", DeltaManifestList: "delta", Properties: properties,
	}
}

// race is a writer's attempt to commit snapshot 2.
type race struct {
	t     *testing.T
	table *paimon.Table
	// parent is snapshot 1.
	parent *paimon.Snapshot
	// next is the writer's snapshot 2.
	next *paimon.Snapshot
	// create creates the file of next.
	create func() error
}

// extend has another writer commit some snapshots after a parent.
func (r race) extend(parent *paimon.Snapshot, count int) {
	for range count {
		parent = childOf(parent)
		must(r.t, r.table.PublishSnapshot(r.t.Context(), parent))
	}
}

// expire deletes the snapshots up to an id.
func (r race) expire(lastID int64) {
	for id := range lastID {
		must(r.t, r.table.DeleteSnapshot(r.t.Context(), id+1))
	}
}

func TestOutcomesOfTheFileLog(t *testing.T) {
	timeout := errors.New("timeout")
	for _, c := range []struct {
		name string
		// during is what happens between the writer's request to create the file and the reply.
		during func(race) error
		want   Outcome
	}{
		{"nobody else commits", func(r race) error { return r.create() }, Won},
		{"another writer is first", func(r race) error {
			r.extend(r.parent, 1)
			return r.create()
		}, Lost},
		{"another writer builds on the snapshot before the reply", func(r race) error {
			err := r.create()
			r.extend(r.next, 2)
			return err
		}, Won},
		{"the client's retry meets its own first request", func(r race) error {
			must(r.t, r.create())
			return fs.ErrExist
		}, Won},
		{"the reply is lost", func(r race) error {
			must(r.t, r.create())
			return timeout
		}, Unknown},
		{"the request is lost, and may yet arrive", func(race) error { return timeout }, Unknown},
		{"the request is lost, and another writer has the id", func(r race) error {
			r.extend(r.parent, 1)
			return timeout
		}, Lost},
		{"the id has expired and is free again", func(r race) error {
			r.extend(r.parent, 2)
			r.expire(2)
			return r.create()
		}, Lost},
		{"the id and its child have expired", func(r race) error {
			r.extend(r.parent, 3)
			r.expire(3)
			return r.create()
		}, Unknown},
		{"the snapshot has won, and has expired before the reply", func(r race) error {
			err := r.create()
			r.extend(r.next, 1)
			r.expire(2)
			return err
		}, Won},
	} {
		t.Run(c.name, func(t *testing.T) {
			folder, err := storage.Open(t.TempDir(), nil)
			must(t, err)
			store := &hookedStore{Store: folder}
			r := race{t: t, table: newTable(t, store), parent: childOf(nil)}
			r.next = childOf(r.parent)
			must(t, r.table.PublishSnapshot(t.Context(), r.parent))
			store.hook = func(create func() error) error {
				r.create = create
				return c.during(r)
			}

			got, err := fileLog{r.table, zap.NewNop()}.Commit(t.Context(), r.parent, r.next)

			if got != c.want || (err != nil) != (c.want == Unknown) {
				t.Errorf("got the outcome %d and the error %v, want the outcome %d", got, err, c.want)
			}
		})
	}
}
