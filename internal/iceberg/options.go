// Package iceberg shows a key table as an Iceberg table of format version 3, over the same Parquet files.
//
//	metadata/vN.metadata.json      versions, without gaps, each made by create-if-absent
//	metadata/version-hint.text     the newest N
//	metadata/files/S_…             manifest lists, manifests and Puffin files, first used at the sequence number S
//
// Paimon's snapshot is the commit, and all of this follows from it. So any writer can bring it up to date, and a crash
// only leaves it behind. An Iceberg snapshot has the id of the Paimon one that it shows.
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

// The options, as users write them. The first is stored as paimon.IcebergOption.
const (
	StorageKey  = "metadata.iceberg.storage"
	locationKey = "metadata.iceberg.storage-location"
	versionKey  = "metadata.iceberg.format-version"

	besideTable = "table-location"
)

// Options are those that merger obeys.
var Options = []string{paimon.IcebergOption, locationKey, versionKey}

// Check refuses a definition that asks for Iceberg metadata and cannot have it.
func Check(d *schema.Table) error {
	kind, set := d.Options[paimon.IcebergOption]
	if !set {
		return nil
	}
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
	if len(d.PrimaryKey) == 0 {
		r.Fail(StorageKey, "add PRIMARY KEY (…) NOT ENFORCED, or remove the option", "is not supported in a table without a primary key")
	}
	for _, f := range d.Fields {
		if !datafile.SuitsIceberg(f.Type) {
			r.Fail(StorageKey, "give its timestamps a precision of 6 or less", "cannot be combined with the column %s, which is %s: "+
				"no Parquet type for nanoseconds suits both Paimon's readers and Iceberg's", f.Name, f.Type.Nullable())
		}
	}
	return r.Err()
}

// Folder returns the Iceberg table's folder in the store, or "" if the table has none.
func Folder(t *paimon.Table) string {
	location := option.NewReader(t.Schema.Options).String(locationKey, t.Options.Iceberg)
	if t.Options.Iceberg == "" {
		return ""
	} else if strings.EqualFold(strings.TrimSpace(location), besideTable) {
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
