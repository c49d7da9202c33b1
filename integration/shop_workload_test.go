//go:build interop

package integration

// This file generates random changes to the shop: the tables of examples/postgres, and a table of customers. The rows
// of items, payments and shipments are called children, and the column order_id names a child's order. That order need
// not exist, and neither need an order's customer.

import (
	"encoding/hex"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"time"
)

var (
	childTables = []string{"items", "payments", "shipments"}
	shopTables  = append([]string{"customers", "orders"}, childTables...)
)

const (
	// childrenPerOrder is how many ids a table of children has for each id of an order.
	childrenPerOrder = 3
	// ordersPerCustomer is how many ids of orders there are for each id of a customer.
	ordersPerCustomer = 4
)

// workload generates random statements for the shop. It uses only ids from 1 upwards.
type workload struct {
	random  *rand.Rand
	dialect *dialect
	// orderIDs is how many ids of orders the statements choose from.
	orderIDs int
	// exists tells which rows the tables have now.
	exists map[shopRow]bool
	// last is the row that the previous statement has changed.
	last shopRow
	// altered is true once the test has added columns and widened types.
	altered bool
}

type shopRow struct {
	table string
	id    int
}

func newWorkload(d *dialect, seed uint64, orderIDs int) *workload {
	return &workload{
		random:   rand.New(rand.NewPCG(seed, 6)),
		dialect:  d,
		orderIDs: orderIDs,
		exists:   map[shopRow]bool{},
		last:     shopRow{"orders", 1},
	}
}

// oneIn returns true in one of n calls on average.
func (w *workload) oneIn(n int) bool { return w.random.IntN(n) == 0 }

// orNull returns NULL in one of four calls on average, and otherwise the literal.
func (w *workload) orNull(literal string) string {
	if w.oneIn(4) {
		return "NULL"
	}
	return literal
}

// hexText returns random hexadecimal digits. One text in three is large, and does not compress. PostgreSQL stores such
// a value out of line (TOAST), and omits it from the log record of an update that does not change it.
func (w *workload) hexText() string {
	data := make([]byte, 4)
	if w.oneIn(3) {
		data = make([]byte, 2200)
	}
	for i := range data {
		data[i] = byte(w.random.Uint32())
	}
	return hex.EncodeToString(data)
}

// timestamp returns a literal of a time in the 60 years from the given year.
func (w *workload) timestamp(year int) string {
	const span = 60 * 365 * 24 * time.Hour
	moment := time.Date(year, 1, 1, 0, 0, 0, 0, time.UTC).Add(time.Duration(w.random.Int64N(int64(span))))
	return moment.Format("'2006-01-02 15:04:05.000000'")
}

// randomRow picks an id of a table. The row may or may not exist.
func (w *workload) randomRow(table string) shopRow {
	switch table {
	case "customers":
		return shopRow{table, 1 + w.random.IntN(1+w.orderIDs/ordersPerCustomer)}
	case "orders":
		return shopRow{table, 1 + w.random.IntN(w.orderIDs)}
	}
	return shopRow{table, 1 + w.random.IntN(childrenPerOrder*w.orderIDs)}
}

// randomValues returns a SQL literal for each column of a table, apart from id.
func (w *workload) randomValues(table string) map[string]string {
	values := map[string]string{}
	if slices.Contains(childTables, table) {
		values["order_id"] = fmt.Sprint(w.randomRow("orders").id)
	}
	switch table {
	case "customers":
		values["name"] = w.orNull("'" + w.hexText() + "'")
		values["tier"] = fmt.Sprint(w.random.IntN(4))
	case "orders":
		values["customer_id"] = w.orNull(fmt.Sprint(w.randomRow("customers").id))
		values["customer"] = "'" + strings.Repeat("客户", w.random.IntN(4)) + "'"
		values["points"] = fmt.Sprint(w.random.IntN(1000))
		values["placed"] = w.timestamp(1965)
		values["notes"] = w.orNull("'" + w.hexText() + "'")
		if w.altered {
			values["points"] = fmt.Sprint(w.random.Int64())
			values["coupon"] = w.orNull(fmt.Sprintf("'C%d'", w.random.IntN(99)))
		}
	case "items":
		values["product"] = fmt.Sprintf("'product %d'", w.random.IntN(99))
	case "payments":
		values["amount"] = fmt.Sprintf("%d.%02d", w.random.IntN(1000)-200, w.random.IntN(100))
		values["rate"] = w.orNull(fmt.Sprintf("%d.%d", w.random.IntN(100), w.random.IntN(1e9)))
		values["paid_at"] = w.orNull(w.timestamp(1971))
		values["receipt"] = w.orNull(fmt.Sprintf(w.dialect.bytesLiteral, w.hexText()))
		if w.altered {
			values["amount"] = fmt.Sprintf("%d.%04d", w.random.Int64N(1e11), w.random.IntN(1e4))
		}
	case "shipments":
		// There are few dates, so that an order's shipments often have the same date.
		values["shipped"] = fmt.Sprintf("'2026-01-0%d'", 1+w.random.IntN(5))
		values["carrier"] = w.orNull(fmt.Sprintf("'carrier %d'", w.random.IntN(99)))
		values["stops"] = w.orNull("'{" + w.hexText() + ",NULL}'")
		if w.altered {
			values["fee"] = fmt.Sprintf("%d.50", w.random.IntN(99))
		}
	}
	return values
}

// insert returns an INSERT of random values into the given rows, which must belong to one table.
func (w *workload) insert(rows ...shopRow) string {
	var columns, tuples []string
	for _, row := range rows {
		values := w.randomValues(row.table)
		columns = slices.Sorted(maps.Keys(values))
		tuple := fmt.Sprint(row.id)
		for _, column := range columns {
			tuple += ", " + values[column]
		}
		tuples = append(tuples, "("+tuple+")")
		w.exists[row] = true
	}
	return fmt.Sprintf("INSERT INTO %s (id, %s) VALUES %s;",
		rows[0].table, strings.Join(columns, ", "), strings.Join(tuples, ", "))
}

// assignment returns the text "column = value" for a random column of a table.
func (w *workload) assignment(table string) string {
	values := w.randomValues(table)
	column := slices.Sorted(maps.Keys(values))[w.random.IntN(len(values))]
	return column + " = " + values[column]
}

// changeKey returns statements that give a row another id. A child may move to another order in the same statement. An
// order may take its children along.
func (w *workload) changeKey(row, target shopRow) string {
	w.exists[row] = false
	w.exists[target] = true
	w.last = target
	assignments := fmt.Sprint("id = ", target.id)
	if w.oneIn(3) {
		assignments += ", " + w.assignment(row.table)
	}
	statements := fmt.Sprintf("UPDATE %s SET %s WHERE id = %d;", row.table, assignments, row.id)
	if row.table == "orders" && w.oneIn(2) {
		for _, table := range childTables {
			statements += fmt.Sprintf(" UPDATE %s SET order_id = %d WHERE order_id = %d;", table, target.id, row.id)
		}
	}
	return statements
}

// change picks a row, and returns statements that change that row and perhaps others. It often picks the row that it
// has changed last, so that one transaction changes a row several times.
func (w *workload) change() string {
	if !w.oneIn(4) {
		w.last = w.randomRow(shopTables[w.random.IntN(len(shopTables))])
	}
	row := w.last
	other := w.randomRow(row.table)
	switch {
	case !w.exists[row] && !w.exists[other] && other != row && w.oneIn(4):
		return w.insert(row, other)
	case !w.exists[row]:
		return w.insert(row)
	case w.oneIn(4):
		w.exists[row] = false
		return fmt.Sprintf("DELETE FROM %s WHERE id = %d;", row.table, row.id)
	case !w.exists[other] && w.oneIn(2):
		return w.changeKey(row, other)
	}
	return fmt.Sprintf("UPDATE %s SET %s WHERE id = %d;", row.table, w.assignment(row.table), row.id)
}

// changes returns a script of count random changes, grouped into transactions of random size.
func (w *workload) changes(count int) string {
	script := []string{"BEGIN;"}
	for range count {
		script = append(script, w.change())
		if w.oneIn(10) {
			script = append(script, "COMMIT; BEGIN;")
		}
	}
	return strings.Join(append(script, "COMMIT;"), "\n")
}
