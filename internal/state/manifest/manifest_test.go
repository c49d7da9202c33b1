package manifest

import (
	"encoding/json"
	"errors"
	"path"
	"reflect"
	"strings"
	"testing"

	"merger/internal/storage"
)

func example() Manifest {
	file := func(first, last string) File {
		return File{Name: NewFileName(), Size: 900, Entries: 2, FirstKey: []byte(first), LastKey: []byte(last)}
	}
	return Manifest{
		"rows/a": {Description: `{"key": "<id>"}`, Runs: []Run{{file("", "b")}, {file("a", "c"), file("d", "\xff")}}},
		"rows/b": {Description: "{}", Emptied: true},
	}
}

func TestAManifestIsReadBackUnlessItIsDamaged(t *testing.T) {
	ctx := t.Context()
	store, _ := storage.Open(t.TempDir(), nil)
	want := example()
	name, err := Write(ctx, store, "t", want)
	if err != nil {
		t.Fatal(err)
	}
	if got, err := Read(ctx, store, "t", name); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v with the error %v", got, err)
	}

	file := path.Join("t", Folder, name)
	data, _ := storage.ReadFile(ctx, store, file)
	if err := store.Replace(ctx, file, []byte(strings.Replace(string(data), "900", "901", 1))); err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{name, "../schema/schema-0"} {
		if _, err := Read(ctx, store, "t", name); !errors.Is(err, ErrDamaged) || !strings.Contains(err.Error(), name) {
			t.Errorf("got %v", err)
		}
	}
}

// Snapshot expiry deletes the files that a manifest names, so no accepted name may lead out of the folder.
func FuzzParse(f *testing.F) {
	valid, _ := json.Marshal(stored{example()})
	f.Add(valid)
	f.Add([]byte(`{"states":{"s":{"runs":[[]]}}}`))
	f.Add([]byte(`{"states":{"s":{"runs":[[{"name":"../x","size":900,"entries":1}]]}}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		m, err := parse(data)
		if err != nil {
			return
		}
		for name := range m.Files() {
			if path.Dir(path.Join(Folder, name)) != Folder {
				t.Errorf("the name %q is accepted", name)
			}
		}
		written, _ := json.Marshal(stored{m})
		if again, err := parse(written); err != nil || !reflect.DeepEqual(again.Files(), m.Files()) {
			t.Errorf("%s is read back as %+v, with the error %v", written, again, err)
		}
	})
}
