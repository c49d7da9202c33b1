// Package iceberg makes a Paimon table with a primary key readable as an Apache Iceberg table of format version 3. It
// writes Iceberg metadata that points to the Parquet files that Paimon's metadata points to.
//
//	metadata/vN.metadata.json      version N of the metadata; each is created atomically, and the numbers have no gaps
//	metadata/version-hint.text     the newest N
//	metadata/files/S_…             lists of files (manifests), lists of those, and bitmaps of deleted rows;
//	                               S is the Iceberg sequence number of the snapshot that first used the file
//
// A commit takes effect when it creates a Paimon snapshot, a new version of the table. The Iceberg metadata is derived
// from that snapshot afterwards. So any writer can bring the Iceberg metadata up to date, and a crash can at worst
// leave it out of date. An Iceberg snapshot has the same id as the Paimon snapshot that it was derived from.
//
// A Publisher is not safe for concurrent use. Any number of Publishers, in any processes, may work on one table.
package iceberg

import (
	"context"
	"path"
	"strings"

	"merger/internal/base/option"
	"merger/internal/paimon"
	"merger/internal/paimon/datafile"
	"merger/schema"
)

// The table options, as users write them. StorageKey is stored under the name paimon.IcebergOption.
const (
	StorageKey  = "metadata.iceberg.storage"
	locationKey = "metadata.iceberg.storage-location"
	versionKey  = "metadata.iceberg.format-version"
)

// besideTable is the value of StorageKey or locationKey that keeps the Iceberg metadata in the table's own folder.
const besideTable = "table-location"

// Options lists the stored table options that this package reads.
var Options = []string{paimon.IcebergOption, locationKey, versionKey}

// Check fails if a definition asks for Iceberg metadata with invalid options, or has a column that Iceberg cannot read.
func Check(d *schema.Table) error {
	kind, set := d.Options[paimon.IcebergOption]
	if !set {
		return nil
	}
	// The option is stored under another name. It is read from a map of its own, so that an error gives the name that
	// the user wrote.
	r := option.NewReader(map[string]string{StorageKey: kind})
	r.Enum(StorageKey, besideTable, "hadoop-catalog")
	if r.Err() != nil {
		return r.Err()
	}
	r = option.NewReader(d.Options)
	r.Enum(locationKey, besideTable, "catalog-location")
	if strings.TrimSpace(r.String(versionKey, "3")) != "3" {
		r.Fail(versionKey, "set it to 3, or remove it", "must be 3, since older versions have no deletion vectors")
	}
	for _, f := range d.Fields {
		if !datafile.SuitsIceberg(f.Type) {
			r.Fail(StorageKey, "give its timestamps a precision of 6 or less",
				"cannot be combined with the column %s, which is %s: "+
					"no Parquet type for nanoseconds suits both Paimon's readers and Iceberg's",
				f.Name, f.Type.Nullable())
		}
	}
	return r.Err()
}

// Folder returns the Iceberg table's folder in the store, or "" if the table has no Iceberg metadata. The folder is
// either the Paimon table's own folder, or iceberg/DATABASE/TABLE in the warehouse, the root folder of all databases.
func Folder(t *paimon.Table) string {
	if t.Options.Iceberg == "" {
		return ""
	}
	location := option.NewReader(t.Schema.Options).String(locationKey, t.Options.Iceberg)
	if strings.EqualFold(strings.TrimSpace(location), besideTable) {
		return t.Folder
	}
	database, name := path.Split(t.Location())
	return path.Join(t.Folder, "..", "..", "iceberg", strings.TrimSuffix(path.Base(database), ".db"), name)
}

// Remove deletes a table's Iceberg metadata, if its definition has any.
func Remove(ctx context.Context, t *paimon.Table) error {
	switch folder := Folder(t); folder {
	case "":
		return nil
	case t.Folder:
		return t.Store.DeleteAll(ctx, path.Join(folder, metadataFolder))
	default:
		return t.Store.DeleteAll(ctx, folder)
	}
}
