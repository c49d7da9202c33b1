package decode

import (
	"strings"

	"merger/internal/base/option"
	"merger/internal/value"
)

// Oracle GoldenGate (OGG) is a change-data-capture tool. Each of its messages changes one row:
//
//	{"op_type":"U","table":"SHOP.ORDERS","before":{"ID":1,"QTY":2},"after":{"ID":1,"QTY":3}}
//
// The decoder's guard (d.guard) filters messages by database table, and keeps the rows of different tables from being
// mixed. Returning errControl means that the message is valid but carries no row.

// newOGG builds the ogg-json format, which reads the messages of Oracle GoldenGate.
func newOGG(r *option.Reader, spec Spec) *Format {
	ogg := &envelopeDialect{
		jsonOptions:    readJSONOptions(r, spec),
		tables:         readTableFilter(r, spec, false),
		memberNames:    strings.Fields("op_type before after table primary_keys current_ts op_ts pos"),
		metadata:       formatMetadata["ogg-json"],
		send:           sendOGG,
		appendTable:    func(d *envelopeDecoder, dst []byte) []byte { return append(dst, d.memberText("table")...) },
		keyOrigin:      "GoldenGate's primary_keys",
		namesKey:       true,
		mayBeUnchanged: func(int) bool { return true },
	}
	ogg.colonDates = true
	return ogg.format()
}

// sendOGG emits the change in a GoldenGate message, whose "op_type" is I (insert), U (update), D (delete) or T
// (truncate).
func sendOGG(d *envelopeDecoder, _ []byte) error {
	operation := d.memberText("op_type")
	table := d.memberText("table")
	d.log = oggLogEntry(d)
	switch {
	case !d.guard.includes("", table):
		return nil
	case operation == "T" && d.guard.readsOtherTable("", table):
		return errControl
	case operation == "T":
		return d.sendTruncateOf("", table)
	case operation != "I" && operation != "U" && operation != "D":
		return unknownOperationError("op_type", operation)
	}
	if err := d.beginRows("", table); err != nil {
		return err
	}
	d.key = oggKey(d)
	d.oldRowTest = KeyOnlyIfNull
	switch operation {
	case "I":
		return d.send(value.Insert, "after", d.member("after"))
	case "D":
		return d.send(value.Delete, "before", d.member("before"))
	}
	// GoldenGate writes each null explicitly, and by default leaves out the columns that did not change.
	return d.sendUpdate("after", d.member("after"), d.member("before"), d.partialImageOmission())
}

// oggTime converts one of GoldenGate's timestamps. A timestamp without an offset is taken to be in UTC.
func oggTime(raw []byte) value.Value {
	moment, err := value.ParseMoment(jsonText(raw))
	if err != nil {
		return value.Value{}
	}
	return moment.UTC()
}
