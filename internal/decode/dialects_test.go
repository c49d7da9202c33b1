package decode

import (
	"fmt"
	"testing"
)

func TestCanalMessages(t *testing.T) {
	checkMessages(t, []messageCase{
		{"canal-json", "a BYTES", "", `{"type":"INIT","data":[{"a":"abcd"},{"a":"\u00ff\u0000"}]}`,
			`+I{"a":"YWJjZA=="} +I{"a":"/wA="}`},
		{"canal-json", "a BYTES", "", `{"type":"INSERT","mysqlType":{"a":"text"},"data":[{"a":"é"}]}`,
			`+I{"a":"w6k="}`},
		{"canal-json", "a BYTES", "", `{"type":"INSERT","data":[{"a":"€"}]}`, "ISO-8859-1"},
		{"canal-json", "a INT", "", `{"type":"XACOMMIT"}{"type":"TIDB_WATERMARK"}`, ""},
		{"canal-json", "a INT", "", `{"type":"XAROLLBACK"}`, "no change to one row"},
		{"canal-json", "a INT", "", `{"type":"INSERT","data":[{"a":"1"}],"_tidb":{"onlyHandleKey":true}}`,
			"only the key"},
		{"canal-json", "a INT", "", `{"type":"INSERT","data":[null]}`, "no object"},
	})
}

func TestGoldenGateMessages(t *testing.T) {
	checkMessages(t, []messageCase{
		{"ogg-json", "a INT, b INT, c INT", "", `{"op_type":"U","before":{"a":1,"b":2,"c":3},"after":{"a":1,"c":null}}`,
			`-U{"a":1,"b":2,"c":3} +U{"a":1,"b":2,"c":null}`},
		{"ogg-json", "a TIMESTAMP(0)", "", `{"op_type":"I","after":{"a":"2026-01-31:08:00:00"}}`,
			`+I{"a":"2026-01-31T08:00:00"}`},
	})
}

func TestTablesAreNotMixed(t *testing.T) {
	maxwell := func(operation, database, table string) string {
		return fmt.Sprintf(`{"type":%q,"database":%q,"table":%q,"data":{"a":1}}`, operation, database, table)
	}
	canal := func(operation, table string) string {
		return fmt.Sprintf(`{"type":%q,"database":"shop","table":%q,"data":[{"a":"1"}]}`, operation, table)
	}
	ogg := func(table string) string { return `{"op_type":"I","table":"` + table + `","after":{"a":1}}` }
	debezium := func(operation, table string) string {
		return fmt.Sprintf(`{"op":%q,"source":{"connector":"mysql","table":%q},"after":{"a":1}}`, operation, table)
	}
	const one, two = `+I{"a":1}`, `+I{"a":1} +I{"a":1}`
	order := maxwell("insert", "shop", "orders")
	checkMessages(t, []messageCase{
		{"maxwell-json", "a INT", lenient, order + maxwell("delete", "shop", "users"),
			"two tables, shop.orders and shop.users"},
		{"maxwell-json", "a INT", "", order + maxwell("insert", "test", "orders"), "'maxwell-json.table.include'"},
		{"maxwell-json", "a INT", "table.include=orders", maxwell("delete", "shop", "users") + order, one},
		{"maxwell-json", "a INT", "table.include=orders.*", order + maxwell("insert", "shop", "orders_1"), two},
		{"maxwell-json", "a INT", "database.include=shop.*", order + maxwell("insert", "shop_1", "orders"), two},
		{"maxwell-json", "a INT", "database.include=shop.*", order + maxwell("insert", "shop", "users"), "two tables"},
		{"maxwell-json", "a INT", "",
			maxwell("table-drop", "shop", "users") + order + maxwell("table-drop", "shop", "users"), one},
		{"maxwell-json", "a INT", "", order + maxwell("table-drop", "shop", "orders"), "no change to one row"},
		{"maxwell-json", "a INT", "", order + maxwell("database-drop", "test", ""), one},
		{"maxwell-json", "a INT", "", order + maxwell("database-drop", "shop", ""), "no change to one row"},
		{"maxwell-json", "a INT", "table.include=orders", maxwell("database-drop", "shop", ""), "no change to one row"},
		{"canal-json", "a INT", "", canal("INSERT", "orders") + canal("DELETE", "users"), "two tables"},
		{"canal-json", "a INT", "", canal("INSERT", "orders") + canal("TRUNCATE", "users") + canal("ERASE", "users"),
			one},
		{"canal-json", "a INT", "", canal("INSERT", "orders") + canal("TRUNCATE", "orders"), one + ` -D{"a":null}`},
		{"canal-json", "a INT", "", canal("INSERT", "orders") + canal("ERASE", "orders"), "no change to one row"},
		{"ogg-json", "a INT", "", ogg("S.A") + ogg("S.B"), "two tables, S.A and S.B"},
		{"ogg-json", "a INT", "table.include=S.B", ogg("S.A") + ogg("S.B"), one},
		{"debezium-json", "a INT", "", debezium("c", "a") + debezium("c", "a") + debezium("c", "ab"),
			"two tables, a and ab"},
		{"debezium-json", "a INT", "table.include=a", debezium("t", "b") + debezium("c", "a"), one},
	})
}
