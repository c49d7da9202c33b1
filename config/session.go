package config

import (
	"fmt"

	"merger/internal/base/option"
	"merger/internal/catalog"
	"merger/internal/sql"
	"merger/internal/storage"
	"merger/schema"
)

const (
	// A session without a warehouse starts in the catalog and the database that Flink starts in. They are kept in
	// memory.
	memoryCatalog  = "default_catalog"
	memoryDatabase = "default_database"
	// flagCatalog is the name of the catalog that the flag --warehouse defines.
	flagCatalog = "paimon"
)

// Session is the state that statements leave for later statements: catalogs, sources (definitions of Kafka topics or
// files to read), views and settings.
type Session struct {
	// Restartable marks a job file, a script that is run again at every restart. Its plan skips the statements that an
	// earlier run of the file has carried out.
	Restartable bool
	// Rebuilds is set if the job may compute its tables anew. A CREATE TABLE may then add columns to a stored table.
	Rebuilds bool
	// Follows makes the last statement of a plan a *Follow, a query that goes on to print its table's changes.
	Follows bool
	// Adopted is the definition of another engine's table that the command merger adopt copies, or nil. It defines the
	// first table that an INSERT names and that the script does not create.
	Adopted *schema.Table
	// ReadRecorded, if set, returns what a table has recorded of earlier runs. It reports an error by calling at.Fail.
	ReadRecorded func(at sql.Pos, table *catalog.Table) Recorded

	// catalog reads the warehouses, as they will be once the changes planned so far have been applied.
	catalog  catalog.Catalog
	catalogs map[string]*namedCatalog
	// flagged is the catalog of the warehouse that the session was opened with (--warehouse), or nil.
	flagged *namedCatalog
	// storeOptions names the settings that the store of that warehouse has read.
	storeOptions []string
	// current is the catalog and the database of the last USE.
	current  namespace
	objects  map[objectName]*object
	settings settings
	// obeyed is parsed from the settings whenever they change. It is kept because parsing may load a time zone.
	obeyed obeyed
	// declared maps a table's location to the version of its definition that the script is written for. A table is here
	// only if the script has a CREATE TABLE or an ALTER TABLE for it.
	declared map[string]*schema.Table
	// script identifies the statements of the latest plan.
	script scriptDigests
}

// namedCatalog is a catalog that SQL can name.
type namedCatalog struct {
	// store is nil for a catalog in memory, which can hold sources and views but no stored tables.
	store storage.Store
	// databases is used only by a catalog in memory.
	databases       []string
	defaultDatabase string
	// tableDefaults are the catalog's options 'table-default.*', without that prefix.
	tableDefaults sql.Options
}

// NewSession returns a session in the catalog of a warehouse, or in a catalog in memory if the warehouse is "". The
// options are those of the warehouse's store, such as S3's endpoint.
func NewSession(warehouse string, options map[string]string) (*Session, error) {
	s := newSessionInMemory()
	if warehouse == "" {
		return s, nil
	}
	r := option.NewReader(options)
	store, err := storage.Open(warehouse, r)
	if r.Err() != nil {
		return nil, r.Err()
	}
	if err != nil {
		return nil, fmt.Errorf("--warehouse: %w; %s", err, storage.Hint)
	}
	s.storeOptions = r.Asked()
	s.useWarehouse(store)
	return s, nil
}

// NewSessionIn is NewSession for a warehouse whose store is already open.
func NewSessionIn(store storage.Store) *Session {
	s := newSessionInMemory()
	s.useWarehouse(store)
	return s
}

func newSessionInMemory() *Session {
	inMemory := &namedCatalog{databases: []string{memoryDatabase}, defaultDatabase: memoryDatabase}
	s := &Session{
		catalogs: map[string]*namedCatalog{memoryCatalog: inMemory},
		current:  namespace{memoryCatalog, memoryDatabase},
		objects:  map[objectName]*object{},
		settings: settings{},
	}
	s.refreshObeyed()
	return s
}

func (s *Session) useWarehouse(store storage.Store) {
	s.flagged = &namedCatalog{store: store, defaultDatabase: catalog.DefaultDatabase}
	s.catalogs[flagCatalog] = s.flagged
	s.current = namespace{flagCatalog, catalog.DefaultDatabase}
}
