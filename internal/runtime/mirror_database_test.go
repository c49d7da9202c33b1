package runtime_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
)

// This file simulates one table of a PostgreSQL database, and the messages that Debezium sends for it.

// itemIDs is the number of keys that inserts choose from.
const itemIDs = 10

// item is a row of the table. Its version rises with each change, except for an exchange of keys.
type item struct {
	ID      int `json:"id"`
	N       int `json:"n"`
	Version int `json:"version"`
	// Note is a large value, which the log leaves out if an update has not changed it.
	Note string `json:"note"`
}

// message is one change as Debezium sends it.
type message struct {
	// id is the key of the row, or -1 for a truncate.
	id   int
	text string
	// headers name the other key in each half of a change of the key.
	headers []kgo.RecordHeader
}

// database makes a random history.
type database struct {
	*rand.Rand
	// isDeferrable is set if two rows may have one key until their transaction commits. The log then has whole old
	// rows. Otherwise an update has no old row, and that of a delete is made up.
	isDeferrable bool
	// leavesNotesOut is set if most updates leave the note unchanged, and do not log it.
	leavesNotesOut bool
	rows           []*item
	messages       []message

	transaction, lsn, lastCommit, version int
}

func (d *database) log(operation string, before, after *item, headers ...kgo.RecordHeader) {
	if len(headers) == 0 || operation == "d" {
		d.lsn += 10 // Both halves of a change of the key have one position.
	}
	id := -1
	for _, row := range []*item{before, after} {
		if row != nil {
			id = row.ID
		}
	}
	if !d.isDeferrable && before != nil {
		before = map[string]*item{"d": {ID: id}}[operation]
	}
	source := map[string]any{
		"connector": "postgresql", "db": "shop", "schema": "public", "table": "items", "snapshot": "false",
		"ts_ms": 1767225600000 + d.transaction, "txId": d.transaction, "lsn": d.lsn,
		"sequence": fmt.Sprintf(`["%d","%d"]`, d.lastCommit, d.lsn),
	}
	if operation == "r" {
		source["snapshot"] = "incremental"
		source["lsn"] = nil
		source["txId"] = nil
		source["sequence"] = fmt.Sprintf(`["%d","%[1]d"]`, d.lastCommit)
	}
	text, _ := json.Marshal(map[string]any{"op": operation, "before": before, "after": after, "source": source})
	d.messages = append(d.messages, message{id, string(text), headers})
}

func (d *database) has(id int) bool {
	return slices.ContainsFunc(d.rows, func(row *item) bool { return row.ID == id })
}

// rewrite changes a row. A change of its key is sent as a delete and an insert.
func (d *database) rewrite(row *item, to item) {
	logged := to
	if d.leavesNotesOut && d.IntN(4) > 0 {
		to.Note = row.Note
		logged.Note = "__debezium_unavailable_value"
	}
	if to.ID == row.ID {
		d.log("u", row, &logged)
	} else {
		d.log("d", row, nil, keyHeader("__debezium.newkey", to.ID))
		d.log("c", nil, &logged, keyHeader("__debezium.oldkey", row.ID))
	}
	*row = to
}

func keyHeader(name string, id int) kgo.RecordHeader {
	return kgo.RecordHeader{Key: name, Value: fmt.Appendf(nil, `{"id":%d}`, id)}
}

func (d *database) newItem(id int) item {
	d.version++
	return item{ID: id, N: d.IntN(3), Version: d.version, Note: fmt.Sprint("note", d.version)}
}

func (d *database) runStatement() {
	d.Shuffle(len(d.rows), func(i, j int) { d.rows[i], d.rows[j] = d.rows[j], d.rows[i] })
	id := d.IntN(itemIDs)
	switch choice := d.IntN(20); {
	case choice == 0:
		d.log("t", nil, nil)
		d.rows = nil
	case choice < 10 && !d.has(id):
		d.rows = append(d.rows, new(d.newItem(id)))
		d.log("c", nil, d.rows[len(d.rows)-1])
	case len(d.rows) == 0:
	case choice < 12:
		d.rewrite(d.rows[0], d.newItem(d.rows[0].ID))
	case choice < 15:
		d.log("d", d.rows[0], nil)
		d.rows = d.rows[1:]
	case !d.isDeferrable && !d.has(id):
		d.rewrite(d.rows[0], d.newItem(id))
	case d.isDeferrable && choice < 17:
		for _, row := range d.rows {
			d.rewrite(row, d.newItem((row.ID+1)%itemIDs))
		}
	case d.isDeferrable && len(d.rows) > 1:
		d.exchangeKeys(d.rows[0], d.rows[1])
	}
}

// exchangeKeys moves one row to the key of another. Then one of the two moves to the key that has become free.
func (d *database) exchangeKeys(visitor, host *item) {
	free := visitor.ID
	d.rewrite(visitor, item{host.ID, visitor.N, visitor.Version, visitor.Note})
	both := []*item{visitor, host}
	if d.IntN(2) == 0 {
		d.rewrite(both[d.IntN(2)], d.newItem(host.ID))
	}
	leaver := both[d.IntN(2)]
	d.rewrite(leaver, item{free, leaver.N, leaver.Version, leaver.Note})
}

// runTransactions returns the messages of some transactions, with the repeats that follow each crash of Debezium.
func (d *database) runTransactions(count int) (sent []message) {
	d.lsn = 1000
	for range count {
		d.transaction++
		// If another transaction commits while this one is open, all changes of this one have the same position.
		d.lastCommit = d.lsn + 1 + 5000*d.IntN(2)
		start := len(d.messages)
		for range 1 + d.IntN(4) {
			d.runStatement()
		}
		d.lsn = max(d.lsn, d.lastCommit) + 10
		for next := start; next < len(d.messages); next++ {
			sent = append(sent, d.messages[next])
			if d.IntN(40) == 0 {
				next -= d.IntN(min(30, next+2))
			}
		}
		if d.IntN(10) == 0 {
			sent = append(sent, d.takeSnapshot()...)
		}
	}
	return sent
}

// takeSnapshot returns the messages of an incremental snapshot, which are never repeated.
func (d *database) takeSnapshot() []message {
	d.lastCommit = d.lsn
	start := len(d.messages)
	for _, row := range d.rows {
		d.log("r", nil, row)
	}
	snapshot := slices.Clone(d.messages[start:])
	d.messages = d.messages[:start]
	return snapshot
}
