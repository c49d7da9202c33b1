package catalog

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"

	"merger/internal/paimon"
	"merger/internal/storage"
)

// This file moves one table's folder. A file system does that atomically, and a running writer then finds that its
// snapshot is gone. An object store takes these steps, each of which can be repeated:
//
//  1. Commit a barrier: a last snapshot, on which no writer commits. Readers go on.
//  2. Copy the data, and then the snapshots and tags that have not expired meanwhile. The barrier is left out.
//  3. Copy the definitions, the newest first. The table now exists under its new name.
//  4. Delete the old folder, starting with its definitions.
//
// Both folders have the marker paimon.Renaming meanwhile, so a folder without definitions is not taken for a free name.

// clearAttemptsMax bounds how often a writer of a former table may put new files into the folder that is being cleared.
const clearAttemptsMax = 10

func (r Rename) moveFolder(ctx context.Context) error {
	_, hasMoved, err := r.Progress(ctx)
	switch {
	case err != nil:
		return err
	case !storage.RenamesFolders(r.From.Store):
		return r.copyAndDelete(ctx, hasMoved)
	case hasMoved:
		return nil
	}
	if err := r.marker().Mark(ctx, r.From.Store, r.From.Folder); err != nil {
		return err
	}
	for range clearAttemptsMax {
		err = r.clearTarget(ctx)
		if err == nil {
			err = storage.RenameFolder(r.From.Store, r.From.Folder, r.To.Folder)
		}
		if !errors.Is(err, fs.ErrExist) {
			break
		}
	}
	if err == nil {
		return nil
	}
	// Another instance of the job may have run the same statement meanwhile. The marker then lies in an empty folder.
	if _, err := paimon.ReadSchemas(ctx, r.From.Store, r.From.Folder); errors.Is(err, paimon.ErrRenaming) {
		return r.From.Store.Delete(ctx, paimon.RenamingMarker(r.From.Store, r.From.Folder).Name)
	}
	return err
}

// clearTarget deletes what a writer of a former table has left in the new folder. It fails if the folder has a table.
func (r Rename) clearTarget(ctx context.Context) error {
	// The files are listed first, so that they cannot be those of a table that arrives after the check.
	left, err := listFiles(ctx, r.To)
	if len(left) == 0 || err != nil {
		return err
	}
	schemas, err := paimon.ReadSchemas(ctx, r.To.Store, r.To.Folder)
	if err != nil {
		return err
	}
	if len(schemas) > 0 {
		return r.errTaken()
	}
	for _, name := range left {
		if !paimon.IsWriterFile(name) {
			return fmt.Errorf("%s holds no table, but it holds the file %s; move that away", r.To, name)
		}
	}
	return deleteFiles(ctx, r.To, left)
}

func deleteFiles(ctx context.Context, in Place, names []string) error {
	return forEachFile(ctx, in, names, func(name string) error { return in.Store.Delete(ctx, in.file(name)) })
}

func (p Place) file(name string) string { return path.Join(p.Folder, name) }

// listFiles returns the names, within a folder, of all files in or below it.
func listFiles(ctx context.Context, p Place) (names []string, err error) {
	err = p.Store.Walk(ctx, p.Folder, func(file storage.Entry) {
		names = append(names, strings.TrimPrefix(file.Name, path.Clean(p.Folder)+"/"))
	})
	return names, err
}

func forEachFile(ctx context.Context, in Place, names []string, work func(name string) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(storage.WritesAtOnce(in.Store))
	for _, name := range names {
		group.Go(func() error {
			if err := ctx.Err(); err != nil {
				return err
			}
			return work(name)
		})
	}
	return group.Wait()
}

// bar commits the barrier, and returns the name of its file.
func (r Rename) bar(ctx context.Context) (string, error) {
	table, err := paimon.Open(ctx, r.From.Store, r.From.Folder)
	if err != nil {
		return "", err
	}
	barrier, err := table.Bar(ctx, r.marker().To)
	if err != nil {
		return "", err
	}
	return barrier, r.marker().Mark(ctx, r.From.Store, r.From.Folder)
}

// isBarred reports whether the old folder is known to have a table whose newest snapshot is a barrier.
func (r Rename) isBarred(ctx context.Context) bool {
	table, err := paimon.Open(ctx, r.From.Store, r.From.Folder)
	if err != nil {
		return false
	}
	latest, _ := table.LatestSnapshot(ctx)
	return table.CheckNotRenamed(latest) != nil
}

func (r Rename) copyAndDelete(ctx context.Context, hasMoved bool) error {
	if !hasMoved {
		if err := r.copyAllButSchemas(ctx); err != nil {
			return err
		}
	}
	// Without the marker, the old folder has been deleted, and may hold another table by now.
	if stored, err := paimon.ReadRenaming(ctx, r.From.Store, r.From.Folder); stored != r.marker() || err != nil {
		return err
	}
	names, err := listFiles(ctx, r.From)
	if err != nil {
		return err
	}
	schemas := numberedFiles(names, "schema/schema-")
	for _, name := range slices.Backward(schemas) {
		if err := r.copyFile(ctx, name); err != nil {
			return err
		}
	}
	// The barrier goes after the other snapshots, so that a writer finds either the barrier or none of its snapshots.
	snapshots := numberedFiles(names, "snapshot/snapshot-")
	for _, name := range slices.Concat(schemas, []string{"snapshot/LATEST"}, snapshots) {
		if err := r.From.Store.Delete(ctx, r.From.file(name)); err != nil {
			return err
		}
	}
	marker := paimon.RenamingMarker(r.From.Store, r.From.Folder).Name
	others := slices.DeleteFunc(names, func(name string) bool { return r.From.file(name) == marker })
	if err := deleteFiles(ctx, r.From, others); err != nil {
		return err
	}
	return r.From.Store.Delete(ctx, marker)
}

func (r Rename) copyAllButSchemas(ctx context.Context) error {
	hasBegun, _, err := r.Progress(ctx)
	if err == nil && !hasBegun {
		err = r.clearTarget(ctx)
	}
	if err != nil {
		return err
	}
	barrier, err := r.bar(ctx)
	if err != nil {
		return err
	}
	if err := r.marker().Mark(ctx, r.To.Store, r.To.Folder); err != nil {
		return err
	}
	// Expiry deletes a snapshot or a tag before its files. So if one is still there afterwards, its files were copied.
	namesFiles := func(name string) bool { return path.Dir(name) == "snapshot" || path.Dir(name) == "tag" }
	for _, isSecondRound := range []bool{false, true} {
		names, err := listFiles(ctx, r.From)
		if err != nil {
			return err
		}
		names = slices.DeleteFunc(names, func(name string) bool {
			return namesFiles(name) != isSecondRound || name == barrier || strings.HasPrefix(name, "schema/")
		})
		if err := forEachFile(ctx, r.To, names, func(name string) error { return r.copyFile(ctx, name) }); err != nil {
			return err
		}
	}
	// Other engines know nothing of barriers.
	if again, err := r.bar(ctx); again == barrier || err != nil {
		return err
	}
	return fmt.Errorf("another engine has written %s while it was copied; stop that engine, and try again", r.From)
}

func (r Rename) copyFile(ctx context.Context, name string) error {
	return storage.CopyFile(ctx, r.From.Store, r.From.file(name), r.To.file(name))
}

// numberedFiles returns the names that consist of a prefix and a number, in the order of their numbers.
func numberedFiles(names []string, prefix string) []string {
	number := func(name string) int {
		digits, hasPrefix := strings.CutPrefix(name, prefix)
		if number, err := strconv.Atoi(digits); hasPrefix && err == nil {
			return number
		}
		return -1
	}
	names = slices.DeleteFunc(slices.Clone(names), func(name string) bool { return number(name) < 0 })
	slices.SortFunc(names, func(a, b string) int { return number(a) - number(b) })
	return names
}
