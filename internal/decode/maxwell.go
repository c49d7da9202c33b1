package decode

import (
	"slices"
	"strings"

	"merger/internal/base/option"
	"merger/internal/value"
	"merger/schema"
)

// Maxwell is a change-data-capture tool for MySQL. Each of its messages changes one row:
//
//	{"type":"update","database":"shop","table":"orders","data":{"id":1,"qty":3},"old":{"qty":2}}
//
// The decoder's guard (d.guard) filters messages by database table, and keeps the rows of different tables from being
// mixed. Returning errControl means that the message is valid but carries no row.

// maxwellControl lists the types of Maxwell's messages that neither carry a row nor remove rows.
var maxwellControl = []string{
	"table-create", "table-alter", "database-create", "database-alter", "bootstrap-start", "bootstrap-complete",
}

// newMaxwell builds the maxwell-json format.
func newMaxwell(r *option.Reader, spec Spec) *Format {
	maxwell := &envelopeDialect{
		jsonOptions:    readJSONOptions(r, spec),
		tables:         readTableFilter(r, spec, true),
		memberNames:    strings.Fields("type data old database table primary_key_columns ts position server_id gtid"),
		metadata:       formatMetadata["maxwell-json"],
		send:           sendMaxwell,
		appendTable:    appendMySQLTable,
		keyOrigin:      "Maxwell's record key or primary_key_columns",
		namesKey:       true,
		mayBeUnchanged: func(int) bool { return true },
	}
	maxwell.zeroDates = true
	return maxwell.format()
}

// sendMaxwell emits the change in a Maxwell message. "data" holds the row. For an update, "old" holds the previous
// values of the columns that changed.
func sendMaxwell(d *envelopeDecoder, _ []byte) error {
	operation := d.memberText("type")
	database := d.memberText("database")
	table := d.memberText("table")
	d.log = maxwellLogEntry(d)
	d.listMaxwell(operation)
	// A message about a dropped database names no table, so only the filter on databases applies to it.
	isIncluded := d.guard.includesDatabase(database) &&
		(operation == "database-drop" || d.guard.includes(database, table))
	isDrop := operation == "table-drop" || operation == "database-drop"
	switch {
	case !isIncluded:
		return nil
	case isDrop && d.guard.mayHaveRead(database, table):
		return d.guard.removalError("type", operation)
	case isDrop, slices.Contains(maxwellControl, operation):
		return errControl
	case !slices.Contains([]string{"insert", "bootstrap-insert", "update", "delete"}, operation):
		return unknownOperationError("type", operation)
	}
	if err := d.beginRows(database, table); err != nil {
		return err
	}
	d.key = maxwellKey(d)
	switch {
	case operation == "update" && d.member("old") == nil:
		// Under binlog_row_image = MINIMAL, MySQL logs only the key and the new values of the columns that were set.
		return d.sendUpdate("data", d.member("data"), nil, d.partialImageOmission())
	case operation == "update" && !d.Sparse && listsKeyField(d.member("old"), d.key):
		// Under binlog_row_image = MINIMAL, this is the one kind of update that has an old row, and "data" is partial.
		d.lister.listsRow = false
		return d.sendUpdate("data", d.member("data"), d.member("old"), newOmitsUnchangedOrNull)
	case operation == "update":
		return d.sendUpdate("data", d.member("data"), d.member("old"), oldOmitsUnchanged)
	case operation == "delete":
		return d.send(value.Delete, "data", d.member("data"))
	}
	return d.send(value.Insert, "data", d.member("data"))
}

// listsKeyField reports whether a JSON object has a member for some field of a key. key may be nil.
func listsKeyField(object []byte, key *SourceKey) bool {
	isListed := func(f schema.Field) bool { return memberInAnyCase(object, f.Name) != nil }
	return key != nil && slices.ContainsFunc(key.Fields, isListed)
}
