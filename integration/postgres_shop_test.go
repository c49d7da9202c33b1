//go:build interop

package integration

import (
	"fmt"
	"math/rand/v2"
	"strings"
)

// shopKeys is the number of order ids that the changes choose from.
const shopKeys = 4000

// shopJoin makes PostgreSQL compute the rows that the example's job must give, formatted like merger's JSON lines.
const shopJoin = `SELECT json_build_object(
		'id', id, 'customer', customer, 'quantity', quantity, 'notes', notes, 'gift', gift,
		'placed', to_char(placed, 'YYYY-MM-DD"T"HH24:MI:SS.US'),
		'paid', paid::text, 'rate', rate::numeric(38, 18)::text,
		'receipt', replace(encode(receipt, 'base64'), E'\n', ''),
		'paid_at', to_char(paid_at AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"'),
		'carrier', carrier, 'due', due, 'stops', stops, 'fee', fee::text)
	FROM orders LEFT JOIN payments p ON p.order_id = id LEFT JOIN shipments s ON s.order_id = id`

// largeText is an expression for a text that is long and does not compress. PostgreSQL stores such a value out of line
// (TOAST), and omits it from the log record of an update that does not change it.
const largeText = "(SELECT string_agg(md5(random()::text), '') FROM generate_series(1, 150))"

// shop generates random statements for the tables of examples/postgres. Each statement changes exactly one row.
type shop struct {
	random *rand.Rand
	// exists tells which rows the tables have now.
	exists map[shopRow]bool
	// altered is true once the test has added columns and widened types.
	altered bool
}

type shopRow struct {
	table string
	id    int
}

// columnValue is a column's name, with a value for that column in PostgreSQL's SQL.
type columnValue struct {
	name  string
	value string
}

// mostly returns rare in one of oneIn calls on average, and usual otherwise.
func (s *shop) mostly(usual, rare string, oneIn int) string {
	if s.random.IntN(oneIn) == 0 {
		return rare
	}
	return usual
}

// amount returns a number with two decimals, whose magnitude is at most centsMax hundredths.
func (s *shop) amount(centsMax int64) string {
	return fmt.Sprintf("%d / 100.0", s.random.Int64N(2*centsMax)-centsMax)
}

// randomValues returns a value for each column of a table, apart from the key.
func (s *shop) randomValues(table string) []columnValue {
	moment := fmt.Sprintf("(timestamp '1965-01-01' + interval '%d microseconds')", s.random.Int64N(3e15))
	switch table {
	case "orders":
		values := []columnValue{
			{"customer", s.mostly(fmt.Sprintf("'客户 %d'", s.random.IntN(99)), "''", 9)},
			{"quantity", fmt.Sprint(s.random.IntN(3))},
			{"placed", moment},
			{"notes", s.mostly(s.mostly("'short'", "NULL", 3), largeText, 10)},
		}
		if s.altered {
			values[1] = columnValue{"quantity", fmt.Sprint(s.random.Int64())}
			values = append(values, columnValue{"gift", s.mostly("true", "false", 2)})
		}
		return values
	case "payments":
		values := []columnValue{
			{"paid", s.amount(1e11)},
			{"rate", s.mostly(fmt.Sprintf("%de-%d", s.random.IntN(1e6), s.random.IntN(12)), "NULL", 5)},
			{"paid_at", moment + " AT TIME ZONE 'Asia/Shanghai'"},
			{"receipt", s.mostly(`'\x00ff'::bytea`, "convert_to("+largeText+", 'UTF8')", 20)},
		}
		if s.altered {
			values[0] = columnValue{"paid", s.amount(1e15) + " / 100"}
		}
		return values
	default:
		values := []columnValue{
			{"carrier", s.mostly("'post'", "NULL", 2)},
			{"due", moment + "::date"},
			{"stops", s.mostly("ARRAY['a', NULL]", "ARRAY["+largeText+", 'b']", 20)},
		}
		if s.altered {
			values = append(values, columnValue{"fee", s.amount(1e4)})
		}
		return values
	}
}

// change picks a random row. It returns an INSERT if the row does not exist, and otherwise a DELETE, an UPDATE of the
// key, or an UPDATE of one other column.
func (s *shop) change() string {
	table := []string{"orders", "payments", "shipments"}[s.random.IntN(3)]
	row := shopRow{table, s.random.IntN(shopKeys)}
	key := "order_id"
	if table == "orders" {
		key = "id"
	}
	columns := s.randomValues(table)
	otherRow := shopRow{table, s.random.IntN(shopKeys)}
	switch {
	case !s.exists[row]:
		names := key
		values := fmt.Sprint(row.id)
		for _, c := range columns {
			names += ", " + c.name
			values += ", " + c.value
		}
		s.exists[row] = true
		return fmt.Sprintf("INSERT INTO %s (%s) VALUES (%s);", table, names, values)
	case s.random.IntN(6) == 0:
		s.exists[row] = false
		return fmt.Sprintf("DELETE FROM %s WHERE %s = %d;", table, key, row.id)
	case table == "payments" && !s.exists[otherRow] && s.random.IntN(5) == 0:
		s.exists[row] = false
		s.exists[otherRow] = true
		return fmt.Sprintf("UPDATE payments SET order_id = %d WHERE order_id = %d;", otherRow.id, row.id)
	}
	c := columns[s.random.IntN(len(columns))]
	return fmt.Sprintf("UPDATE %s SET %s = %s WHERE %s = %d;", table, c.name, c.value, key, row.id)
}

// changes returns a script of count random changes, grouped into transactions of random size.
func (s *shop) changes(count int) string {
	script := []string{"BEGIN;"}
	for range count {
		script = append(script, s.change())
		if s.random.IntN(20) == 0 {
			script = append(script, "COMMIT; BEGIN;")
		}
	}
	return strings.Join(append(script, "COMMIT;"), "\n")
}
