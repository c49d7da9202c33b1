package storage

import (
	"context"
	"errors"
	"io/fs"
	"testing"
)

// denyingStore answers "not found" to its first few reads, although the file may exist.
type denyingStore struct {
	Store
	denials int
}

func (s *denyingStore) Open(ctx context.Context, name string) (File, error) {
	if s.denials > 0 {
		s.denials--
		return nil, fs.ErrNotExist
	}
	return s.Store.Open(ctx, name)
}

func TestAFileIsMissingOnlyIfAReadAndAListingAgree(t *testing.T) {
	for _, c := range []struct {
		name      string
		exists    bool
		denials   int
		wantError bool
	}{
		{name: "the file exists", exists: true},
		{name: "the file is missing"},
		{name: "two reads wrongly deny the file", exists: true, denials: 2},
		{name: "three reads wrongly deny the file", exists: true, denials: 3, wantError: true},
	} {
		t.Run(c.name, func(t *testing.T) {
			store := &denyingStore{Store: &local{root: t.TempDir()}, denials: c.denials}
			marker := Marker{store, "folder/marker-1"}
			if c.exists {
				if err := marker.Create(t.Context(), []byte("content")); err != nil {
					t.Fatal(err)
				}
			}
			found, existsErr := marker.Exists(t.Context())
			store.denials = c.denials
			all, listErr := ReadMarkers(t.Context(), store, "folder", "marker-")
			for _, err := range []error{existsErr, listErr} {
				if (err != nil) != c.wantError || errors.Is(err, fs.ErrNotExist) {
					t.Fatalf("got the error %v", err)
				}
			}
			if !c.wantError && (found != c.exists || (string(all["marker-1"]) == "content") != c.exists) {
				t.Errorf("Exists says %v, and ReadMarkers returns %q", found, all)
			}
		})
	}
}

func TestOnlyReplaceChangesAMarker(t *testing.T) {
	marker := Marker{&local{root: t.TempDir()}, "marker"}
	for _, step := range []struct {
		write         func(context.Context, []byte) error
		content, want string
	}{
		{marker.Create, "first", "first"},
		{marker.Create, "second", "first"},
		{marker.Replace, "third", "third"},
	} {
		if err := step.write(t.Context(), []byte(step.content)); err != nil {
			t.Fatal(err)
		}
		if got, _, err := marker.Read(t.Context()); err != nil || string(got) != step.want {
			t.Errorf("after writing %q: got %q, %v, want %q", step.content, got, err, step.want)
		}
	}
}
