package shop

import (
	"math"
	"slices"
)

// Offsets holds, for each partition of a topic, the offset of the next record to read.
type Offsets = [Partitions]int64

// view is a table of the database, as far as a reader of its topic has come.
//
// The reader may be ahead in one partition and behind in another, or in the middle of a repeat. What a row then shows
// is not always defined, and such a row is unsettled. Once all records have been read, no row is.
type view struct {
	// rows holds the current rows, by id.
	rows map[int64]*row
	// history holds the records that have been read for each id, but for tombstones.
	history   map[int64][]*Record
	unsettled map[int64]bool
	// truncated is the version of the newest truncate that has been read, or 0.
	truncated int64
}

func (d *Database) viewAt(table string, read Offsets) *view {
	v := &view{rows: map[int64]*row{}, history: map[int64][]*Record{}, unsettled: map[int64]bool{}}
	unreadDeletes := map[int64]bool{}
	unreadTruncate := int64(math.MaxInt64)
	for partition, records := range d.sent[table] {
		for offset, record := range records {
			switch isRead := int64(offset) < read[partition]; {
			case isRead && record.operation == "t":
				v.truncated = max(v.truncated, record.version)
			case isRead && record.operation != "":
				v.history[record.id] = append(v.history[record.id], record)
			case record.operation == "t":
				unreadTruncate = min(unreadTruncate, record.version)
			case record.operation == "d":
				unreadDeletes[record.version] = true
			}
		}
	}
	for id, records := range v.history {
		last := records[len(records)-1]
		isInRepeat := slices.ContainsFunc(records, func(r *Record) bool { return r.version > last.version })
		// Until a truncate is read, the rows that follow it can collide with those that it removes.
		isAheadOfTruncate := unreadTruncate > v.truncated && last.version > unreadTruncate
		v.unsettled[id] = isInRepeat || isAheadOfTruncate
		if last.after == nil || last.version < v.truncated {
			continue
		}
		v.rows[id] = last.after
		// A note that a key change has left out is known only from the row of the old key.
		if slices.ContainsFunc(last.after.handovers, func(version int64) bool { return unreadDeletes[version] }) {
			v.unsettled[id] = true
		}
	}
	return v
}

// unsettledOrders returns the orders to which an unsettled payment has ever belonged. The view must be of Payments.
func (v *view) unsettledOrders() map[int64]bool {
	orders := map[int64]bool{}
	for id, records := range v.history {
		for _, record := range records {
			if v.unsettled[id] && record.after != nil {
				orders[record.after.orderID] = true
			}
		}
	}
	return orders
}

// byOrder returns the current payments of each order. The view must be of Payments.
func (v *view) byOrder() map[int64][]*row {
	payments := map[int64][]*row{}
	for _, payment := range v.rows {
		payments[payment.orderID] = append(payments[payment.orderID], payment)
	}
	return payments
}
