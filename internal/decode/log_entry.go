package decode

import (
	"errors"
	"strings"

	"merger/internal/source/dblog"
	"merger/internal/value"
)

// This file reads a change's place in the database's log from the messages of Canal, Maxwell and GoldenGate.
// debezium_log.go does so for Debezium's.

// numberIn returns the whole number in a text, or 0.
func numberIn(text string) (n int64) {
	// Up to 18 digits cannot overflow.
	if len(text) > 18 {
		if long, fits := parseInt64(text); fits && long > 0 {
			return long
		}
		return 0
	}
	for i := range len(text) {
		digit := text[i] - '0'
		if digit > 9 {
			return 0
		}
		n = n*10 + int64(digit)
	}
	return n
}

// binlogPosition packs the name of a binlog file, such as "binlog.000042", and an offset. It returns 0 for no file.
func binlogPosition(file string, offset int64) int64 {
	digits := file[strings.LastIndexByte(file, '.')+1:]
	if digits == "" || strings.Trim(digits, "0123456789") != "" {
		return 0
	}
	return dblog.BinlogPosition(numberIn(digits), offset)
}

// canalLogEntry finds a position only in TiCDC's messages: the commit's timestamp in TiDB's own clock.
func canalLogEntry(d *envelopeDecoder) dblog.Entry {
	e := dblog.Entry{Step: 1, IsSnapshot: d.memberText("type") == "INIT"}
	e.Millis = numberIn(d.memberText("es"))
	e.Position = numberIn(jsonText(memberOf(d.member("_tidb"), "commitTs")))
	return e
}

func maxwellLogEntry(d *envelopeDecoder) dblog.Entry {
	e := dblog.Entry{Order: dblog.Binlog, Step: 1, HasGTID: d.member("gtid") != nil}
	e.IsSnapshot = d.memberText("type") == "bootstrap-insert"
	e.IsIncremental = e.IsSnapshot
	file, offset, _ := strings.Cut(d.memberText("position"), ":")
	e.Position = binlogPosition(file, numberIn(offset))
	e.Millis = numberIn(d.memberText("ts")) * 1000
	e.Server = numberIn(d.memberText("server_id"))
	return e
}

// oggLogEntry takes the position from "pos": the number of GoldenGate's trail file, followed by the offset in it.
func oggLogEntry(d *envelopeDecoder) dblog.Entry {
	e := dblog.Entry{Step: 1}
	e.Position = numberIn(d.memberText("pos"))
	e.Millis = oggTime(d.member("op_ts")).N
	return e
}

var errNoMaxwellPosition = errors.New("the message has no \"position\", " +
	"and the source declares 'value.source.position'; set Maxwell's output_binlog_position")

// maxwellPosition returns the position in the server's own log. A dblog.Follower corrects it later.
func maxwellPosition(d *envelopeDecoder) (value.Value, error) {
	if d.log.Position == 0 && !d.log.IsSnapshot {
		return value.Value{}, errNoMaxwellPosition
	}
	return value.Int(d.log.Position), nil
}
