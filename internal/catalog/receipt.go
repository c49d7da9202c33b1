package catalog

import (
	"context"
	"path"

	"merger/internal/paimon"
	"merger/internal/storage"
)

// Receipt is a marker file that records that a statement of a job's script has run, so that a restart does not run the
// statement again. A statement that commits a snapshot is recorded in that snapshot, and a rollback of the table undoes
// that record. A receipt survives a rollback.
type Receipt struct{ storage.Marker }

// TableReceipt returns the receipt of a statement on a table. The receipt is deleted when the table is dropped.
func TableReceipt(table Place, statement string) Receipt {
	name := path.Join(table.Folder, paimon.OwnFolder, "statement-"+statement)
	return Receipt{storage.Marker{Store: table.Store, Name: name}}
}

// WarehouseReceipt returns the receipt of a statement such as DROP TABLE, whose receipt must survive its table.
func WarehouseReceipt(warehouse storage.Store, statement string) Receipt {
	return TableReceipt(Place{warehouse, "."}, statement)
}

// Write stores the receipt, unless it exists already.
func (r Receipt) Write(ctx context.Context) error { return r.Create(ctx, []byte("done\n")) }
