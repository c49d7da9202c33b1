// Package catalog manages the databases and tables in warehouses (the root folders of Paimon catalogs), and checks
// table definitions.
//
// A Catalog separates planning a change from making it. A method such as Drop returns an Action that will make the
// change, and the Catalog answers later questions as if the change had already been made. So a whole script can be
// checked before anything is written.
//
// A Catalog is not safe for concurrent use. A Table is.
package catalog

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"merger/internal/iceberg"
	"merger/internal/paimon"
	"merger/internal/storage"
	"merger/schema"
)

// DefaultDatabase exists in every warehouse.
const DefaultDatabase = "default"

const databaseSuffix = ".db"

// ErrRaced is wrapped by the error of an Action if another process has stored a different definition first.
var ErrRaced = errors.New("another process has just defined")

// Action makes a planned change.
type Action func(context.Context) error

// Place is the folder of a table or a database in a store.
type Place struct {
	Store  storage.Store
	Folder string
}

// DatabaseAt returns the place of a database in the warehouse store.
func DatabaseAt(store storage.Store, name string) Place { return Place{store, name + databaseSuffix} }

// TableAt returns the place of a table in the warehouse store.
func TableAt(store storage.Store, database, name string) Place {
	return Place{store, paimon.Folder(database, name)}
}

// String returns the folder's absolute path or URL.
func (p Place) String() string { return p.Store.Location(p.Folder) }

// Catalog reads any warehouse, and overlays the changes that have been planned. The zero Catalog is ready to use.
type Catalog struct {
	// planned holds what each changed folder will be like, by its absolute path or URL.
	planned map[string]folder
}

// folder is the planned content of a table's or a database's folder.
type folder struct {
	// exists is false if the folder is to be dropped.
	exists  bool
	schemas []*schema.Table
}

// Forget discards the planned changes. Call it once their Actions have run, or will never run.
func (c *Catalog) Forget() { c.planned = nil }

func (c *Catalog) plan(p Place, f folder) {
	if c.planned == nil {
		c.planned = map[string]folder{}
	}
	c.planned[p.String()] = f
}

// list returns the sorted names in a folder, as they will be after the planned changes.
func (c *Catalog) list(ctx context.Context, p Place) ([]string, error) {
	stored, err := p.Store.List(ctx, p.Folder)
	names := map[string]bool{}
	for _, name := range stored {
		names[name] = true
	}
	for location, planned := range c.planned {
		name := path.Base(location)
		isInFolder := p.Store.Location(path.Join(p.Folder, name)) == location
		if isInFolder {
			names[name] = planned.exists
		}
	}
	maps.DeleteFunc(names, func(_ string, exists bool) bool { return !exists })
	return slices.Sorted(maps.Keys(names)), err
}

// Databases lists a warehouse's databases.
func (c *Catalog) Databases(ctx context.Context, store storage.Store) ([]string, error) {
	folders, err := c.list(ctx, Place{store, "."})
	names := []string{DefaultDatabase}
	for _, folder := range folders {
		if name, isDatabase := strings.CutSuffix(folder, databaseSuffix); isDatabase {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names), err
}

// Tables lists a database's tables. A folder without a definition is left out. A table whose definition cannot be read
// is listed, so that a user can see it and drop it.
func (c *Catalog) Tables(ctx context.Context, database Place) ([]string, error) {
	folders, err := c.list(ctx, database)
	isNoTable := func(name string) bool {
		schemas, err := c.Schemas(ctx, Place{database.Store, path.Join(database.Folder, name)})
		return len(schemas) == 0 && err == nil
	}
	return slices.DeleteFunc(folders, isNoTable), err
}

// Schemas returns every definition that a table has had, oldest first. A missing table has none.
func (c *Catalog) Schemas(ctx context.Context, table Place) ([]*schema.Table, error) {
	if f, planned := c.planned[table.String()]; planned {
		return f.schemas, nil
	}
	return paimon.ReadSchemas(ctx, table.Store, table.Folder)
}

// CreateDatabase plans the creation of a database.
func (c *Catalog) CreateDatabase(database Place) Action {
	c.plan(database, folder{exists: true})
	return func(ctx context.Context) error { return database.Store.MakeFolder(ctx, database.Folder) }
}

// Drop plans the removal of a table, or of a database whose tables have been dropped.
func (c *Catalog) Drop(p Place) Action {
	c.plan(p, folder{})
	return func(ctx context.Context) error {
		if table, err := paimon.Open(ctx, p.Store, p.Folder); err == nil {
			if err := iceberg.Remove(ctx, table); err != nil {
				return err
			}
		}
		// The snapshots are deleted first, so that a crash cannot leave a snapshot whose files are missing.
		if err := p.Store.DeleteAll(ctx, path.Join(p.Folder, "snapshot")); err != nil {
			return err
		}
		return p.Store.DeleteAll(ctx, p.Folder)
	}
}

// AddSchema plans to store a definition as the version after past, which is empty for a new table. It sets
// definition.ID.
func (c *Catalog) AddSchema(table Place, past []*schema.Table, definition *schema.Table) Action {
	definition.ID = 0
	if len(past) > 0 {
		definition.ID = past[len(past)-1].ID + 1
	}
	c.plan(table, folder{true, append(slices.Clip(past), definition)})
	return func(ctx context.Context) error {
		err := paimon.WriteSchema(ctx, table.Store, table.Folder, definition)
		if !errors.Is(err, fs.ErrExist) {
			return err
		}
		return checkSameSchema(ctx, table, definition)
	}
}

// checkSameSchema fails unless the stored definition with the same id equals the given definition. Two instances of one
// job may start together and both try to store it, which is harmless.
func checkSameSchema(ctx context.Context, table Place, wanted *schema.Table) error {
	opened, err := paimon.Open(ctx, table.Store, table.Folder)
	if err != nil {
		return err
	}
	stored, err := opened.SchemaAt(ctx, wanted.ID)
	if err != nil {
		return err
	}
	if len(Differences(stored, wanted)) > 0 || stored.Options[EvolvedOption] != wanted.Options[EvolvedOption] {
		return fmt.Errorf("%w %s differently; start again", ErrRaced, table)
	}
	return nil
}
