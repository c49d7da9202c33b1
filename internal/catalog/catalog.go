// Package catalog keeps the databases and tables of warehouses.
//
// A change is checked and returned as an Action, and the Catalog answers from then on as if it had been made. So a
// whole script can be checked before anything is written.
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

// ErrRaced is in the error of a change that has lost to another.
var ErrRaced = errors.New("another process has just defined")

// Action writes a change.
type Action func(context.Context) error

// Place is a table's or a database's folder.
type Place struct {
	Store  storage.Store
	Folder string
}

// DatabaseAt returns the place of a warehouse's database.
func DatabaseAt(store storage.Store, name string) Place { return Place{store, name + databaseSuffix} }

// TableAt returns the place of a warehouse's table.
func TableAt(store storage.Store, database, name string) Place {
	return Place{store, paimon.Folder(database, name)}
}

func (p Place) String() string { return p.Store.Location(p.Folder) }

// Catalog sees every warehouse, with the changes that have been planned. The zero Catalog has planned none.
type Catalog struct {
	// planned holds folders by location. One that does not exist has been dropped.
	planned map[string]folder
}

type folder struct {
	exists  bool
	schemas []*schema.Table
}

// Forget drops the planned changes, once they have been made or given up.
func (c *Catalog) Forget() { c.planned = nil }

func (c *Catalog) plan(p Place, f folder) {
	if c.planned == nil {
		c.planned = map[string]folder{}
	}
	c.planned[p.String()] = f
}

// list returns the names in a folder.
func (c *Catalog) list(ctx context.Context, p Place) ([]string, error) {
	stored, err := p.Store.List(ctx, p.Folder)
	names := map[string]bool{}
	for _, name := range stored {
		names[name] = true
	}
	for location, f := range c.planned {
		if name := path.Base(location); p.Store.Location(path.Join(p.Folder, name)) == location {
			names[name] = f.exists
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
		if name, is := strings.CutSuffix(folder, databaseSuffix); is {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names), err
}

// Tables lists a database's tables.
func (c *Catalog) Tables(ctx context.Context, database Place) ([]string, error) {
	folders, err := c.list(ctx, database)
	return slices.DeleteFunc(folders, func(name string) bool {
		schemas, unreadable := c.Schemas(ctx, Place{database.Store, path.Join(database.Folder, name)})
		return len(schemas) == 0 && unreadable == nil
	}), err
}

// Schemas returns every definition that a table has had, oldest first. A missing table has none.
func (c *Catalog) Schemas(ctx context.Context, table Place) ([]*schema.Table, error) {
	if f, planned := c.planned[table.String()]; planned {
		return f.schemas, nil
	}
	return paimon.ReadSchemas(ctx, table.Store, table.Folder)
}

// CreateDatabase plans a database.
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
		// Snapshots go first, so that a crash leaves no table with files missing.
		if err := p.Store.DeleteAll(ctx, path.Join(p.Folder, "snapshot")); err != nil {
			return err
		}
		return p.Store.DeleteAll(ctx, p.Folder)
	}
}

// AddSchema plans a definition to follow the ones that a table has had, and gives it its ID.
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
		// Two copies of one job may start together.
		stored, err := paimon.Open(ctx, table.Store, table.Folder)
		if err != nil {
			return err
		}
		theirs, err := stored.SchemaAt(ctx, definition.ID)
		if err == nil && (len(Differences(theirs, definition)) > 0 || theirs.Options[EvolvedOption] != definition.Options[EvolvedOption]) {
			return fmt.Errorf("%w %s differently; start again", ErrRaced, table)
		}
		return err
	}
}
